"""Projected randomised block coordinate descent (Geisler et al. 2021): PGD for large graphs.

The ascent runs on a random block of legal pairs. Those whose amount falls to zero make room for new
ones, except in the last fifth of the steps. PyG's version takes no mask of legal pairs and no seed.
"""

from dataclasses import dataclass, replace

import numpy as np

from graphattack_env.attacks.job import Job
from graphattack_env.attacks.pgd import PGD
from graphattack_env.core.graph import as_flips
from graphattack_env.core.settings import require_counts
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class PRBCD(PGD):
    block: int = 250_000  # at least ten times the budget is used

    name = "prbcd"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(block=self.block)

    def require(self, threat: Threat) -> None:
        self.refuse(threat.rewire, "flips single edges and cannot rewire", "gradient")

    def attack(self, job: Job, target: int) -> np.ndarray:
        threat, rng, budget = job.threat, job.rng(target), int(job.threat.budgets[target])
        block, searching = max(self.block, 10 * budget), self.steps * 4 // 5
        if threat.count_moves(target, as_flips()) <= block:
            return super().attack(job, target)
        # Edges are so rare among all pairs that a uniform draw would never offer a removal.
        removals = replace(threat, edits="remove", columns=0) if threat.rules.remove else None
        pairs, state = as_flips(), np.zeros(0, np.float32)
        for step in range(max(1, searching)):
            pairs, state = pairs[state > 0], state[state > 0]
            edges = as_flips() if removals is None else removals.draw(target, block // 10, rng)
            pairs = np.vstack([pairs, edges, threat.draw(target, block, rng)])
            first = np.unique(threat.graph.keys(pairs), return_index=True)[1]
            pairs = pairs[np.sort(first)[: max(block, len(state))]]
            state = np.pad(state, (0, len(pairs) - len(state)))
            state = self.step(job.relax(target, pairs, self.loss), state, budget, step)
        return self.settle(job, target, pairs, state, range(searching, self.steps))
