"""Kernels that look around a graph: the clean CSR arrays under an overlay of flips.

Here `flips` are of edges or of arcs; see `core.flips`. Flips of arcs go with an adjacency that
lists the arcs leaving each node, so a node's neighbours are then those that it points to.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.flips import ARC, KIND
from graphattack_env.core.jit import helper, inline, intp, kernel
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size


class Adjacency(NamedTuple):
    indptr: np.ndarray  # int64 (nodes + 1,)
    indices: np.ndarray  # int32 (2 * edges,), ascending within a row


@inline
def clean_degree(graph: Adjacency, v: int) -> int:
    return graph.indptr[v + 1] - graph.indptr[v]


@inline
def clean_neighbour(graph: Adjacency, v: int, i: int) -> int:
    return intp(graph.indices[np.uintp(graph.indptr[v] + i)])


@inline
def has_edge(graph: Adjacency, u: int, v: int) -> bool:
    """Whether the clean graph joins u and v."""
    low, end = graph.indptr[u], graph.indptr[u + 1]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if graph.indices[np.uintp(middle)] < v:
            low = middle + 1
        else:
            high = middle
    return low < end and graph.indices[low] == v


@kernel
def find_edges(graph: Adjacency, pairs: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(pairs)):
        found[i] = has_edge(graph, pairs[i, 0], pairs[i, 1])


@inline
def flip_count(padded: np.ndarray) -> int:
    count = 0
    while count < len(padded) and padded[count, 0] >= 0:
        count += 1
    return count


@inline
def pair(flips: np.ndarray, i: int) -> tuple[int, int]:
    return intp(flips[i, 0]), intp(flips[i, 1])


@inline
def other_end(flips: np.ndarray, i: int, v: int) -> int:
    """The partner of v in flip i, or -1 if that flip is elsewhere."""
    a, b = pair(flips, i)
    if a == v:
        return b
    return a if b == v and flips[i, KIND] != ARC else -1


@inline
def is_flipped(flips: np.ndarray, u: int, v: int) -> bool:
    for i in range(len(flips)):  # noqa: SIM110 (Numba has no generator expressions)
        if other_end(flips, i, u) == v:
            return True
    return False


@inline
def linked(graph: Adjacency, flips: np.ndarray, u: int, v: int) -> bool:
    """Whether the edited graph joins u and v."""
    return has_edge(graph, u, v) != is_flipped(flips, u, v)


@helper
def degree(graph: Adjacency, flips: np.ndarray, v: int) -> int:
    count = clean_degree(graph, v)
    for i in range(len(flips)):
        u = other_end(flips, i, v)
        if u >= 0:
            count += -1 if has_edge(graph, v, u) else 1
    return count


@inline
def span(graph: Adjacency, flips: np.ndarray, v: int) -> int:
    """How far to count with `neighbour` to meet all of v's neighbours in the edited graph."""
    return clean_degree(graph, v) + len(flips)


@inline
def neighbour(graph: Adjacency, flips: np.ndarray, v: int, i: int) -> int:
    """Entry i of v's row in the edited graph, or -1 for a gap."""
    clean = clean_degree(graph, v)
    if i < clean:
        u = clean_neighbour(graph, v, i)
        return -1 if is_flipped(flips, v, u) else u
    u = other_end(flips, i - clean, v)
    return -1 if u < 0 or has_edge(graph, v, u) else u


@helper
def grow(graph: Adjacency, flips: np.ndarray, nodes: NodeSet, start: int, limit: int) -> int:
    """Add the neighbours of the members from `start` on, up to `limit` members in all.

    Returns where the new ring starts, so that repeated calls make a breadth-first search.
    """
    stop = size(nodes)
    for index in range(start, stop):
        v = member(nodes, index)
        for i in range(span(graph, flips, v)):
            if size(nodes) >= limit:
                return stop
            u = neighbour(graph, flips, v, i)
            if u >= 0:
                add(nodes, u)
    return stop


@helper
def leads_to(graph: Adjacency, flips: np.ndarray, u: int, v: int, spare: NodeSet) -> bool:
    """Whether the edited graph has a path of arcs from u to v."""
    add(spare, u)
    ring = intp(0)
    while ring < size(spare) and position(spare, v) < 0:
        ring = grow(graph, flips, spare, ring, len(graph.indptr))
    found = position(spare, v) >= 0
    clear(spare)
    return found


@helper
def share_neighbour(graph: Adjacency, flips: np.ndarray, u: int, v: int) -> bool:
    if clean_degree(graph, u) > clean_degree(graph, v):
        u, v = v, u
    for i in range(span(graph, flips, u)):
        w = neighbour(graph, flips, u, i)
        if w >= 0 and linked(graph, flips, v, w):
            return True
    return False


@helper
def has_two_steps(graph: Adjacency, flips: np.ndarray, u: int, v: int) -> bool:
    """Whether two edges or arcs lead from u to v."""
    for i in range(span(graph, flips, u)):
        w = neighbour(graph, flips, u, i)
        if w >= 0 and linked(graph, flips, w, v):
            return True
    return False


@helper
def within(graph: Adjacency, flips: np.ndarray, u: int, v: int, hops: int, spare: NodeSet) -> bool:
    """Whether u and v are at most `hops` apart."""
    if u == v or hops == 0:
        return u == v
    if linked(graph, flips, u, v):
        return True
    if hops <= 2:
        return hops == 2 and share_neighbour(graph, flips, u, v)
    add(spare, u)
    ring = 0
    for _ in range(hops):
        if ring == size(spare) or position(spare, v) >= 0:
            break
        ring = grow(graph, flips, spare, ring, len(graph.indptr))
    found = position(spare, v) >= 0
    clear(spare)
    return found
