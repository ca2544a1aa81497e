"""The moves that an environment is named for. Agents play them by picking nodes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from graphattack_env.moves.edits import Edit, from_edits, to_edits
from graphattack_env.moves.move import Move
from graphattack_env.moves.rules import Rules
from graphattack_env.observations.observer import Observer
from graphattack_env.tasks.task import Task


class Enumeration(NamedTuple):
    """Every perturbation of one case, from the smallest to the largest."""

    count_at_most: int
    batches: Iterator[np.ndarray]


class PickedMove(Move):
    @property
    @abstractmethod
    def picks(self) -> int:
        """How many nodes are picked for a move."""

    @property
    def asks_each_move(self) -> bool:
        """Whether an episode asks the victim after each move, or only after the last."""
        return False

    @property
    def new_nodes(self) -> int:
        """The most that it adds."""
        return 0

    def observer(self, task: Task) -> type[Observer]:
        return task.observer

    def check_edits(self, edits: str) -> None:
        """Raise `ValueError` unless the move goes with that value of the keyword `edits`."""

    @abstractmethod
    def reach(self, rules: Rules, moves: int, slots: int) -> int:
        """How many hops beyond the radius so many moves can lead, or ANYWHERE."""

    @abstractmethod
    def most_moves(self, rules: Rules, slots: int) -> int:
        """That can be made among so many of the graph's nodes."""

    @abstractmethod
    def part_listing(
        self, rules: Rules, target: int, flips: np.ndarray, enough: int, rng: np.random.Generator
    ) -> np.ndarray:
        """About that many of the moves that could follow the flips, drawn at random."""

    @abstractmethod
    def draw_next(
        self, rules: Rules, target: int, flips: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A move to follow some flips, each as likely as the next, or no flips if there is none."""

    def enumeration(self, rules: Rules, target: int) -> Enumeration | None:
        """If it has a quicker way than to list the moves that follow each list of moves."""
        return None

    def to_edits(self, task: Task, target: int, flips: np.ndarray, made: np.ndarray) -> list[Edit]:
        """Those of some flips that follow others."""
        return to_edits(task, target, flips)

    def from_edits(self, task: Task, target: int, edits: Iterable[Edit]) -> np.ndarray:
        return from_edits(task, target, edits)

    @classmethod
    def first_edits(cls, edits: list[Edit], moves: int) -> list[Edit]:
        return edits[: moves * cls.flips_per_move]
