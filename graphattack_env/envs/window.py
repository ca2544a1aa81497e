"""Kernels that choose the nodes of a window and keep its picture up to date.

A *slot* is a node's place in the window. Actions, masks and edges are all in slots.
"""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp, prefetch
from graphattack_env.core.nodeset import NodeSet, add, member, position, size
from graphattack_env.core.rules import ANYWHERE, Rules
from graphattack_env.core.walks import (
    Adjacency,
    add_centres,
    centre,
    centre_count,
    clean_degree,
    clean_neighbour,
    grow,
    has_edge,
    node_range,
    part_range,
)
from graphattack_env.envs.columns import (
    BESIDE_FIRST,
    BOUND,
    EDITED,
    FIRST,
    FIXED,
    INVERSE_DEGREE,
    LOG_DEGREE,
    SECOND,
    SHARED,
    TARGET,
)

CONFIDENCE, CLOSENESS, SAME_LABEL, RIVAL_LABEL, LEAN = range(FIXED, FIXED + 5)
PREDICTED, RECENCY, END, LIKE_U, LIKE_V, LIKE_PAIR = range(FIXED + 2, FIXED + 8)
HUB = 200
EVIDENCE = 2  # where the class scores start in a row of the node table


class Frame(NamedTuple):
    """The fixed sizes of an environment."""

    nodes: int
    clean_edges: int  # the most edges of the clean graph that are shown
    edges: int  # the same, with room for new ones
    moves: int  # the longest episode
    depth: int  # hops from the target that are worth showing, or ANYWHERE


@helper
def choose_nodes(
    rules: Rules,
    frame: Frame,
    table: np.ndarray,
    target: int,
    clean: np.ndarray,
    shown: NodeSet,
    nodes: np.ndarray,
) -> int:
    """Fill `shown`, nearest first, and return how many of its members are within the radius."""
    graph = rules.graph
    low, high = node_range(graph, target)
    centred, near = centre_count(graph) > 0, 0
    if centred or high - low > frame.nodes:
        add_centres(graph, target, shown)
        hub = low
        for v in range(low, low if centred else high):
            hub = v if clean_degree(graph, v) > clean_degree(graph, hub) else hub
        if not centred:
            add(shown, hub)
        ring, hops = intp(0), 0
        while ring < size(shown):
            if centred:
                nodes[ring : size(shown), CLOSENESS] = 1 / (1 + hops)
            near = size(shown) if hops <= rules.radius else near
            # A link's history has many snapshots, whose surroundings would leave no room.
            if hops == frame.depth or (len(graph.links) and frame.depth < 0 <= rules.radius < hops):
                break
            ring, hops = grow(graph, clean, shown, ring, frame.nodes), hops + 1
    for v in range(low, high if frame.depth == ANYWHERE else low):
        if size(shown) == frame.nodes:
            break
        back = high - 1 - (v - low)  # a history is shown from its latest snapshot
        add(shown, back + intp(table[back, -1]) if len(graph.links) else v)
    return near


@helper
def fetch(graph: Adjacency, table: np.ndarray, shown: NodeSet) -> None:
    """On a large graph, each node's rows are a cache miss. Have them all under way at once."""
    for slot in range(size(shown)):
        prefetch(graph.indptr, member(shown, slot))
    for slot in range(size(shown)):
        v = member(shown, slot)
        prefetch(table, v * table.shape[1])
        prefetch(table, (v + 1) * table.shape[1] - 1)
        for entry in range(graph.indptr[v], graph.indptr[v] + min(clean_degree(graph, v), 48), 16):
            prefetch(graph.indices, entry)


@helper
def list_edges(graph: Adjacency, shown: NodeSet, limit: int, edges: np.ndarray) -> int:
    """Write the clean edges among the shown nodes, nearest first, and count them."""
    count = 0
    for slot in range(size(shown)):
        v = member(shown, slot)
        hub = clean_degree(graph, v) > HUB  # its edges are found from their other ends
        for i in range(slot if hub else clean_degree(graph, v)):
            other = i if hub else position(shown, clean_neighbour(graph, v, i))
            if other < 0:
                continue
            u = member(shown, other)
            other_hub = clean_degree(graph, u) > HUB
            if (other_hub and has_edge(graph, v, u)) if hub else (other > slot or other_hub):
                if count == limit:
                    return count
                edges[count, 0], edges[count, 1] = min(slot, other), max(slot, other)
                count += 1
    return count


@inline
def show_degree(nodes: np.ndarray, slot: int, degree: int) -> None:
    nodes[slot, LOG_DEGREE] = math.log(np.float32(1 + degree)) / 2
    nodes[slot, INVERSE_DEGREE] = 1 / (1 + degree)


@inline
def _best_other(table: np.ndarray, v: int, start: int, classes: int, label: int) -> int:
    best = 1 if label == 0 else 0
    for c in range(classes):
        if c != label and table[v, start + c] > table[v, start + best]:
            best = c
    return best


@inline
def _likeness(table: np.ndarray, u: int, hops: int, v: int) -> float:
    """Of u's features after one or two hops with v's after two."""
    total, width = 0.0, table.shape[1] // 2
    for column in range(width):
        total += table[u, (hops - 1) * width + column] * table[v, width + column]
    return min(max(total, -BOUND), BOUND)


@helper
def _show_link(
    graph: Adjacency, table: np.ndarray, target: int, shown: NodeSet, nodes: np.ndarray
) -> None:
    u, v, own = centre(graph, target, 0), centre(graph, target, 1), len(graph.indptr) - 1 + target
    future = np.searchsorted(graph.parts, part_range(graph, target, u)[1], "right")
    nodes[0, TARGET] = 1
    for i in range(centre_count(graph)):
        if centre(graph, target, i) >= 0 and position(shown, centre(graph, target, i)) >= 0:
            nodes[position(shown, centre(graph, target, i)), END] = 1 - 2 * (i % 2)
    for slot in range(size(shown)):
        w, row = member(shown, slot), nodes[slot]
        row[PREDICTED], row[CONFIDENCE] = 2 * table[own, 0] - 1, table[own, 1]
        row[RECENCY] = 1 / (future - np.searchsorted(graph.parts, w, "right"))
        row[LIKE_U], row[LIKE_V] = _likeness(table, w, 1, u), _likeness(table, w, 1, v)
        row[LIKE_PAIR] = _likeness(table, u, 2, v)


@helper
def show_fixed(
    graph: Adjacency, table: np.ndarray, target: int, shown: NodeSet, nodes: np.ndarray
) -> None:
    """Fill in the columns that no move changes."""
    if len(graph.links):
        _show_link(graph, table, target, shown, nodes)
        return
    if len(graph.parts):
        for slot in range(size(shown)):
            for column in range(table.shape[1]):
                nodes[slot, FIXED + column] = table[member(shown, slot), column]
        return
    classes, label = (table.shape[1] - EVIDENCE) // 3, intp(table[target, 0])
    rival = _best_other(table, target, EVIDENCE + 2 * classes, classes, label)
    nodes[0, TARGET] = 1
    for slot in range(size(shown)):
        v = member(shown, slot)
        nodes[slot, CONFIDENCE] = table[v, 1]
        nodes[slot, SAME_LABEL] = table[v, 0] == label
        nodes[slot, RIVAL_LABEL] = table[v, 0] == rival
        for level in range(4):
            start = EVIDENCE + classes * (level if level < 3 else 1)
            other = rival if level < 3 else _best_other(table, v, start, classes, label)
            lean = table[v, start + label] - table[v, start + other]
            nodes[slot, LEAN + level] = min(max(lean, -BOUND), BOUND)


@helper
def show_first(nodes: np.ndarray, edges: np.ndarray, first: int) -> None:
    """Mark a first pick, its neighbours, and how many neighbours each node shares with it."""
    nodes[first, FIRST] = 1
    for i in range(len(edges)):
        for end in range(2):
            if edges[i, end] == first:
                nodes[edges[i, 1 - end], BESIDE_FIRST] = 1
    for i in range(len(edges)):
        for end in range(2):
            if nodes[edges[i, end], BESIDE_FIRST] and edges[i, 1 - end] != first:
                shared = nodes[edges[i, 1 - end], SHARED]
                nodes[edges[i, 1 - end], SHARED] = (shared + 1) / 2  # 0, 1/2, 3/4, ...


@helper
def forget_picks(nodes: np.ndarray) -> None:
    for slot in range(len(nodes)):
        nodes[slot, FIRST] = nodes[slot, SECOND] = 0
        nodes[slot, BESIDE_FIRST] = nodes[slot, SHARED] = 0


@helper
def show_flip(nodes: np.ndarray, edges: np.ndarray, count: int, a: int, b: int, adds: bool) -> int:
    """Toggle the edge between two slots and return the new number of edges."""
    nodes[a, EDITED] = nodes[b, EDITED] = 1
    a, b = min(a, b), max(a, b)
    if adds:
        count = min(count, len(edges) - 1)
        edges[count, 0], edges[count, 1] = a, b
        return count + 1
    for i in range(count):
        if edges[i, 0] == a and edges[i, 1] == b:
            edges[i, 0], edges[i, 1] = edges[count - 1, 0], edges[count - 1, 1]
            edges[count - 1, :] = -1
            return count - 1
    return count
