"""What observers of node labels share: an imitation of the victim, which an agent may improve."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from graphattack_env.core.threads import threads_for
from graphattack_env.observations.effects import Evidence, blank_sketches
from graphattack_env.observations.imitation import Imitation, Imitator
from graphattack_env.observations.observer import GRAIN, CleanAnswers, Observer, Windows


class ImitatingObserver(Observer):
    update_kernel: ClassVar[Callable[..., None]]  # (threads, count, tables, windows, sketches)

    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> Any:
        self.answers = answers
        imitator = Imitator(self.graph, x, answers)
        return self._tables_of(imitator, imitator.fit())

    def imitator(self) -> Imitator:
        """It holds a copy of the features, so it is not kept."""
        return Imitator(self.graph, self.dense_features(), self.answers)

    def with_imitation(self, imitation: Imitation, imitator: Imitator | None = None) -> Self:
        twin = copy.copy(self)
        twin.tables = twin._tables_of(imitator or self.imitator(), imitation)
        return twin

    def _tables_of(self, imitator: Imitator, imitation: Imitation) -> Any:
        self.imitation, self.sizes = imitation, imitator.sizes
        self.evidence = Evidence(
            levels=imitator.levels(imitation),
            sends=self.sizes**-imitation.spread.send,
            receives=self.sizes**-imitation.spread.receive,
            winning=np.ascontiguousarray(self.answers.winning),
            spread=imitation.spread,
            directed=self.graph.directed,
        )
        return self.tabulate()

    @abstractmethod
    def tabulate(self) -> Any:
        """The tables of its kernels, from `self.evidence`."""

    def update(self, windows: Windows) -> None:
        count, slots = windows.members.shape
        threads = threads_for(count, GRAIN)
        sketches = blank_sketches(threads, slots, self.evidence.levels.shape[2])
        kernel = type(self).update_kernel
        kernel(threads, count, self.tables, windows, sketches, entries=self._entries)
