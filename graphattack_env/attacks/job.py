"""What an attack is given, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np

from graphattack_env.core.oracle import Oracle
from graphattack_env.core.threat import Threat
from graphattack_env.victims.gradients import EdgeGradients


class Knowledge(StrEnum):
    NONE = "none"
    BLACK_BOX = "black box"
    TRANSFER = "transfer"  # a white-box attack on a surrogate fitted to the training data
    WHITE_BOX = "white box"


@dataclass(frozen=True)
class Job:
    """All that an attack may know. It holds no true label."""

    threat: Threat
    targets: np.ndarray
    oracle: Oracle
    seed: int
    gradients: EdgeGradients | None = None  # for white-box attacks alone
    transfer: bool = False  # whether `gradients` are a surrogate's

    def rng(self, target: int) -> np.random.Generator:
        """A case's own random numbers, the same whichever other cases are attacked."""
        return np.random.default_rng([self.seed, target])


class Attack(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def knowledge(self) -> Knowledge: ...

    def __call__(self, job: Job) -> Iterable[np.ndarray]:
        """The flips for each of `job.targets`, in order. The framework checks and judges them."""
