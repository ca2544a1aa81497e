"""A task's cases as kernels see them."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.nodeset import NodeSet, add, size
from graphattack_env.core.walks import Adjacency, grow

NO_NODE = -1


class Cases(NamedTuple):
    """All arrays are int64, and have a row for each case."""

    first: np.ndarray  # the first of the nodes that the model sees for it
    stop: np.ndarray  # one past the last
    centres: np.ndarray  # (cases, k): the nodes from which its radius is measured, or NO_NODE
    protected: np.ndarray  # (cases, k, 2): pairs of nodes whose edge no move may flip

    @classmethod
    def of(
        cls,
        first: np.ndarray,
        stop: np.ndarray,
        centres: np.ndarray | None = None,
        protected: np.ndarray | None = None,
    ) -> "Cases":
        centres = np.zeros((len(first), 0)) if centres is None else centres
        protected = np.zeros((len(first), 0, 2)) if protected is None else protected
        arrays = (first, stop, centres, protected)
        return cls(*(np.array(array, np.int64, order="C") for array in arrays))


@inline
def is_protected(cases: Cases, target: int, u: int, v: int) -> bool:
    for i in range(cases.protected.shape[1]):
        a, b = cases.protected[target, i, 0], cases.protected[target, i, 1]
        if (a == u and b == v) or (a == v and b == u):
            return True
    return False


@inline
def add_row(table: np.ndarray, target: int, nodes: NodeSet) -> None:
    """Add a case's nodes in a table such as `centres`."""
    for i in range(table.shape[1]):
        if table[target, i] != NO_NODE:
            add(nodes, table[target, i])


@helper
def add_ball(
    graph: Adjacency, cases: Cases, flips: np.ndarray, nodes: NodeSet, target: int, hops: int
) -> None:
    """Fill an empty set with the nodes at most `hops` from a case's centres, nearest first."""
    add_row(cases.centres, target, nodes)
    ring = intp(0)
    for _ in range(hops):
        if ring == size(nodes):
            break
        ring = grow(graph, flips, nodes, ring, len(graph.indptr))
