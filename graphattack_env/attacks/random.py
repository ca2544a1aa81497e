"""Spend the budget on legal moves drawn uniformly, without a query."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class Random(Attack):
    name = "random"
    knowledge = Knowledge.NONE

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (random_flips(job.threat, target, job.rng(target)) for target in job.targets)


@dataclass(frozen=True)
class RandomDirect(Attack):
    """Only the edges of the target itself."""

    name = "random-direct"
    knowledge = Knowledge.NONE

    def require(self, threat: Threat) -> None:
        self.refuse(not threat.single_node, "needs one target node", "random")
        self.refuse(threat.edits == "none", "edits edges", "random")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        direct = replace(job.threat, radius=0, columns=0)
        return (random_flips(direct, target, job.rng(target)) for target in job.targets)


def random_flips(threat: Threat, target: int, rng: np.random.Generator) -> np.ndarray:
    return extended(threat, target, as_flips(), int(threat.budgets[target]), rng)


def extended(
    threat: Threat, target: int, flips: np.ndarray, moves: int, rng: np.random.Generator
) -> np.ndarray:
    """The flips with some more random moves, or with as many as there are."""
    if not threat.order_matters:
        drawn, keys = threat.draw(target, len(flips) + moves, rng), threat.graph.keys
        return np.vstack([flips, drawn[~np.isin(keys(drawn), keys(flips))][:moves]])
    for _ in range(moves):
        if not len(move := threat.random_move(target, flips, rng)):
            break
        flips = np.vstack([flips, move])
    return flips
