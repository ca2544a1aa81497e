"""What an attack is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.oracle import Oracle
from graphattack_env.core.threat import Mismatch, Threat
from graphattack_env.victims.gradients import GAINS, Relaxed, WhiteBox


class Knowledge(StrEnum):
    NONE = "none"
    BLACK_BOX = "black box"  # the oracle
    GRAY_BOX = "gray box"  # the training labels
    TRANSFER = "transfer"  # the gradients of another model than the victim
    WHITE_BOX = "white box"  # the victim's gradients
    ALL = "all"  # the worst case of several attacks


@dataclass(frozen=True)
class Job:
    """All that an attack may know."""

    threat: Threat
    targets: np.ndarray
    oracle: Oracle
    seed: int
    data: Dataset  # with the training labels for a gray-box attack, and otherwise with no label
    box: WhiteBox | None = None  # for white-box attacks alone
    transfer: bool = False  # whether `box` holds a stand-in, whose defeat proves little

    def rng(self, target: int) -> np.random.Generator:
        """A case's own random numbers, the same whichever other cases are attacked."""
        return np.random.default_rng([self.seed, target])

    def relax(self, target: int, pairs: np.ndarray, loss: str = "tanh") -> Relaxed:
        """The loss of a case over some pairs, with the clean predictions as its labels."""
        assert self.box is not None
        rows = np.array([target]) if self.oracle.group is None else self.oracle.group
        # Capping a margin moves effort to other nodes. Alone, it would only hide the gradient.
        gain = GAINS["margin" if len(rows) == 1 and loss != "ce" else loss]
        return Relaxed(self.box, rows, self.oracle.clean_labels[rows], gain, pairs)


class Attack(ABC):
    """Settings go to the constructor, and the problem to the call."""

    name: str
    knowledge: Knowledge
    exact = False  # whether no attack within the threat can do better

    def require(self, threat: Threat) -> None:  # noqa: B027
        """Raise `Mismatch` if the attack makes no sense under this threat."""

    @abstractmethod
    def __call__(self, job: Job) -> Iterable[np.ndarray]:
        """The flips for each of `job.targets`, in order. The framework checks and judges them."""

    def refuse(self, wrong: bool, reason: str, instead: str) -> None:
        if wrong:
            raise Mismatch(f"{self.name} {reason}; use {instead}")
