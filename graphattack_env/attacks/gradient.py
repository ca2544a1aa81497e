"""Greedy gradient attack: take the legal move that lowers the margin most, to first order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.victims.gradients import EdgeGradients


@dataclass(frozen=True)
class Gradient:
    """The margin is a difference of logits, so its gradient does not fade on confident cases."""

    name = "gradient"
    knowledge = Knowledge.WHITE_BOX

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        assert job.gradients is not None
        return (_attack(job, job.gradients, target) for target in job.targets)


def _attack(job: Job, gradients: EdgeGradients, target: int) -> np.ndarray:
    label, flips, rng = job.oracle.clean_labels[target], as_flips(), job.rng(target)
    nodes = job.threat.graph.num_nodes
    for _ in range(job.threat.budgets[target]):
        moves = job.threat.moves(target, flips)
        if not len(moves):
            break
        keys = moves.min(axis=2).astype(np.int64) * nodes + moves.max(axis=2)
        keys, place = np.unique(keys, return_inverse=True)
        pairs = as_flips(np.column_stack(np.divmod(keys, nodes)))
        gains = gradients.gains(target, label, flips, pairs)[place].sum(axis=1)
        flips = np.vstack([flips, moves[rng.choice(np.flatnonzero(gains == gains.max()))]])
        # A fooled surrogate says little about the victim, so a transfer spends the whole budget.
        if not job.transfer and gradients.label(target, flips) != label:
            break
    return flips
