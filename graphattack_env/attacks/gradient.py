"""Greedy gradient attack: take the legal move that lowers the margin most, to first order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.pgd import require_listable
from graphattack_env.core.graph import as_flips
from graphattack_env.core.threat import Threat

MOST_PASSES = 500  # a larger global budget is spent several flips at a time


@dataclass(frozen=True)
class Gradient(Attack):
    name = "gradient"
    knowledge = Knowledge.WHITE_BOX

    def require(self, threat: Threat) -> None:
        require_listable(self, threat)

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        attack = _on_group if job.threat.whole else self._on_case
        return (attack(job, target) for target in job.targets)

    def choose(
        self, job: Job, target: int, flips: np.ndarray, moves: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """The next move, given the slope of each."""
        return moves[job.rng(target).choice(np.flatnonzero(slopes == slopes.max()))]

    def _on_case(self, job: Job, target: int) -> np.ndarray:
        threat, flips = job.threat, as_flips()
        for _ in range(threat.budgets[target]):
            if not len(moves := threat.moves(target, flips)):
                break
            keys = threat.graph.keys(moves)
            _, first, place = np.unique(keys, return_index=True, return_inverse=True)
            relaxed = job.relax(target, np.vstack([flips, moves.reshape(-1, 2)[first]]))
            if len(flips) and not job.transfer and relaxed.outcome(np.arange(len(flips)))[1]:
                break
            state = np.repeat([1.0, 0.0], [len(flips), len(first)])
            slopes = relaxed.gradient(state)[len(flips) :][place].sum(axis=1)
            flips = np.vstack([flips, self.choose(job, target, flips, moves, slopes)])
        return flips


def _on_group(job: Job, target: int) -> np.ndarray:
    pairs = job.threat.moves(target, as_flips())[:, 0]
    state = np.zeros(len(pairs), np.float32)
    relaxed = job.relax(target, pairs, "masked")  # a node that has fallen needs no more flips
    budget, chosen = min(int(job.threat.budgets[target]), len(pairs)), np.zeros(0, np.int64)
    while left := budget - len(chosen):
        slopes, count = relaxed.gradient(state), min(left, -(-budget // MOST_PASSES))
        slopes[chosen] = -np.inf
        best = [slopes.argmax()] if count == 1 else np.argpartition(slopes, -count)[-count:]
        chosen, state[best] = np.append(chosen, best), 1
    return pairs[chosen]
