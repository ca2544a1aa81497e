"""Nettack's tests of whether a change would be noticed (Zügner, Akbarnejad and Günnemann 2018)."""

import numpy as np
import scipy.sparse as sp

LEAST_DEGREE = 2
CUTOFF = 0.004


def _totals(degrees: np.ndarray) -> np.ndarray:
    """What each degree adds to the count and to the sum of logarithms in the power law's tail."""
    counted = degrees >= LEAST_DEGREE
    return np.stack([counted, counted * np.log(np.maximum(degrees, 1))])


def _likelihood(totals: np.ndarray) -> np.ndarray:
    count, logs = totals
    alpha = 1 + count / np.maximum(logs - count * np.log(LEAST_DEGREE - 0.5), 1e-12)
    return count * np.log(alpha) + count * alpha * np.log(LEAST_DEGREE) - (alpha + 1) * logs


def degrees_pass(
    clean: np.ndarray, now: np.ndarray, a: np.ndarray, b: np.ndarray, change: np.ndarray | int
) -> np.ndarray:
    """Whether one power law still fits, once nodes of degrees a and b each change by `change`."""
    before = _totals(clean).sum(axis=1, keepdims=True)
    after = _totals(now).sum(axis=1, keepdims=True)
    after = after + _totals(a + change) - _totals(a) + _totals(b + change) - _totals(b)
    ratio = _likelihood(before) + _likelihood(after) - _likelihood(before + after)
    return 2 * ratio < CUTOFF


class Cooccurrence:
    """A node may gain a feature that a walk from its own features is likely enough to reach."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = sp.csr_array(x, dtype=np.float32)
        together = (self.x.T @ self.x).tolil()
        together.setdiag(0)
        self.linked = (together.tocsr() > 0).astype(np.float32)
        self.weights = 1 / np.maximum(self.linked.sum(axis=1), 1)

    def allows(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        distinct, row = np.unique(nodes, return_inverse=True)
        own = self.x[distinct]
        steps = own * self.weights
        likely = (steps @ self.linked).toarray() > 0.5 * steps.sum(axis=1)[:, None]
        return (likely | (own.toarray() > 0))[row, columns]
