"""Greedy black-box search: share the queries among the moves, and keep the best of each round.

Edits at a target node are tried before others. With labels alone, every failure looks the same, so
a round that does not end the attack keeps its first candidate.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.random import extended
from graphattack_env.attacks.search import Trials
from graphattack_env.core.flips import no_flips, touched_nodes
from graphattack_env.threats.threat import Threat

CANDIDATES = 4  # a round tries at least so many, and takes several moves at once if it must


@dataclass(frozen=True)
class Greedy(Attack):
    name = "greedy"
    knowledge = Knowledge.BLACK_BOX

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (_attack(context, target) for target in context.targets)


def _attack(context: AttackContext, target: int) -> np.ndarray:
    trials, flips, rng = Trials(context.oracle, target), no_flips(), context.rng(target)
    left = int(context.threat.budgets[target])
    while left and trials.open:
        rounds = max(1, min(left, trials.left // CANDIDATES))
        moves = -(-left // rounds)
        options = _options(context.threat, target, flips, moves, trials.left // rounds, rng)
        tried = [(trials.damage(option), option) for option in options if trials.open]
        if not tried:
            break
        flips, left = max(tried, key=lambda trial: trial[0])[1], left - moves
    return trials.best


def _options(
    threat: Threat, target: int, flips: np.ndarray, moves: int, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    if threat.task.is_global:  # whose moves are too many to list
        return (extended(threat, target, flips, moves, rng) for _ in range(count))
    firsts = rng.permutation(threat.candidates(target, flips))
    is_direct = np.isin(touched_nodes(firsts), threat.task.centres(target)).any(axis=(1, 2))
    firsts = firsts[np.argsort(~is_direct, kind="stable")]
    starts = (
        np.vstack([flips, move]) for move in threat.first_allowed(target, flips, firsts, count)
    )
    return starts if moves == 1 else (extended(threat, target, s, moves - 1, rng) for s in starts)
