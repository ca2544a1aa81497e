"""No attack: the clean accuracy as a row of the table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips


@dataclass(frozen=True)
class NoAttack(Attack):
    name = "none"
    knowledge = Knowledge.NONE

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (as_flips() for _ in job.targets)
