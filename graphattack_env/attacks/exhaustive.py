"""Try every legal perturbation, smallest first: the true optimum."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.search import first_success
from graphattack_env.core.flips import WIDTH, after_each, flip_set, no_flips
from graphattack_env.core.settings import Amount
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.threats.threat import Threat

BLOCK = 16_384
ASTRONOMICAL = 10**30


class SearchTooLarge(Mismatch):
    """The exhaustive search would not end in a reasonable time."""


@dataclass(frozen=True)
class Exhaustive(Attack):
    """`limit` is the most queries to take on. By default, the time that they take decides."""

    limit: Amount | None = None

    name = "exhaustive"
    knowledge = Knowledge.BLACK_BOX
    exact = True
    needs: ClassVar[Needs] = {
        Trait.ONE_TARGET: "auto",
        Trait.LISTED_MOVES: "inject-gradient",
    }

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (_attack(context, target) for target in context.targets)


def _attack(context: AttackContext, target: int) -> np.ndarray:
    found = first_success(context.oracle, target, all_perturbations(context.threat, target))
    return no_flips() if found is None else found


def all_perturbations(threat: Threat, target: int) -> Iterator[np.ndarray]:
    """In batches, from the smallest to the largest."""
    if (own := threat.move.enumeration(threat.rules, target)) is not None:
        return _allowed(threat, target, _growing(own.batches))
    candidates = _sequences if threat.order_matters else _subsets
    return _allowed(threat, target, _growing(candidates(threat, target)))


def count_perturbations(threat: Threat, target: int) -> int:
    """At most so many, or about so many where order matters. It stops at `ASTRONOMICAL`."""
    if (own := threat.move.enumeration(threat.rules, target)) is not None:
        return own.count_at_most
    moves, total = threat.count_candidates(target, no_flips()), 0
    for size in range(1, min(moves, threat.budgets[target]) + 1):
        total += math.perm(moves, size) if threat.order_matters else math.comb(moves, size)
        if total >= ASTRONOMICAL:
            break
    return total


def _growing(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Cut blocks into batches that double in size, so that an early success wastes few queries."""
    size = 8
    for block in blocks:
        while len(block):
            yield block[:size]
            block, size = block[size:], min(2 * size, BLOCK)


def _allowed(threat: Threat, target: int, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """A set of edits counts if its graph is allowed, even where no part of it would be."""
    kept = (threat.first_allowed(target, no_flips(), batch) for batch in batches)
    return filter(len, kept)


def _subsets(threat: Threat, target: int) -> Iterator[np.ndarray]:
    singles = threat.candidates(target, no_flips())[:, 0]
    for size in range(1, min(threat.budgets[target], len(singles)) + 1):
        if size == 1:
            yield singles[:, None]
            continue
        chosen = itertools.chain.from_iterable(itertools.combinations(range(len(singles)), size))
        while len(block := np.fromiter(itertools.islice(chosen, BLOCK * size), np.int64)):
            yield singles.take(block, axis=0).reshape(-1, size, WIDTH)


def _sequences(threat: Threat, target: int) -> Iterator[np.ndarray]:
    """Breadth first, extending each distinct graph once."""
    prefixes = [no_flips()]
    for left in reversed(range(threat.budgets[target])):
        longer = {}
        for prefix in prefixes:
            moves = threat.candidates(target, prefix)
            block = after_each(prefix, moves)
            yield block
            for flips in block if left else ():
                longer[flip_set(flips)] = flips
        if not (prefixes := list(longer.values())):
            return
