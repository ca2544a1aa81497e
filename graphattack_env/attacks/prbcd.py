"""Projected randomised block coordinate descent (Geisler et al. 2021): PGD for large graphs.

The ascent runs on a random block of legal pairs. Those whose amount falls to zero make room for new
ones, except in the last fifth of the steps. PyG's version takes no mask of legal pairs and no seed.
"""

from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext
from graphattack_env.attacks.pgd import PGD, take_refused
from graphattack_env.core.flips import flip_keys, no_flips
from graphattack_env.core.settings import Positive
from graphattack_env.threats.threat import Threat


@dataclass(frozen=True)
class PRBCD(PGD):
    block: Positive = 250_000  # at least ten times the budget is used

    name = "prbcd"

    def require(self, threat: Threat) -> None:
        Attack.require(self, threat)  # it holds one block, however many flips are legal

    def attack(self, context: AttackContext, target: int) -> np.ndarray:
        threat, rng = context.threat, context.rng(target)
        budget = int(threat.budgets[target])
        block, searching = max(self.block, 10 * budget), self.steps * 4 // 5
        if threat.count_candidates(target, no_flips()) <= block:
            return super().attack(context, target)
        # Edges are so rare among all pairs that a uniform draw would never offer a removal.
        removals = threat.of_edges(edits="remove") if threat.rules.remove else None
        pairs, state = no_flips(), np.zeros(0, np.float32)
        refused = np.zeros(0, np.int64)  # the keys of flips
        for step in range(max(1, searching)):
            pairs, state = pairs[state > 0], state[state > 0]
            if removals is not None:
                pairs = np.vstack([pairs, removals.draw_candidates(target, block // 10, rng)[:, 0]])
            pairs = np.vstack([pairs, threat.draw_candidates(target, block, rng)[:, 0]])
            first = np.unique(flip_keys(pairs), return_index=True)[1]
            pairs = pairs[np.sort(first)[: max(block, len(state))]]
            state = np.pad(state, (0, len(pairs) - len(state)))
            barred = np.flatnonzero(np.isin(flip_keys(pairs), refused))
            state = self.step(context.relax(target, pairs, self.loss), state, budget, step, barred)
            taken = take_refused(threat, target, pairs, state, budget)
            refused = np.append(refused, flip_keys(pairs[taken]))
        return self.settle(context, target, pairs, state, range(searching, self.steps))
