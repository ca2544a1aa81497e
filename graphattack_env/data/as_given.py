"""The graph of a source with all its arcs, and the simpler one that some victims take."""

from collections import Counter
from dataclasses import replace

import numpy as np

from graphattack_env.core.arcs import WEIGHT, Arcs, Values
from graphattack_env.core.flips import arc_keys
from graphattack_env.core.graph import Graph
from graphattack_env.core.new_edge import NewEdge
from graphattack_env.core.pairing import Paired
from graphattack_env.data.supplied import Supplied


def graph_as_given(supplied: Supplied) -> Graph:
    edges, values = supplied.edges, supplied.edge_values
    is_pyg = supplied.forms is not None
    graph = Graph.from_pairs(supplied.num_nodes, edges[0], edges[1], supplied.parts, supplied.ids)
    if not is_pyg and WEIGHT in values and (values[WEIGHT] == 1).all():
        del values[WEIGHT]
    lists_each_edge_once = edges.shape[1] == graph.num_edges and (edges[0] != edges[1]).all()
    if supplied.both_ways and lists_each_edge_once and not values:
        return graph

    origins = np.arange(edges.shape[1])
    if supplied.both_ways:
        one_way = Paired.of(edges, graph.num_nodes).one_way
        edges, origins = np.hstack([edges, edges[::-1, one_way]]), np.append(origins, one_way)
    if not is_pyg:  # the order of a file's lines means nothing to a model
        order = np.argsort(arc_keys(edges.T), kind="stable")
        edges, origins = edges[:, order], origins[order]
        values = {key: _as_float32(rows) for key, rows in values.items()}
    arcs = Arcs.of(edges, graph.parts, {key: rows[origins] for key, rows in values.items()})
    return replace(graph.listing(arcs), new_edge=NewEdge(unit_weight(arcs.values)))


def unit_weight(values: Values) -> Values:
    """A new edge weighs 1, unless the user says otherwise."""
    weights = values.get(WEIGHT)
    return {} if weights is None else {WEIGHT: np.ones(weights.shape[1:], weights.dtype)}


def oddities(graph: Graph) -> Counter[str]:
    """How the arcs differ from those of a simple, undirected graph."""
    if graph.listed is None or graph.listed.is_plain:
        return Counter()
    sources, sinks = ends = graph.listed.ends
    proper = ends[:, sources != sinks]
    distinct = len(np.unique(arc_keys(proper.T)))
    counts = {
        "self-loops": len(sources) - proper.shape[1],
        "repeated arcs": proper.shape[1] - distinct,
        "one-way arcs": 2 * graph.num_edges - distinct,
    }
    return +Counter(counts)


def simplification_notes(graph: Graph) -> list[str]:
    """What `Graph.simplified` does to it."""
    fates = {"self-loops": "dropped", "repeated arcs": "merged", "one-way arcs": "made undirected"}
    counts = oddities(graph)
    if graph.directed:
        del counts["one-way arcs"]
    return [f"{what} {fates[what]}: {count:,}" for what, count in counts.items()]


def _as_float32(rows: np.ndarray) -> np.ndarray:
    """As torch's layers expect numbers that come with no type of their own."""
    return rows.astype(np.float32)
