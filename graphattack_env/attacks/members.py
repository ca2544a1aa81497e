"""Attacks as `auto` runs them, where their own defaults could take hours."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from graphattack_env.attacks.attack import Attack, AttackContext
from graphattack_env.attacks.genetic import Genetic
from graphattack_env.attacks.metattack import Metattack
from graphattack_env.core.flips import no_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.goals.goal import Goal
from graphattack_env.threats.threat import Threat

MOST_META_GRADIENTS = 1500
META_TEMPERATURE = 4  # chosen on CiteSeer
MOST_MOVES = 5_000_000  # for one case: its budget times its legal moves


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


class QuickGenetic(Genetic):
    """It counts the legal moves for each one that it draws, which takes long if they are many."""

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        threat, target = context.threat, context.targets[0]
        if threat.budgets[target] * threat.count_candidates(target, no_flips()) > MOST_MOVES / 5:
            raise Mismatch(f"{self.name} would count too many moves")
        return super().__call__(context)


class QuickMetattack(Metattack):
    """Without its degree test, which is no part of the threat, and with a limit on its steps."""

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        at_once = 1 + int(context.threat.budgets[context.targets[0]]) // MOST_META_GRADIENTS
        return Metattack.__call__(replace(self, degree_test=False, at_once=at_once), context)


class BoundedMetattack(QuickMetattack):
    """No flip is spent on pushing a fallen node further. That harms a GCN more, and others less."""

    def node_losses(self, goal: Goal, logits: Tensor, labels: Tensor) -> Tensor:
        return (goal.lead(logits, labels) / META_TEMPERATURE).tanh()
