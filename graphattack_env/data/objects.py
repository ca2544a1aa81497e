"""Graphs from networkx and SciPy, and many graphs as one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from numbers import Number
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp
import torch

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.features import dense
from graphattack_env.core.naming import unknown
from graphattack_env.data.arrays import as_array, as_features, as_ids, as_labels
from graphattack_env.data.splits import split_from_names
from graphattack_env.data.supplied import Supplied, check_size
from graphattack_env.data.text import listed

LABEL_NAMES = ("y", "label", "class", "value")


def from_scipy(matrix: Any, x: Any = None, y: Any = None) -> Supplied:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix is square, not {matrix.shape}")
    check_size(matrix.shape[0], matrix.nnz)
    entries = sp.coo_array(matrix)
    real = entries.data != 0
    edges, weights = np.stack(entries.coords)[:, real], entries.data[real]
    return Supplied(
        matrix.shape[0], edges, as_features(x), as_labels(y), weights=weights, indexed=True
    )


def from_networkx(
    graph: nx.Graph,
    among_many: bool,
    label: str | None = None,
    features: Sequence[str] | None = None,
    split: str | None = None,
    weight: str | None = None,
    edge_features: Sequence[str] | None = None,
) -> Supplied:
    """Node attributes give the label, the features and the split; `graph.graph` a graph's label.

    Edge attributes give the weight, and the `edge_features` that make up `edge_attr`.
    """
    names = sorted({str(name) for _, values in graph.nodes(data=True) for name in values})
    for wanted in (label, split, *(features or ())):
        if wanted is not None and wanted not in names and wanted not in graph.graph:
            raise ValueError(unknown("node attribute", wanted, names))

    def column(name: str) -> list[Any]:
        return [value for _, value in graph.nodes(data=name)]

    of_nodes = (name for name in LABEL_NAMES if name in names and _are_classes(column(name)))
    of_graph = (name for name in LABEL_NAMES if name in graph.graph)
    label = label or next(chain(of_graph, of_nodes) if among_many else of_nodes, None)
    labels = None
    if label is not None:
        whole = label in graph.graph and (among_many or label not in names)
        values = [graph.graph[label]] if whole else column(label)
        labels = as_ids([v.item() if isinstance(v, torch.Tensor) else v for v in values])
    if features is None:
        drawn = (
            "y" in names and label != "y" and np.ndim(column("x")[0]) == 0
        )  # x and y are a layout
        features = [name for name in ("x", "features")[drawn:] if name in names][:1]
    x = np.hstack([_numbers(name, column(name)) for name in features]) if features else None
    split = split or ("split" if "split" in names else None)
    number = {node: i for i, node in enumerate(graph)}
    links = list(graph.edges(data=True))
    weights, attributes, unread = _edge_values([v for *_, v in links], weight, edge_features)
    unused = [name for name in names if name not in (label, split, *features)]
    return Supplied(
        len(graph),
        np.array([(number[u], number[v]) for u, v, _ in links], np.int64).reshape(-1, 2).T,
        x,
        labels,
        split_from_names(column(split)) if split else None,
        ids=as_ids(list(graph)),
        weights=weights,
        attributes=attributes,
        both_ways=not graph.is_directed(),
        says_directed=graph.is_directed(),
        indexed=label == "y",
        notes=tuple(
            f"{kind} attributes not used: {listed(left)}"
            for kind, left in (("node", unused), ("edge", unread))
            if left
        ),
    )


def _edge_values(
    edges: list[dict[Any, Any]], weight: str | None, features: Sequence[str] | None
) -> tuple[np.ndarray, dict[str, np.ndarray], list[str]]:
    """The weights, the other values, and the names of the attributes that neither has read."""
    names = sorted({str(name) for values in edges for name in values})
    for wanted in (weight, *(features or ())):
        if edges and wanted is not None and wanted not in names:
            raise ValueError(unknown("edge attribute", wanted, names))
    weight = weight or (WEIGHT if WEIGHT in names else "weight")
    features = [name for name in ["edge_attr"] if name in names] if features is None else features
    weights = (values.get(weight) for values in edges)
    columns = [_numbers(name, [v.get(name) for v in edges], "edge") for name in features if edges]
    return (
        np.array([w if isinstance(w, Number) else 1 for w in weights], float),
        {"edge_attr": np.hstack(columns)} if columns else {},
        [name for name in names if name not in (weight, *features, "id")],
    )


def _are_classes(values: list[Any]) -> bool:
    """Not measurements, and not a name for each node."""
    if any(isinstance(value, float) and value % 1 > 0 for value in values):
        return False
    return len(set(map(str, values))) < len(values)


def _numbers(name: str, values: list[Any], holder: str = "node") -> np.ndarray:
    try:
        if holder == "edge" and any(value is None for value in values):
            raise ValueError("it is missing")
        return np.array([as_array(value).ravel() for value in values], np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the attribute {name!r} must hold as many numbers on each {holder}"
        ) from error


def side_by_side(graphs: list[Supplied]) -> Supplied:
    """Many graphs as one, each with one label."""
    parts = np.cumsum([0] + [graph.num_nodes for graph in graphs])
    labels = _graph_labels(graphs)
    if len({None if graph.x is None else graph.x.shape[1:] for graph in graphs}) > 1:
        raise ValueError("the graphs differ in their number of features")
    if len({graph.forms is None for graph in graphs}) > 1:
        raise ValueError("the list mixes PyG graphs with others")
    if len({graph.both_ways for graph in graphs}) > 1:
        raise ValueError("the list mixes directed and undirected graphs")

    def joined(field: str, absent: Any) -> np.ndarray | None:
        values = [getattr(graph, field) for graph in graphs]
        if all(value is None for value in values):
            return None
        pairs = zip(graphs, values, strict=True)
        return np.concatenate([absent(graph) if v is None else v for graph, v in pairs])

    return replace(
        graphs[0],
        num_nodes=int(parts[-1]),
        edges=np.hstack([graph.edges + start for graph, start in zip(graphs, parts, strict=False)]),
        x=None if graphs[0].x is None else np.concatenate([dense(graph.x) for graph in graphs]),
        labels=labels,
        split=None,
        ids=joined("ids", lambda graph: as_ids(range(graph.num_nodes))),
        parts=parts,
        weights=joined("weights", lambda graph: np.ones(graph.edges.shape[1])),
        attributes=_joined_attributes(graphs),
        forms=next((graph for graph in graphs if graph.edges.size), graphs[0]).forms,
        extras=tuple(extras for graph in graphs for extras in graph.extras),
    )


def _graph_labels(graphs: list[Supplied]) -> np.ndarray | None:
    """One label for each graph, or one row of numbers."""
    labelled = [(graph.labels, graph.num_nodes) for graph in graphs if graph.labels is not None]
    if not labelled:
        return None
    widths = {labels.size for labels, _ in labelled}
    are_of_nodes = widths != {1} and all(len(labels) == nodes > 1 for labels, nodes in labelled)
    if len(widths) > 1 or are_of_nodes:
        raise ValueError(
            "each graph in a list needs one label, or one row of them; for node labels, "
            "pass one graph"
        )
    gap = np.full(widths.pop(), None)
    return np.array([gap if graph.labels is None else graph.labels.ravel() for graph in graphs])


def _joined_attributes(graphs: list[Supplied]) -> dict[str, np.ndarray]:
    """A graph without edges needs none."""
    with_edges = [graph.attributes for graph in graphs if graph.edges.size] or [{}]
    shared = list(with_edges[0])
    if any(values.keys() != set(shared) for values in with_edges):
        raise ValueError("the graphs differ in which attributes their edges have")
    return {key: np.concatenate([values[key] for values in with_edges]) for key in shared}
