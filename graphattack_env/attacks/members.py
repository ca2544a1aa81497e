"""Attacks as `auto` runs them, where their own defaults could take hours."""

from collections.abc import Iterable

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext
from graphattack_env.attacks.metattack import Metattack
from graphattack_env.core.flips import no_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.threats.threat import Threat

MOST_META_GRADIENTS = 300


class OverAllPairs(Attack):
    """It takes the slope of every pair at each step, which needs a tape if they are many."""

    def __init__(self, attack: Attack) -> None:
        self.attack, self.name, self.knowledge = attack, attack.name, attack.knowledge

    def require(self, threat: Threat) -> None:
        self.attack.require(threat)

    def __call__(self, context: AttackContext) -> Iterable[np.ndarray]:
        assert context.white_box is not None
        module = context.white_box.module
        pairs = context.threat.count_candidates(context.targets[0], no_flips())
        if not module.taped and pairs > module.pairs_a_pass:
            raise Mismatch(f"{self.name} would need many passes for each step")
        return self.attack(context)


class QuickMetattack(Metattack):
    """Without its degree test, which is no part of the threat, and with several flips at a time."""

    def __call__(self, context: AttackContext) -> Iterable[np.ndarray]:  # type: ignore[override]
        at_once = 1 + int(context.threat.budgets[context.targets[0]]) // MOST_META_GRADIENTS
        return Metattack(degree_test=False, at_once=at_once)(context)
