"""Kernels that choose the nodes of a window and keep its picture up to date.

A *slot* is a node's place in the window. Actions, masks and edges are all in slots.
"""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.core.cases import add_row
from graphattack_env.core.jit import helper, inline, intp, prefetch
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.walks import Adjacency, clean_degree, clean_neighbour, grow, has_edge
from graphattack_env.moves.rules import ANYWHERE, Rules
from graphattack_env.observations.columns import (
    BESIDE_FIRST,
    EDITED,
    FIRST,
    INVERSE_DEGREE,
    LOG_DEGREE,
    SECOND,
    SHARED,
)
from graphattack_env.observations.observer import WindowPlan
from graphattack_env.threats.budgets import edge_counts
from graphattack_env.threats.threat import Threat

HUB = 200  # neighbours
LARGEST_BALL = 10_000  # nodes around a target, among which its partners are sought
MOST_SLOTS = 2**15 - 1  # which are numbered in 16 bits
EDGES_PER_NODE = 4
EDGES_OF_A_WHOLE_GRAPH = 2048  # that are shown if all its nodes are


class WindowLimits(NamedTuple):
    """The fixed sizes of an environment."""

    nodes: int
    clean_edges: int  # the most edges of the clean graph that are shown
    edges: int  # the same, with room for new ones
    moves: int  # the longest episode
    depth: int  # hops from the target that are worth showing, or ANYWHERE
    new_nodes: int  # how many of the slots are kept for those

    @property
    def old_nodes(self) -> int:
        return self.nodes - self.new_nodes


def window_limits(threat: Threat, window: int) -> WindowLimits:
    rules, cases = threat.rules, threat.task.cases
    largest = int((cases.stop - cases.first).max())
    nodes = int(min(window, largest))
    if nodes < (centres := cases.centres.shape[1]):
        raise ValueError(f"window must hold the link's ends in each snapshot: at least {centres}")
    pairs = nodes * (nodes - 1) // (1 if rules.directed else 2)
    room = max(EDGES_PER_NODE * nodes, EDGES_OF_A_WHOLE_GRAPH if nodes == largest else 0)
    clean_edges = min(int(edge_counts(threat.task).max()), pairs, room)
    moves = min(int(rules.budgets.max()), threat.move.most_moves(rules, nodes))
    beyond = threat.move.reach(rules, moves, nodes)
    depth = ANYWHERE if ANYWHERE in (rules.radius, beyond) else max(2, rules.radius + beyond)
    new_nodes = min(threat.move.new_nodes, moves, MOST_SLOTS - nodes)
    edges = max(1, clean_edges + (moves if new_nodes else min(moves, nodes)))
    return WindowLimits(nodes + new_nodes, clean_edges, edges, moves, depth, new_nodes)


@helper
def choose_nodes(
    rules: Rules,
    plan: WindowPlan,
    target: int,
    no_flips: np.ndarray,
    shown: NodeSet,
    spare: NodeSet,
    closeness: np.ndarray,
) -> int:
    """Fill `shown`, nearest first, and return how many of its members are within the radius."""
    slots, near = len(closeness), 0
    add_row(plan.anchors, target, shown)
    ring, hops = intp(0), 0
    while ring < size(shown):
        closeness[ring : size(shown)] = 1 / (1 + hops)
        if hops <= rules.radius:
            near = size(shown)
        if hops == plan.rings:
            break
        ring = grow(rules.graph, no_flips, shown, ring, slots - plan.reserved)
        hops += 1
    if plan.within_rings:
        if size(shown) >= slots - plan.reserved:
            _retrieve_from_rings(rules, plan, target, no_flips, shown, spare, closeness)
        return near
    for i in range(plan.retrieved_rows.shape[1]):
        for v in plan.retrieved[plan.retrieved_rows[target, i]]:
            if size(shown) < slots and add(shown, intp(v)):
                closeness[size(shown) - 1] = 0
    if len(plan.fill_order):
        start = plan.fill_starts[target]
        count = rules.cases.stop[target] - rules.cases.first[target]
        for v in plan.fill_order[start : start + count]:
            if size(shown) == slots:
                break
            if add(shown, intp(v)):
                closeness[size(shown) - 1] = 0
    return near


@helper
def _retrieve_from_rings(
    rules: Rules,
    plan: WindowPlan,
    target: int,
    no_flips: np.ndarray,
    shown: NodeSet,
    ball: NodeSet,
    closeness: np.ndarray,
) -> None:
    """Fill the reserved slots with the first nodes of each row that the rings would have held."""
    add_row(plan.anchors, target, ball)
    ring, rows = intp(0), plan.retrieved_rows.shape[1]
    for _ in range(plan.rings):
        ring = grow(rules.graph, no_flips, ball, ring, LARGEST_BALL)
    slots, nearest = len(closeness), size(shown)
    for i in range(rows):
        stop = min(slots, size(shown) + plan.reserved // rows)
        for v in plan.retrieved[plan.retrieved_rows[target, i]]:
            if size(shown) >= stop:
                break
            if position(ball, intp(v)) >= 0:
                add(shown, intp(v))
    for i in range(size(ball)):
        if size(shown) >= slots:
            break
        add(shown, member(ball, i))
    closeness[nearest : size(shown)] = 1 / (1 + plan.rings)
    clear(ball)


@helper
def fetch(graph: Adjacency, shown: NodeSet) -> None:
    """On a large graph, each node's row is a cache miss. Have them all under way at once."""
    for slot in range(size(shown)):
        prefetch(graph.indptr, member(shown, slot))
    for slot in range(size(shown)):
        v = member(shown, slot)
        for entry in range(graph.indptr[v], graph.indptr[v] + min(clean_degree(graph, v), 48), 16):
            prefetch(graph.indices, entry)


@inline
def _append_edge(edges: np.ndarray, count: int, a: int, b: int) -> int:
    edges[count, 0], edges[count, 1] = min(a, b), max(a, b)
    return count + 1


@helper
def list_edges(graph: Adjacency, shown: NodeSet, limit: int, edges: np.ndarray) -> int:
    """Write the clean edges among the shown nodes, nearest first, and count them.

    A hub's row is never read: its edges are found from their other ends.
    """
    count = 0
    for slot in range(size(shown)):
        v = member(shown, slot)
        if clean_degree(graph, v) > HUB:
            for other in range(slot):
                u = member(shown, other)
                if count < limit and clean_degree(graph, u) > HUB and has_edge(graph, v, u):
                    count = _append_edge(edges, count, slot, other)
            continue
        for i in range(clean_degree(graph, v)):
            u = clean_neighbour(graph, v, i)
            other = position(shown, u)
            if other > slot or (other >= 0 and clean_degree(graph, u) > HUB):
                if count == limit:
                    return count
                count = _append_edge(edges, count, slot, other)
    return count


@helper
def list_arcs(leaving: Adjacency, shown: NodeSet, limit: int, edges: np.ndarray) -> int:
    """The same for a directed graph, where each row is a source and its destination."""
    count = 0
    for slot in range(size(shown)):
        v = member(shown, slot)
        for i in range(clean_degree(leaving, v)):
            other = position(shown, clean_neighbour(leaving, v, i))
            if other >= 0 and count < limit:
                edges[count, 0], edges[count, 1] = slot, other
                count += 1
    return count


@inline
def show_degree(nodes: np.ndarray, slot: int, degree: int) -> None:
    nodes[slot, LOG_DEGREE] = math.log(np.float32(1 + degree)) / 2
    nodes[slot, INVERSE_DEGREE] = 1 / (1 + degree)


@helper
def show_first(nodes: np.ndarray, edges: np.ndarray, first: int, directed: bool) -> None:
    """Mark a first pick, those that it has an edge to, and how many of them each node is beside."""
    nodes[first, FIRST] = 1
    for i in range(len(edges)):
        for end in range(1 if directed else 2):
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
    """Toggle the row (a, b) of `edges`, and return the new number of rows."""
    nodes[a, EDITED] = nodes[b, EDITED] = 1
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
