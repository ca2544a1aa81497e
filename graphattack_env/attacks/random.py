"""Spend the budget on legal moves drawn uniformly, without a query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.core.flips import flip_keys, no_flips
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.threats.threat import MOST_REFUSALS, Threat


@dataclass(frozen=True)
class Random(Attack):
    name = "random"
    knowledge = Knowledge.NONE

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (
            random_flips(context.threat, target, context.rng(target)) for target in context.targets
        )


@dataclass(frozen=True)
class RandomDirect(Attack):
    """Only the edges of the target itself."""

    name = "random-direct"
    knowledge = Knowledge.NONE
    needs: ClassVar[Needs] = dict.fromkeys(
        (Trait.NODE_LABELS, Trait.ONE_TARGET, Trait.EDGE_MOVES), "random"
    )

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        direct = context.threat.of_edges(radius=0)
        return (random_flips(direct, target, context.rng(target)) for target in context.targets)


def random_flips(threat: Threat, target: int, rng: np.random.Generator) -> np.ndarray:
    return extended(threat, target, no_flips(), int(threat.budgets[target]), rng)


def extended(
    threat: Threat, target: int, flips: np.ndarray, moves: int, rng: np.random.Generator
) -> np.ndarray:
    """The flips with some more random moves, or with as many as there are."""
    if not threat.order_matters:
        spare = 0 if threat.allow is None else MOST_REFUSALS
        drawn = threat.draw_candidates(target, len(flips) + moves + spare, rng)
        is_new = ~np.isin(flip_keys(drawn[:, 0]), flip_keys(flips))
        return threat.filled(target, flips, drawn[is_new], moves)
    for _ in range(moves):
        if not len(move := threat.random_move(target, flips, rng)):
            break
        flips = np.vstack([flips, move])
    return flips
