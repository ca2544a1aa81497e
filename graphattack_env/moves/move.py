"""What a threat asks of a kind of move."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.rules import Rules


class Move(ABC):
    """One move is an array of flips, shape (`flips_per_move`, 3). No flip is made twice."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[int, ...]]  # of its flips
    flips_per_move: ClassVar[int] = 1
    needs: ClassVar[Needs] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """What it adds to the description of a threat."""
        return {}

    @abstractmethod
    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        """How many moves could follow `flips`, whatever is left of the budget."""

    @abstractmethod
    def listing(self, rules: Rules, target: int, flips: np.ndarray) -> np.ndarray:
        """Those moves, shape (moves, flips per move, 3)."""

    @abstractmethod
    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct first moves, in random order."""

    @abstractmethod
    def faults(self, rules: Rules, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """For each row of a batch of its own flips, `LEGAL` or what is wrong with it.

        This shares no logic with the listing, so that each guards the other.
        """

    @staticmethod
    @abstractmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        """A term for the line that states a threat, and what follows "A move" in a sentence."""

    def traits(self, rules: Rules) -> set[Trait]:
        return set()

    def order_matters(self, rules: Rules) -> bool:
        """Whether one move can make another legal or illegal, other than by repeating it."""
        return False
