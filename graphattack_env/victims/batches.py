"""The inputs on which a whole model is run for some cases."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.features import Features
from graphattack_env.core.graph import Graph, as_flips, unpad
from graphattack_env.core.order import EdgeOrder

SAMPLE_GRAPHS = 64


class Piece(NamedTuple):
    """Part of a data set's graph, renumbered from 0."""

    nodes: np.ndarray  # ascending numbers in the whole graph; graphs of a batch may repeat
    edge_index: np.ndarray
    batch: np.ndarray | None = None
    x: Features | None = None  # the nodes' features, if they are not the data set's

    @property
    def rows(self) -> int:
        """How many predictions a model makes for it."""
        return len(self.nodes) if self.batch is None else int(self.batch[-1]) + 1


def edited_input(dataset: Dataset, case: int, flips: np.ndarray) -> Piece:
    """The whole graph of a case after some flips."""
    graph, span = dataset.graph, dataset.graph.nodes_of(case)
    nodes = np.arange(span.start, span.stop)
    batch = np.zeros(len(nodes), np.int64) if graph.task == "graph" else None
    x = dataset.edited_x(flips, nodes) if len(graph.featural(flips)) else None
    return Piece(nodes, dataset.edge_index(case, flips), batch, x)


def clean_input(dataset: Dataset, case: int) -> Piece:
    return edited_input(dataset, case, as_flips())


def sample_graphs(dataset: Dataset) -> list[int]:
    """The one graph, or some of many."""
    last = len(dataset.graph.spans) - 1
    return np.unique(np.linspace(0, last, SAMPLE_GRAPHS).astype(int)).tolist()


def sample_inputs(dataset: Dataset) -> list[Piece]:
    return [clean_input(dataset, case) for case in sample_graphs(dataset)]


def small_input(dataset: Dataset) -> Piece:
    """A cheap input for a model that is known to accept any part of the graph."""
    if dataset.graph.task == "graph":
        return clean_input(dataset, 0)
    field = receptive_field(dataset.graph, int(np.argmin(dataset.graph.degrees)), 1, as_flips())
    return Piece(field.nodes, renumber(field, field.edge_index))


def graph_batch(
    graph: Graph, order: EdgeOrder, targets: np.ndarray, flips: np.ndarray | None = None
) -> Piece:
    """The edited graphs of some cases, side by side."""
    starts = graph.adjacency.parts[targets]
    sizes = graph.adjacency.parts[targets + 1] - starts
    batch = np.repeat(np.arange(len(targets)), sizes)
    offsets = np.cumsum(sizes) - sizes
    nodes = np.arange(len(batch)) + (starts - offsets)[batch]
    if flips is None:
        shift = np.repeat((starts - offsets)[batch], graph.degrees[nodes])
        return Piece(nodes, order.clean(graph, nodes) - shift, batch)
    edges = [
        order.edited(graph, graph.nodes_of(target), unpad(row)) + offset
        for target, row, offset in zip(targets, flips, offsets, strict=True)
    ]
    return Piece(nodes, np.hstack(edges), batch)


def receptive_field(graph: Graph, target: int, depth: int, pairs: np.ndarray) -> Piece:
    """The clean edges that can matter to a target under any flips among `pairs`.

    These are all the edges of nodes up to `depth` hops away. The outermost ones give those nodes
    their true degrees. Edges keep their numbers in the whole graph.
    """
    pairs = np.where(pairs < graph.num_nodes, pairs, pairs[:, :1])  # a feature needs its node
    extra = np.hstack([pairs.T, pairs.T[::-1]])
    inside = np.zeros(graph.num_nodes, bool)
    inside[target] = True
    ring = np.array([target])
    for _ in range(depth):
        reached = np.concatenate([graph.rows(ring)[1], extra[1, inside[extra[0]]]])
        ring = np.unique(reached[~inside[reached]])
        inside[ring] = True
    entries = graph.rows(np.flatnonzero(inside))
    inward = entries[::-1, ~inside[entries[1]]]
    inside[inward[0]] = inside[extra[0]] = True
    return Piece(np.flatnonzero(inside), np.hstack([entries, inward]))


def lean_field(
    graph: Graph, target: int, depth: int, flips: np.ndarray
) -> tuple[Piece, np.ndarray]:
    """The edited graph as far as a target needs it, renumbered, and the weights of its entries.

    Near hubs, the edges of the outermost nodes can be most of the graph. Only their number matters,
    so each such node gets one incoming entry of that weight instead.
    """
    inner = nodes = np.array([target])
    for _ in range(depth):
        inner, entries = nodes, graph.edited(graph.rows(nodes), flips)
        entries = entries[:, np.isin(entries[0], inner)]
        nodes = np.union1d(inner, entries[1])
    outer, made = np.setdiff1d(nodes, inner), graph.structural(flips)
    gained = (1 - 2 * graph.has_edges(made)) @ (made[..., None] == outer).any(axis=1)
    edges = np.hstack([entries[::-1], np.stack([np.full_like(outer, target), outer])])
    weight = np.append(np.ones(entries.shape[1]), graph.degrees[outer] + gained)
    return Piece(nodes, nodes.searchsorted(edges)), weight


def renumber(piece: Piece, numbers: np.ndarray | int) -> np.ndarray:
    """Positions in `piece.nodes` of nodes numbered in the whole graph."""
    position = np.empty(piece.nodes[-1] + 1, np.int64)
    position[piece.nodes] = np.arange(len(piece.nodes))
    return position[numbers]
