"""Try every legal perturbation, smallest first: the true optimum."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.search import first_success
from graphattack_env.core.graph import as_flips, edit_set
from graphattack_env.core.threat import Mismatch, Threat
from graphattack_env.victims.victim import SLOW_SEARCH

ASTRONOMICAL = 10**30
BLOCK = 16_384


class SearchTooLarge(Mismatch):
    """The exhaustive search would not end in a reasonable time."""


@dataclass(frozen=True)
class Exhaustive(Attack):
    """`limit` is the most queries to take on. By default it follows the speed of the victim."""

    limit: float | None = None

    name = "exhaustive"
    knowledge = Knowledge.BLACK_BOX
    exact = True

    def require(self, threat: Threat) -> None:
        if threat.whole:
            raise Mismatch("exhaustive cannot search the global task; use pgd or prbcd")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        self._refuse_if_large(job)
        return (_attack(job, target) for target in job.targets)

    def _refuse_if_large(self, job: Job) -> None:
        threat, cap = job.threat, job.oracle.max_queries
        usual = min(job.oracle.search_limit, SLOW_SEARCH if threat.columns else math.inf)
        limit = usual if self.limit is None else self.limit
        total = listed = counted = 0
        for target in job.targets:
            moves = threat.count_moves(target, as_flips())
            count = _perturbations(moves, int(threat.budgets[target]), threat.order_matters)
            total += count if cap is None else min(count, cap)
            listed, counted = listed + moves, counted + 1
            if total > limit and listed > 10**8:  # even counting them all would be slow
                break
        if total > limit:
            size = f"more than {ASTRONOMICAL:.0e}" if total >= ASTRONOMICAL else f"{total:,}"
            raise SearchTooLarge(
                f"exhaustive would need {'about' if threat.order_matters else 'up to'} {size} "
                f"queries for {counted:,} of {len(job.targets):,} cases, and its limit is "
                f"{limit:,.0f}. Lower the budget, radius or hops, attack fewer targets, or raise "
                "the limit with 'exhaustive:limit=N'"
            )


def _perturbations(moves: int, budget: int, ordered: bool) -> int:
    total = 0
    for size in range(1, min(moves, budget) + 1):
        total += math.perm(moves, size) if ordered else math.comb(moves, size)
        if total >= ASTRONOMICAL:
            break
    return total


def _attack(job: Job, target: int) -> np.ndarray:
    candidates = _sequences if job.threat.order_matters else _subsets
    found = first_success(job.oracle, target, _growing(candidates(job.threat, target)))
    return as_flips() if found is None else found


def _growing(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Cut blocks into batches that double in size, so that an early success wastes few queries."""
    size = 8
    for block in blocks:
        while len(block):
            yield block[:size]
            block, size = block[size:], min(2 * size, BLOCK)


def _subsets(threat: Threat, target: int) -> Iterator[np.ndarray]:
    pairs = threat.moves(target, as_flips())[:, 0]
    for size in range(1, min(threat.budgets[target], len(pairs)) + 1):
        if size == 1:
            yield pairs[:, None]
            continue
        chosen = itertools.chain.from_iterable(itertools.combinations(range(len(pairs)), size))
        while len(block := np.fromiter(itertools.islice(chosen, BLOCK * size), np.int64)):
            yield pairs.take(block, axis=0).reshape(-1, size, 2)


def _sequences(threat: Threat, target: int) -> Iterator[np.ndarray]:
    """Breadth first, extending each distinct graph once."""
    prefixes = [as_flips()]
    for left in reversed(range(threat.budgets[target])):
        longer = {}
        for prefix in prefixes:
            moves = threat.moves(target, prefix)
            block = np.hstack([np.broadcast_to(prefix, (len(moves), *prefix.shape)), moves])
            yield block
            for flips in block if left else ():
                longer[edit_set(flips)] = flips
        if not (prefixes := list(longer.values())):
            return
