"""Any arcs as an undirected graph, whose edges say which of their two directions exist."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.arcs import Values
from graphattack_env.core.flips import arc_keys
from graphattack_env.core.walks import Adjacency

ABSENT = -2  # in place of an arc's id


class Paired(NamedTuple):
    """A *slot* is a place in the adjacency's `indices`. A repeated arc has one for each copy."""

    adjacency: Adjacency  # symmetric, and without loops
    arcs: np.ndarray  # of each slot, the arc from its node into the node of its row, or ABSENT
    reverses: np.ndarray  # the same for the arc the other way
    loops: np.ndarray  # (copies, nodes): each node's loops, or ABSENT

    @classmethod
    def of(cls, ends: np.ndarray, nodes: int) -> "Paired":
        """An arc's id is its column in `ends`."""
        copies, is_loop = copy_numbers(ends), ends[0] == ends[1]
        loops = np.full((copies[is_loop].max(initial=-1) + 1, nodes), ABSENT)
        loops[copies[is_loop], ends[0, is_loop]] = np.flatnonzero(is_loop)

        ids = np.flatnonzero(~is_loop)
        (sources, sinks), most = ends[:, ids].astype(np.int64), copies.max(initial=0) + 1
        entering = (sinks * nodes + sources) * most + copies[ids]
        leaving = (sources * nodes + sinks) * most + copies[ids]
        keys, slots = np.unique(np.append(entering, leaving), return_inverse=True)
        arcs, reverses = np.full((2, len(keys)), ABSENT)
        arcs[slots[: len(ids)]] = reverses[slots[len(ids) :]] = ids
        rows, columns = np.divmod(keys // most, nodes)
        indptr = np.searchsorted(rows, np.arange(nodes + 1))
        return cls(Adjacency(indptr, columns.astype(np.int32)), arcs, reverses, loops)

    @property
    def one_way(self) -> np.ndarray:
        """The arcs that have no reverse."""
        return self.arcs[self.reverses == ABSENT]

    def is_symmetric(self, values: Values) -> bool:
        """Whether each arc has a reverse with the same values."""
        if len(self.one_way):
            return False
        return all(np.array_equal(v[self.arcs], v[self.reverses]) for v in values.values())


def copy_numbers(ends: np.ndarray) -> np.ndarray:
    """For each arc, how many before it have the same two ends."""
    keys = arc_keys(ends.T)
    order = np.argsort(keys, kind="stable")
    in_order, places = keys[order], np.arange(len(keys))
    is_first = np.diff(in_order, prepend=-1) > 0
    copies = np.empty(len(keys), np.int64)
    copies[order] = places - np.maximum.accumulate(np.where(is_first, places, 0))
    return copies
