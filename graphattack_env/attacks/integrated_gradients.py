"""The integrated-gradients attack (Wu et al. 2019), on edges and on binary features.

A move's score is the mean slope of the margin along the path that makes it, which is `(1 - 2H)`
times the mean gradient. Each move has its own path, so only the steepest few are integrated.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import AttackContext
from graphattack_env.attacks.gradient import Gradient, distinct_flips
from graphattack_env.core.settings import Positive
from graphattack_env.core.traits import Needs, Trait


@dataclass(frozen=True)
class IntegratedGradients(Gradient):
    steps: Positive = 4  # points on each path
    shortlist: Positive = 8

    name = "integrated-gradients"
    needs: ClassVar[Needs] = {Trait.ONE_TARGET: "pgd or gradient"}

    def choose(
        self,
        context: AttackContext,
        target: int,
        flips: np.ndarray,
        moves: np.ndarray,
    ) -> np.ndarray:
        distinct, place = distinct_flips(moves)
        relaxed = context.relax(target, np.vstack([flips, distinct]))
        directions = np.zeros((len(moves), 1, len(flips) + len(distinct)))
        directions[np.arange(len(moves))[:, None], 0, len(flips) + place] = 1
        states = directions * ((np.arange(self.steps) + 0.5) / self.steps)[:, None]
        states[..., : len(flips)] = 1
        along = relaxed.gradients(states.reshape(-1, states.shape[2])).reshape(states.shape)
        return moves[(along * directions).sum(axis=(1, 2)).argmax()]
