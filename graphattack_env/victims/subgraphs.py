"""Other inputs for a model than the whole of a case: samples, batches and receptive fields."""

import numpy as np

from graphattack_env.core.arcs import EditedArcs
from graphattack_env.core.flips import flipped_pairs, no_flips, pair_keys, touched_nodes, unpad
from graphattack_env.core.graph import Graph
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.tasks.task import Task

SAMPLE_PASSES = 64
WHOLE_GRAPH_EDGES = 1_000_000
SAMPLE_NODES = 500


def is_huge(graph: Graph) -> bool:
    """Whether it is one graph so large that a local model should see only what a target needs."""
    return graph.num_parts == 1 and graph.num_edges > WHOLE_GRAPH_EDGES


def sample_passes(task: Task) -> list[np.ndarray]:
    """The cases of the one pass that answers them all, or of some of many passes."""
    passes = task.passes(np.arange(task.num_cases))
    chosen = np.unique(np.linspace(0, len(passes) - 1, SAMPLE_PASSES).astype(int))
    return [passes[i] for i in chosen]


def small_field(graph: Graph) -> Subgraph:
    """A cheap input for a model that is known to accept any part of the graph."""
    field = receptive_field(graph, int(np.argmin(graph.degrees)), 1, no_flips())
    return field._replace(edge_index=renumber(field, field.edge_index))


def few_edges(task: Task, more: bool = False) -> Subgraph:
    """All nodes, with an edge at some of them, among these the first and the last that has any."""
    graph = task.graph
    joined = np.flatnonzero(graph.degrees)
    places = np.linspace(0, len(joined) - 1, min(len(joined) // 4, SAMPLE_NODES) * (1 + more) + 2)
    nodes = joined[places.astype(int)]
    pairs = np.column_stack([nodes, graph.adjacency.indices[graph.adjacency.indptr[nodes]]])
    if graph.is_simple:
        sample = Graph.from_pairs(graph.num_nodes, *pairs.T)
        ends, values = sample.rows(np.flatnonzero(sample.degrees)), {}
        ends = ends if graph.listed is None else ends[:, graph.listed.sorting(ends)]
    else:
        wanted = np.append(pair_keys(pairs), pair_keys(pairs[:, [0, 0]]))  # and their loops
        ids = np.flatnonzero(np.isin(pair_keys(graph.arcs.ends.T), wanted))
        ends, values = graph.arcs.ends[:, ids], graph.arcs.rows(ids)
    asked = (
        None if task.pairs_of(np.zeros(1, int)) is None else np.stack([nodes, np.roll(nodes, 1)])
    )
    return Subgraph(np.arange(graph.num_nodes), ends, pairs=asked, values=values)


def arcs_at(graph: Graph, nodes: np.ndarray, flips: np.ndarray) -> Subgraph:
    """All arcs at some nodes of one graph after the flips, and all nodes that those need.

    The arcs keep their order, and their numbers in the whole graph.
    """
    inside = np.zeros(graph.num_nodes, bool)
    inside[nodes] = True
    arcs = graph.edited_arcs(graph.nodes_in(0), flips)
    arcs = arcs.taking(np.flatnonzero(inside[arcs.ends[0]] | inside[arcs.ends[1]]))
    inside[arcs.ends] = True
    return Subgraph(np.flatnonzero(inside), arcs.ends, values=graph.values_of(arcs))


def edited_rows(graph: Graph, nodes: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """Every edge that leaves one of some nodes after the flips, shape (2, entries)."""
    entries = graph.edited(graph.rows(nodes), flips)
    return entries[:, np.isin(entries[0], nodes)]


def clean_batch(graph: Graph, parts: np.ndarray) -> Subgraph:
    """Some parts side by side."""
    nodes, batch, shifts = side_by_side(graph, parts)
    starts = graph.arcs.starts
    counts = starts[parts + 1] - starts[parts]
    ids = np.repeat(starts[parts] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    ends = graph.arcs.ends.take(ids, axis=1) - np.repeat(shifts, counts)
    return Subgraph(nodes, ends, batch=batch, values=graph.arcs.rows(ids))


def edited_batch(graph: Graph, parts: np.ndarray, flips: np.ndarray) -> Subgraph:
    """The same, each under its row of flips."""
    nodes, batch, shifts = side_by_side(graph, parts)
    lists = [
        graph.edited_arcs(graph.nodes_in(part), unpad(row))
        for part, row in zip(parts, flips, strict=True)
    ]
    arcs = EditedArcs(
        np.hstack([some.ends for some in lists]), np.hstack([some.ids for some in lists])
    )
    ends = arcs.ends - np.repeat(shifts, [len(some.ids) for some in lists])
    return Subgraph(nodes, ends, batch=batch, values=graph.values_of(arcs))


def side_by_side(graph: Graph, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes, each one's place in `parts`, and by how much each part's numbers fall."""
    sizes = graph.parts[parts + 1] - graph.parts[parts]
    batch = np.repeat(np.arange(len(parts)), sizes)
    shifts = graph.parts[parts] - (np.cumsum(sizes) - sizes)
    return np.arange(len(batch)) + shifts[batch], batch, shifts


def receptive_field(graph: Graph, target: int, depth: int, flips: np.ndarray) -> Subgraph:
    """The clean edges that can matter to a node under any of some flips.

    These are all the edges of nodes up to `depth` hops away. The outermost ones give those nodes
    their true degrees. Edges keep their numbers in the whole graph.
    """
    pairs = touched_nodes(flips)
    extra = np.hstack([pairs.T, pairs.T[::-1]])
    inside = np.zeros(graph.num_nodes, bool)
    inside[target] = True
    ring = np.array([target])
    for _ in range(depth):
        reached = np.concatenate([graph.rows(ring)[1], extra[1, inside[extra[0]]]])
        ring = np.unique(reached[~inside[reached]])
        inside[ring] = True
    if not graph.is_simple:
        field = arcs_at(graph, np.flatnonzero(inside), no_flips())
        return field._replace(nodes=np.union1d(field.nodes, pairs))
    entries = graph.rows(np.flatnonzero(inside))
    inward = entries[::-1, ~inside[entries[1]]]
    inside[inward[0]] = inside[extra[0]] = True
    return Subgraph(np.flatnonzero(inside), np.hstack([entries, inward]))


def typical_field(graph: Graph, depth: int) -> float:
    """About how many arcs lie within so many hops of a node."""
    nodes = np.linspace(0, graph.num_nodes - 1, 16).astype(int).tolist()
    fields = (receptive_field(graph, node, max(0, depth - 1), no_flips()) for node in nodes)
    return float(np.mean([field.edge_index.shape[1] for field in fields]))


def lean_field(
    graph: Graph, target: int, depth: int, flips: np.ndarray
) -> tuple[Subgraph, np.ndarray]:
    """The edited graph as far as a target needs it, renumbered, and the weights of its entries.

    Near hubs, the edges of the outermost nodes can be most of the graph. Only their number matters,
    so each such node gets one incoming entry of that weight instead. On a million nodes with hubs,
    that makes the judge 19 times as fast.
    """
    inner = nodes = np.array([target])
    for _ in range(depth):
        inner, entries = nodes, edited_rows(graph, nodes, flips)
        nodes = np.union1d(inner, entries[1])
    outer, made = np.setdiff1d(nodes, inner), flipped_pairs(flips)
    gained = (1 - 2 * graph.has_edges(made)) @ (made[..., None] == outer).any(axis=1)
    edges = np.hstack([entries[::-1], np.stack([np.full_like(outer, target), outer])])
    weight = np.append(np.ones(entries.shape[1]), graph.degrees[outer] + gained)
    return Subgraph(nodes, nodes.searchsorted(edges)), weight


def renumber(subgraph: Subgraph, numbers: np.ndarray) -> np.ndarray:
    """Positions in `subgraph.nodes` of nodes numbered in the whole graph."""
    position = np.empty(subgraph.nodes[-1] + 1, np.int64)
    position[subgraph.nodes] = np.arange(len(subgraph.nodes))
    return position[numbers]
