"""Kernels that list the nodes and arcs of a batch of queries.

Values whose reach is k make up stage k. A query works them out again at the nodes that are at most
k hops from an edit, and that the next stage needs. All others keep their rows of the clean graph.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.arcs import NEW
from graphattack_env.core.jit import helper, inline, intp, kernel
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.walks import Adjacency, clean_degree, flip_count, grow, neighbour, span

EVERY_NODE = -1  # as a target: all whose rows change
FAR = 2**30
NODES, ARCS = 0, 1


class Places(NamedTuple):
    """Where to find the rows of some nodes. Each array has a row for each stage."""

    ids: np.ndarray
    slots: np.ndarray  # past the rows of the clean graph, where a query keeps its own
    distances: np.ndarray  # from the nearest edit, or FAR


class StageLists(NamedTuple):
    nodes: Places
    sources: Places  # of the arcs that enter those nodes
    arcs: np.ndarray  # each one's place in the clean graph's `indices`, or NEW
    offsets: np.ndarray  # where each node's arcs start
    queries: np.ndarray  # each node's query
    counts: np.ndarray  # (stages, 2): of nodes and of arcs
    hops: np.ndarray  # scratch: the distance of each member of a set

    @classmethod
    def with_room(cls, stages: int, room: int, nodes: int) -> "StageLists":
        def empty() -> np.ndarray:
            return np.zeros((stages, room + 1), np.int32)

        places = [Places(empty(), empty(), empty()) for _ in range(2)]
        counts, hops = np.zeros((stages, 2), np.int64), np.zeros(nodes, np.int32)
        return cls(places[0], places[1], empty(), empty(), empty(), counts, hops)


class Search(NamedTuple):
    """The sets of one query."""

    near: NodeSet  # of its edits
    slots: NodeSet
    listed: NodeSet  # in the stage that is being filled
    first_slot: int
    query: int


@helper
def _find_near(
    graph: Adjacency,
    flips: np.ndarray,
    edited: np.ndarray,
    hops: int,
    near: NodeSet,
    out: np.ndarray,
) -> None:
    for node in edited:
        if node >= 0 and add(near, intp(node)):
            out[size(near) - 1] = 0
    ring = 0
    for distance in range(1, hops + 1):
        ring = grow(graph, flips, near, ring, len(graph.indptr))
        out[ring : size(near)] = distance


@inline
def _distance(lists: StageLists, search: Search, node: int) -> int:
    place = position(search.near, node)
    return FAR if place < 0 else intp(lists.hops[place])


@inline
def _list_node(lists: StageLists, search: Search, stage: int, node: int, distance: int) -> int:
    """Returns its slot."""
    add(search.slots, node)
    slot = search.first_slot + position(search.slots, node)
    if add(search.listed, node):
        place = lists.counts[stage, NODES]
        lists.nodes.ids[stage, place] = node
        lists.nodes.slots[stage, place] = slot
        lists.nodes.distances[stage, place] = distance
        lists.queries[stage, place] = search.query
        lists.counts[stage, NODES] += 1
    return slot


@helper
def _list_arcs(
    graph: Adjacency, flips: np.ndarray, lists: StageLists, search: Search, stage: int, first: int
) -> bool:
    """Those of a stage's nodes from `first` on, and the nodes they need of the stage before."""
    room, sources = lists.offsets.shape[1] - 1, lists.sources
    count = lists.counts[stage, ARCS]
    for place in range(first, lists.counts[stage, NODES]):
        node = intp(lists.nodes.ids[stage, place])
        most = span(graph, flips, node) + 1
        if count + most > room or (stage and lists.counts[stage - 1, NODES] + most > room):
            return False
        if lists.nodes.distances[stage, place] < stage:
            _list_node(lists, search, stage - 1, node, lists.nodes.distances[stage, place])
        for i in range(most - 1):
            source = neighbour(graph, flips, node, i)
            if source < 0:
                continue
            distance = _distance(lists, search, source)
            if distance < stage:
                sources.slots[stage, count] = _list_node(lists, search, stage - 1, source, distance)
            is_clean = i < clean_degree(graph, node)
            lists.arcs[stage, count] = graph.indptr[node] + i if is_clean else NEW
            sources.ids[stage, count] = source
            sources.distances[stage, count] = distance
            count += 1
        lists.offsets[stage, place + 1] = count
    lists.counts[stage, ARCS] = count
    return True


@helper
def _list_query(
    graph: Adjacency, flips: np.ndarray, target: int, lists: StageLists, search: Search
) -> bool:
    """Says whether there was room for it."""
    last, room = len(lists.counts) - 1, lists.offsets.shape[1] - 1
    first = lists.counts[last, NODES]
    if first + (size(search.near) if target == EVERY_NODE else 1) > room:
        return False
    if target == EVERY_NODE:
        for place in range(size(search.near)):
            _list_node(lists, search, last, member(search.near, place), intp(lists.hops[place]))
    else:
        _list_node(lists, search, last, target, _distance(lists, search, target))
    for stage in range(last, -1, -1):
        clear(search.listed)
        first_before = lists.counts[max(0, stage - 1), NODES]
        if not _list_arcs(graph, flips, lists, search, stage, first):
            return False
        first = first_before
    return search.first_slot + size(search.slots) <= len(graph.indptr) - 1 + room


@kernel
def list_stages(
    graph: Adjacency,
    targets: np.ndarray,
    batch: np.ndarray,
    edited: np.ndarray,
    lists: StageLists,
    sets: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Take as many queries as there is room for, and return their number.

    `batch` has their flips of edges, and `edited` the nodes that flips of any kind touch. `counts`
    gets the `lists.counts` of the queries taken.
    """
    last, first_slot = len(lists.counts) - 1, len(graph.indptr) - 1
    lists.counts[:] = 0
    counts[:] = 0
    for query in range(len(targets)):
        flips, target = batch[query, : flip_count(batch[query])], intp(targets[query])
        search = Search(sets[0], sets[1], sets[2], first_slot, query)
        hops = last if target == EVERY_NODE else last - 1
        _find_near(graph, flips, edited[query], hops, search.near, lists.hops)
        had_room = _list_query(graph, flips, target, lists, search)
        first_slot += size(search.slots)
        for used in range(3):
            clear(sets[used])
        if not had_room:
            return query
        for stage in range(last + 1):
            counts[stage, NODES] = lists.counts[stage, NODES]
            counts[stage, ARCS] = lists.counts[stage, ARCS]
    return len(targets)


@kernel
def list_side_by_side(
    graph: Adjacency,
    firsts: np.ndarray,
    stops: np.ndarray,
    batch: np.ndarray,
    sources: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """All arcs of some ranges of nodes, each under its flips, numbered one range after another."""
    row = count = 0
    for query in range(len(batch)):
        flips, shift = batch[query, : flip_count(batch[query])], row - firsts[query]
        for node in range(intp(firsts[query]), intp(stops[query])):
            for i in range(span(graph, flips, node)):
                source = neighbour(graph, flips, node, i)
                if source >= 0:
                    sources[count] = source + shift
                    slots[count] = graph.indptr[node] + i if i < clean_degree(graph, node) else NEW
                    count += 1
            row += 1
            offsets[row] = count
