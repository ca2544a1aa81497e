"""An ordered set of nodes for kernels: O(1) to add and look up, O(size) to clear.

A set is an int32 array of shape (2, nodes + 1). Row 0 holds each node's position, or -1. Row 1
holds the members in order, and their number in its last cell. Each thread owns a few sets, and
every kernel leaves the ones that it borrows empty.
"""

import threading

import numpy as np

from graphattack_env.core.jit import inline, intp

NodeSet = np.ndarray
SETS = 6
_local = threading.local()


def workspace(nodes: int, threads: int = 1) -> np.ndarray:
    """Empty sets with room for `nodes` nodes, shape (threads or more, SETS, 2, room)."""
    sets = getattr(_local, "sets", None)
    if sets is None or sets.shape[3] <= nodes or len(sets) < threads:
        sets = _local.sets = np.zeros((threads, SETS, 2, nodes + 1), np.int32)
        sets[:, :, 0] = -1
    return sets


@inline
def size(nodes: NodeSet) -> int:
    return intp(nodes[1, -1])


@inline
def member(nodes: NodeSet, index: int) -> int:
    return intp(nodes[1, np.uintp(index)])


@inline
def position(nodes: NodeSet, node: int) -> int:
    return intp(nodes[0, np.uintp(node)])


@inline
def add(nodes: NodeSet, node: int) -> bool:
    """Add a node and say whether it is new."""
    if position(nodes, node) >= 0:
        return False
    count = size(nodes)
    nodes[0, node] = count
    nodes[1, count] = node
    nodes[1, -1] = count + 1
    return True


@inline
def clear(nodes: NodeSet) -> None:
    for i in range(size(nodes)):
        nodes[0, member(nodes, i)] = -1
    nodes[1, -1] = 0
