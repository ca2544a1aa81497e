"""What recipes and the judge ask of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import nn

from graphattack_env.core.traits import Needs, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.tasks.task import Scorer, Task
from graphattack_env.victims.model import Model
from graphattack_env.victims.victim import Victim


class Retrain(Protocol):
    def __call__(self, dataset: Dataset, seed: int, *, keep: bool) -> Model:
        """Train the victim's model on some data. With `keep`, its weights may be cached."""


class StagedScorer(Scorer, Protocol):
    @property
    def search_limit(self) -> int:
        """How many queries it answers in a reasonable time."""

    @property
    def pass_seconds(self) -> float:
        """About the longest that one of them takes."""


class Stage(ABC):
    name: ClassVar[str]
    traits: ClassVar[frozenset[Trait]] = frozenset()
    needs: ClassVar[Needs] = {}
    needs_training: ClassVar[bool]  # whether we must know how to train the victim
    hides_test_nodes: ClassVar[bool]  # from adversarial training, which could memorise them
    judges_what_is_queried: ClassVar[bool]  # without which no search is exact
    runs: int  # the fresh trainings over which edits are judged, or 0

    @abstractmethod
    def scorer(self, victim: Victim, retrain: Retrain, seed: int) -> Any:
        """The `StagedScorer` that an edited graph is shown to."""

    @abstractmethod
    def verdicts(self, scorer: Any, task: Task, target: int, flips: np.ndarray) -> np.ndarray:
        """The judge's logits, shape (trainings, cases at stake, classes)."""

    @abstractmethod
    def copy_to_train(self, model: nn.Module, factory: Callable[[], Any] | None) -> nn.Module:
        """A copy of the user's model, for a defense to train."""

    @abstractmethod
    def judged_data(self, dataset: Dataset) -> Dataset:
        """The data on which the user's model is judged."""

    @abstractmethod
    def in_words(self) -> tuple[str, str]:
        """A term for the line that states a threat, if one is needed, and a sentence."""

    def unit(self, cases: str) -> str:
        """What a report's counts are of, given the task's word for its cases."""
        return cases
