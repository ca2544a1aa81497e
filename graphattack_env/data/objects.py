"""Graphs that are already in memory: PyG, networkx and scipy."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from numbers import Number
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from graphattack_env.core.dataset import SPLITS
from graphattack_env.core.naming import unknown
from graphattack_env.data.assemble import Supplied, check_size
from graphattack_env.data.splits import Split, split_from_names

LABEL_NAMES = ("y", "label", "class", "value")


def as_array(value: Any) -> np.ndarray:
    """A dense copy of a tensor, a sparse matrix or an array, safe from later changes to it."""
    if sp.issparse(value) or isinstance(value, torch.Tensor):
        check_size(len(value.shape) and value.shape[0], features=int(np.prod(value.shape[1:])))
        value = value.toarray() if sp.issparse(value) else value.detach().to_dense().cpu().numpy()
    return np.array(value)


def as_features(value: Any) -> np.ndarray | None:
    if value is None:
        return None
    x = as_array(value)
    return x[:, None] if x.ndim == 1 else x


def as_labels(value: Any) -> np.ndarray | None:
    """One label a case, from a vector, a column, or one-hot rows."""
    if value is None:
        return None
    y = as_array(value)
    if y.ndim != 2 or y.shape[1] == 1:
        return y.ravel()
    if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) <= 1).all()):
        raise ValueError(f"labels of shape {y.shape} are not one class a case")
    return np.where(y.any(axis=1), y.argmax(axis=1), -1)


def as_ids(values: Sequence[Any]) -> np.ndarray:
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return np.fromiter(plain, object, len(values))


def from_pyg(data: Data) -> Supplied:
    if data.edge_index is None:
        raise ValueError("the Data object has no edge_index")
    sized = next((v for v in (data.x, data.y) if getattr(v, "ndim", 0) and len(v) > 1), None)
    nodes = (
        data.num_nodes if "num_nodes" in data or data.x is not None or sized is None else len(sized)
    )
    split = None
    if any(f"{name}_mask" in data for name in SPLITS):
        split = Split(*(_cases(data.get(f"{name}_mask")) for name in SPLITS))
    return Supplied(
        int(nodes),
        as_array(data.edge_index),
        as_features(data.x),
        as_labels(data.y),
        split,
        weights=None if data.edge_weight is None else as_array(data.edge_weight),
        indexed=True,
        notes=() if data.edge_attr is None else ("edge attributes dropped",),
    )


def _cases(mask: Any) -> np.ndarray:
    if mask is None:
        return np.empty(0, np.int64)
    mask = as_array(mask)
    if mask.ndim != 1:
        raise ValueError(f"a mask of shape {mask.shape} holds several splits; keep one column")
    return np.flatnonzero(mask) if mask.dtype in (bool, np.uint8) else mask.astype(np.int64)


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
) -> Supplied:
    """Node attributes give the label, the features and the split; `graph.graph` a graph's label."""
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
    links = list(graph.edges(data="weight", default=1))
    unused = [name for name in names if name not in (label, split, *features)]
    return Supplied(
        len(graph),
        np.array([(number[u], number[v]) for u, v, _ in links], np.int64).reshape(-1, 2).T,
        x,
        labels,
        split_from_names(column(split)) if split else None,
        ids=as_ids(list(graph)),
        weights=np.array([w if isinstance(w, Number) else 1 for *_, w in links], float),
        both_ways=not graph.is_directed(),
        indexed=label == "y",
        notes=(f"node attributes not used: {', '.join(unused)}",) if unused else (),
    )


def _are_classes(values: list[Any]) -> bool:
    """Not measurements, and not a name for each node."""
    if any(isinstance(value, float) and value % 1 > 0 for value in values):
        return False
    return len(set(map(str, values))) < len(values)


def _numbers(name: str, values: list[Any]) -> np.ndarray:
    try:
        return np.array([as_array(value).ravel() for value in values], np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the attribute {name!r} must hold as many numbers on each node"
        ) from error


def side_by_side(graphs: list[Supplied]) -> Supplied:
    """Many graphs as one, each with one label."""
    parts = np.cumsum([0] + [graph.num_nodes for graph in graphs])
    if any(graph.labels is not None and len(graph.labels) != 1 for graph in graphs):
        raise ValueError("each graph in a list needs one label; for node labels, pass one graph")
    if len({None if graph.x is None else graph.x.shape[1:] for graph in graphs}) > 1:
        raise ValueError("the graphs differ in their number of features")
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
        x=joined("x", None),
        labels=joined("labels", lambda graph: np.array([None])),
        split=None,
        ids=joined("ids", lambda graph: as_ids(range(graph.num_nodes))),
        parts=parts,
        weights=joined("weights", lambda graph: np.ones(graph.edges.shape[1])),
    )
