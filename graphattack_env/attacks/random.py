"""Spend the budget on legal moves drawn uniformly, without a query."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class Random:
    name = "random"
    knowledge = Knowledge.NONE

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (random_flips(job.threat, target, job.rng(target)) for target in job.targets)


def random_flips(threat: Threat, target: int, rng: np.random.Generator) -> np.ndarray:
    flips = as_flips()
    for _ in range(threat.budgets[target]):
        move = threat.random_move(target, flips, rng)
        if not len(move):
            break
        flips = np.vstack([flips, move])
    return flips
