"""Greedy gradient attack: take the legal move that lowers the margin most.

Slopes towards each rival class rank the moves. The best few are then tried on the model whose
slopes they are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.pgd import require_listable
from graphattack_env.core.flips import WIDTH, after_each, flip_keys, no_flips
from graphattack_env.core.settings import Positive
from graphattack_env.core.traits import Mismatch, Trait
from graphattack_env.threats.threat import MOST_REFUSALS, Threat

ROUNDING = 1e-4  # of moves whose gains are this close, the steeper is taken
MOST_PASSES = 500  # a larger global budget is spent several flips at a time


@dataclass(frozen=True)
class Gradient(Attack):
    shortlist: Positive = 32  # with 1, it goes by the slopes alone
    most_moves: Positive | None = None  # to rank for one case; beyond that, each step draws some

    name = "gradient"
    knowledge = Knowledge.WHITE_BOX

    def require(self, threat: Threat) -> None:
        super().require(threat)
        if threat.task.is_global and Trait.NEW_NODES in threat.traits:
            raise Mismatch(f"{self.name} adds nodes for one target at a time; use inject-gradient")
        require_listable(self, threat)

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        if context.task.is_global:
            return (context.best_of_aims(steepest_in_turn, t) for t in context.targets)
        return (self._on_case(context, target) for target in context.targets)

    def choose(
        self,
        context: AttackContext,
        target: int,
        flips: np.ndarray,
        moves: np.ndarray,
    ) -> np.ndarray:
        """The next move, from a shortlist that starts with the steepest."""
        if len(moves) == 1:
            return moves[0]
        gains = context.gains(target, after_each(flips, moves))
        is_best = (gains >= gains.max() - ROUNDING) & ((gains > 0) == (gains.max() > 0))
        return moves[is_best.argmax()]

    def _on_case(self, context: AttackContext, target: int) -> np.ndarray:
        threat, flips = context.threat, no_flips()
        candidates = lister(context, target, self.most_moves, int(threat.budgets[target]))
        for _ in range(threat.budgets[target]):
            if not len(moves := candidates(flips)):
                break
            if len(flips) and not context.transfer and context.gains(target, flips[None])[0] > 0:
                break
            ranked = by_slope(context, target, flips, moves)
            if not len(moves := threat.first_allowed(target, flips, ranked, self.shortlist)):
                break
            flips = np.vstack([flips, self.choose(context, target, flips, moves)])
        return flips


def lister(
    context: AttackContext, target: int, most: int | None, lists: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Lists the moves that could follow some flips: all, if so many lists of them fit `most`."""
    threat = context.threat
    if most is None or lists * threat.count_candidates(target, no_flips()) <= most:
        return partial(threat.candidates, target)
    return partial(threat.some_candidates, target, enough=most // lists, rng=context.rng(target))


def by_slope(
    context: AttackContext, target: int, flips: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Some moves that could follow the flips, with the steepest towards any rival first."""
    shuffled = context.rng(target).permutation(len(moves))  # which breaks ties
    if context.white_box is None:
        return moves[shuffled]
    distinct, place = distinct_flips(moves)
    relaxed = context.relax(target, np.vstack([flips, distinct]))
    state = np.repeat([1.0, 0.0], [len(flips), len(distinct)])
    slopes = relaxed.rival_slopes(state)[:, len(flips) + place].sum(axis=2).max(axis=0)
    return moves[shuffled[np.argsort(-slopes[shuffled], kind="stable")]]


def distinct_flips(moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flips in some moves, each once, and the place among them of each flip of each move."""
    _, first, place = np.unique(flip_keys(moves), return_index=True, return_inverse=True)
    return moves.reshape(-1, WIDTH)[first], place


def steepest_in_turn(context: AttackContext, target: int, loss: str = "masked") -> np.ndarray:
    """For many cases at once."""
    threat = context.threat
    pairs = threat.candidates(target, no_flips())[:, 0]
    state = np.zeros(len(pairs), np.float32)
    # A node that has fallen needs no more flips. The temperature was chosen on validation nodes.
    relaxed = context.relax(target, pairs, loss, temperature=2)
    budget, chosen = min(int(context.threat.budgets[target]), len(pairs)), np.zeros(0, np.int64)
    refused: list[int] = []
    while left := budget - len(chosen):
        slopes, count = relaxed.gradient(state), min(left, -(-budget // MOST_PASSES))
        slopes[chosen] = -np.inf
        slopes[refused] = -np.inf
        best: Any = [slopes.argmax()] if count == 1 else np.argpartition(slopes, -count)[-count:]
        if threat.allow is not None:
            best = _steepest_allowed(threat, target, pairs, chosen, slopes, count, refused)
        if not len(best):
            break
        chosen, state[best] = np.append(chosen, best), 1
    return pairs[chosen]


def _steepest_allowed(
    threat: Threat,
    target: int,
    pairs: np.ndarray,
    chosen: np.ndarray,
    slopes: np.ndarray,
    count: int,
    refused: list[int],
) -> list[int]:
    """Up to `count` pairs to add to the chosen ones. Any that `allow` refuses join `refused`."""
    most = min(len(slopes), count + MOST_REFUSALS)
    steepest = np.argpartition(slopes, -most)[-most:]
    best: list[int] = []
    for index in steepest[np.argsort(-slopes[steepest])].tolist():
        if len(best) == count or slopes[index] == -np.inf:
            break
        is_allowed = threat.accepts(target, pairs[[*chosen, *best, index]])
        (best if is_allowed else refused).append(index)
    return best
