"""The integrated-gradients attack (Wu et al. 2019), on edges and on binary features.

A move's score is the mean slope of the margin along the path that makes it, which is `(1 - 2H)`
times the mean gradient. Each move has its own path, so only the steepest few are integrated.
"""

from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.gradient import Gradient
from graphattack_env.attacks.job import Job
from graphattack_env.core.settings import require_counts
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class IntegratedGradients(Gradient):
    steps: int = 4  # points on each path
    shortlist: int = 8

    name = "integrated-gradients"

    def __post_init__(self) -> None:
        require_counts(steps=self.steps, shortlist=self.shortlist)

    def require(self, threat: Threat) -> None:
        self.refuse(threat.whole, "attacks one case at a time", "pgd or gradient")

    def choose(
        self, job: Job, target: int, flips: np.ndarray, moves: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        moves = moves[np.argsort(-slopes, kind="stable")[: self.shortlist]]
        keys = job.threat.graph.keys(moves)
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        relaxed = job.relax(target, np.vstack([flips, moves.reshape(-1, 2)[first]]))
        directions = np.zeros((len(moves), 1, len(flips) + len(first)))
        directions[np.arange(len(moves))[:, None], 0, len(flips) + place] = 1
        states = directions * ((np.arange(self.steps) + 0.5) / self.steps)[:, None]
        states[..., : len(flips)] = 1
        along = relaxed.gradients(states.reshape(-1, states.shape[2])).reshape(states.shape)
        return moves[(along * directions).sum(axis=(1, 2)).argmax()]
