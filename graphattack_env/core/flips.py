"""Edits as arrays, in the form that kernels take.

A *flip* is a row of three int32: two numbers and its kind. An `EDGE` flip toggles the edge between
two nodes, an `ARC` flip the arc from the first to the second, and a `FEATURE` flip one binary
feature of a node. A graph takes flips of edges or of arcs, never both. A list of flips has shape
(k, 3), and no flip comes twice. A batch has shape (queries, k, 3), and its unused rows come last
and are -1. `core.injections` describes the flips that add nodes.
"""

from typing import Any

import numpy as np

EDGE, FEATURE, ARC, VALUE, INJECT, LABELLED = range(6)
KIND = 2  # the column that holds the kind
WIDTH = 3
PADDING = -1
SCRAMBLE = np.int64(0x2545F4914F6CDD1D)  # odd, so that its multiples differ


def no_flips() -> np.ndarray:
    return np.zeros((0, WIDTH), np.int32)


def flips_of_kind(kind: int, pairs: Any) -> np.ndarray:
    pairs = np.asarray(pairs).reshape(-1, 2)
    flips = np.full((len(pairs), WIDTH), kind, np.int32)
    flips[:, :KIND] = pairs
    return flips


def edge_flips(pairs: Any) -> np.ndarray:
    """From pairs of nodes."""
    return flips_of_kind(EDGE, pairs)


def feature_flips(places: Any) -> np.ndarray:
    """From pairs of a node and a column."""
    return flips_of_kind(FEATURE, places)


def is_edge(flips: np.ndarray) -> np.ndarray:
    """Whether each toggles an edge or an arc."""
    kinds = flips[..., KIND]
    return (kinds == EDGE) | (kinds == ARC)


def is_feature(flips: np.ndarray) -> np.ndarray:
    return flips[..., KIND] == FEATURE


def is_injection(flips: np.ndarray) -> np.ndarray:
    """Whether each is an edge of a new node."""
    return flips[..., KIND] >= INJECT


def is_value(flips: np.ndarray) -> np.ndarray:
    """Whether each gives a new node a feature."""
    return flips[..., KIND] == VALUE


def flipped_pairs(flips: np.ndarray) -> np.ndarray:
    """The two nodes of each edge flip, shape (k, 2)."""
    return flips[is_edge(flips), :KIND]


def flipped_features(flips: np.ndarray) -> np.ndarray:
    """The node and the column of each feature flip, shape (k, 2)."""
    return flips[is_feature(flips), :KIND]


def touched_nodes(flips: np.ndarray) -> np.ndarray:
    """Two nodes for each flip, shape (..., 2). One that touches one old node has that twice."""
    return np.where(is_edge(flips)[..., None], flips[..., :KIND], flips[..., :1])


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """One number for each pair of nodes, whichever way round it is written."""
    u, v = pairs[..., 0], pairs[..., 1]
    return np.maximum(u, v).astype(np.int64) << 28 | np.minimum(u, v)


def arc_keys(pairs: np.ndarray) -> np.ndarray:
    """One number for each pair of a source and a destination."""
    return pairs[..., 0].astype(np.int64) << 28 | pairs[..., 1]


def flip_keys(flips: np.ndarray) -> np.ndarray:
    """One number for each flip, which is equal for those that do the same."""
    keys, others = pair_keys(flips), flips[..., KIND] != EDGE
    if others.any():
        node, number, kind = flips[others].astype(np.int64).T
        labels = np.maximum(kind - INJECT, 0)  # for which no bits are left
        keys[others] = ((kind - labels) << 59 | number << 28 | node) ^ labels * SCRAMBLE
    return keys


def flip_set(flips: np.ndarray) -> bytes:
    """Equal for two lists of flips exactly if they give the same graph."""
    return np.sort(flip_keys(flips)).tobytes()


def stack_flips(lists: list[np.ndarray]) -> np.ndarray:
    """Lists of flips as one batch."""
    batch = np.full((len(lists), max(map(len, lists), default=0), WIDTH), PADDING, np.int32)
    for row, flips in zip(batch, lists, strict=True):
        row[: len(flips)] = flips
    return batch


def after_each(flips: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """A batch with a row for each move, in which it follows the flips."""
    return np.hstack([np.broadcast_to(flips, (len(moves), *flips.shape)), moves])


def unpad(flips: np.ndarray) -> np.ndarray:
    return flips[flips[:, 0] != PADDING]


def keep_in_batch(batch: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """A batch of the marked flips alone, in their order."""
    order = np.argsort(~kept, axis=1, kind="stable")
    return np.take_along_axis(np.where(kept[..., None], batch, PADDING), order[..., None], axis=1)
