"""Try every legal perturbation, smallest first: the true optimum."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.search import first_success
from graphattack_env.core.graph import as_flips, edit_set
from graphattack_env.core.threat import Mismatch, Threat

BLOCK = 16_384


class SearchTooLarge(Mismatch):
    """The exhaustive search would not end in a reasonable time."""


@dataclass(frozen=True)
class Exhaustive(Attack):
    """`limit` is the most queries to take on. By default, the time that they take decides."""

    limit: float | None = None

    name = "exhaustive"
    knowledge = Knowledge.BLACK_BOX
    exact = True

    def require(self, threat: Threat) -> None:
        if threat.whole:
            raise Mismatch("exhaustive cannot search the global task; use pgd or prbcd")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (_attack(job, target) for target in job.targets)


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
