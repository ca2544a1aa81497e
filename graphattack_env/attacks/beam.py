"""Beam search on exact margins: extend the best few sets of moves by one more, again and again.

The beam holds the best sets for each of the nearest rival classes. Where a set has too many next
moves to try them all, gradients pick which.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.gradient import by_slope, lister
from graphattack_env.attacks.margins import rival_gaps
from graphattack_env.attacks.pgd import require_listable
from graphattack_env.core.flips import after_each, flip_set, no_flips
from graphattack_env.core.settings import Positive
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.threats.threat import Threat

RIVALS = 3
MOST_MOVES = 2_000_000  # that are ranked for one case
LEAST_WIDTH, LEAST_MOVES = 4, 8


@dataclass(frozen=True)
class Beam(Attack):
    width: Positive = 32  # the most sets that are kept
    queries: Positive | None = None  # for each case; by default, as the victim's speed allows

    name = "beam"
    knowledge = Knowledge.WHITE_BOX
    needs: ClassVar[Needs] = {Trait.ONE_TARGET: "pgd or auto"}
    looks_inside = True

    def require(self, threat: Threat) -> None:
        super().require(threat)
        require_listable(self, threat)

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (self._attack(context, target) for target in context.targets)

    def _attack(self, context: AttackContext, target: int) -> np.ndarray:
        threat, oracle = context.threat, context.inside.oracle
        budget, choices = int(threat.budgets[target]), threat.count_candidates(target, no_flips())
        share = (self.queries or context.inside.queries) // max(1, budget)
        width = min(self.width, max(LEAST_WIDTH, share // max(1, choices)))
        candidates = lister(context, target, MOST_MOVES, 1 + (budget - 1) * width)
        beam, best, least = [no_flips()], no_flips(), np.inf
        for _ in range(budget):
            batches, gaps = [], []
            for flips in beam:
                most = max(LEAST_MOVES, share // len(beam))
                batch = _next_sets(context, target, flips, candidates(flips), most)
                if not len(batch):
                    continue
                found, won = rival_gaps(oracle, target, batch)
                margins = found.min(axis=1)
                if won.any():
                    return batch[won][margins[won].argmin()]
                if margins.min() < least:
                    best, least = batch[margins.argmin()], margins.min()
                batches.append(batch)
                gaps.append(found)
            if not batches:
                break
            beam = _leaders(np.vstack(batches), np.vstack(gaps), width)
        return best


def _next_sets(
    context: AttackContext, target: int, flips: np.ndarray, moves: np.ndarray, most: int
) -> np.ndarray:
    if len(moves) > most or (len(moves) and not context.inside.has_margins):
        moves = by_slope(context, target, flips, moves)
    return after_each(flips, context.threat.first_allowed(target, flips, moves, most))


def _leaders(batch: np.ndarray, gaps: np.ndarray, width: int) -> list[np.ndarray]:
    """Distinct sets. The nearest rival gets twice the places of the second, and so on."""
    rivals = np.argsort(gaps.min(axis=0), kind="stable")[:RIVALS]
    ranks = np.argsort(gaps[:, rivals], axis=0, kind="stable")[: 8 * width]
    turns = np.outer(np.arange(1, len(ranks) + 1), np.arange(1, len(rivals) + 1))
    kept: dict[bytes, np.ndarray] = {}
    for row in ranks.ravel()[np.argsort(turns.ravel(), kind="stable")]:
        kept.setdefault(flip_set(batch[row]), batch[row])
        if len(kept) == width:
            break
    return list(kept.values())
