"""Node features: a NumPy array, or a SciPy CSR array where a dense one would be large."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

Features = Any
MAX_DENSE_CELLS = 2_000_000_000
BLOCK_CELLS = 2**23


def is_sparse(x: Features) -> bool:
    return not isinstance(x, np.ndarray)


def dense(x: Features) -> np.ndarray:
    if not is_sparse(x):
        return x
    if (cells := math.prod(x.shape)) > MAX_DENSE_CELLS:
        raise ValueError(
            f"this needs all {cells:,} feature values in memory; the limit is {MAX_DENSE_CELLS:,}"
        )
    return x.toarray()


def dense_blocks(x: Features) -> Iterator[np.ndarray]:
    """All rows in order, a few at a time."""
    rows = max(1, BLOCK_CELLS // max(1, x.shape[1]))
    return (dense(x[start : start + rows]) for start in range(0, x.shape[0], rows))


def stacked(blocks: list[Features]) -> Features:
    """The rows of some blocks, which are all dense or all sparse."""
    first = blocks[0]
    if not is_sparse(first):
        return np.vstack(blocks)
    counts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    values = np.concatenate([block.data for block in blocks])
    columns = np.concatenate([block.indices for block in blocks])
    return type(first)((values, columns, counts.cumsum()), (len(counts) - 1, first.shape[1]))


def stored_values(x: Features) -> np.ndarray:
    """Every value but, perhaps, the zeros."""
    return x.data if is_sparse(x) else x


def column_peaks(x: Features) -> np.ndarray:
    """The largest size of a value in each column."""
    highest, lowest = dense(x.max(axis=0)).ravel(), dense(x.min(axis=0)).ravel()
    return np.maximum(highest, -1.0 * lowest)


def values_at(x: Features, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dense(x[rows, columns]).ravel()
