"""Spending queries on candidate perturbations."""

from collections.abc import Iterable

import numpy as np

from graphattack_env.core.flips import flip_set, no_flips, unpad
from graphattack_env.threats.oracle import Oracle

DEFAULT_QUERIES = 100
REPEATS = 20  # give up once proposals have outnumbered distinct ones this many times over


class Trials:
    """The queries on one case: `max_queries`, or 100 without such a cap. None is made twice."""

    def __init__(self, oracle: Oracle, target: int) -> None:
        self.oracle, self.target = oracle, target
        self.left = DEFAULT_QUERIES if oracle.max_queries is None else oracle.max_queries
        self.best, self._most = no_flips(), -np.inf
        self._known = {b"": -np.inf}
        self._proposals = 0

    @property
    def open(self) -> bool:
        stalled = self._proposals > REPEATS * len(self._known)
        return self.left > 0 and self._most < np.inf and not stalled

    def damage(self, flips: np.ndarray) -> float:
        key = flip_set(flips)
        self._proposals += 1
        if key not in self._known:
            self.left -= 1
            self._known[key] = float(self.oracle.damage(self.target, flips[None])[0])
            if self._known[key] > self._most:
                self.best, self._most = flips, self._known[key]
        return self._known[key]


def first_success(oracle: Oracle, target: int, batches: Iterable[np.ndarray]) -> np.ndarray | None:
    """The first flips that reach the goal, or None once the batches or the queries run out."""
    for batch in batches:
        batch = batch[: oracle.remaining(target)]
        if not len(batch):
            return None
        targets = np.full(len(batch), target)
        won = oracle.won(targets, oracle.labels(targets, batch))
        if won.any():
            return unpad(batch[won.argmax()])
    return None
