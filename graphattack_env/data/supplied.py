"""A graph as a source supplies it, and the checks that it must pass."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from graphattack_env.core.arcs import WEIGHT, Values
from graphattack_env.core.features import MAX_DENSE_CELLS, Features, is_sparse
from graphattack_env.core.given import TensorForms
from graphattack_env.data.splits import Split

MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000
MAX_COLUMNS = 10_000_000


@dataclass(frozen=True, eq=False)
class Supplied:
    """With `parts`, it is many graphs with a label each."""

    num_nodes: int
    edges: np.ndarray  # (2, entries) of node numbers
    x: Any = None  # an array, a SciPy sparse matrix or None
    labels: np.ndarray | None = (
        None  # numbers or text, or a row of numbers; None and NaN are missing
    )
    split: Split | None = None
    ids: np.ndarray | None = None
    parts: np.ndarray | None = None
    weights: np.ndarray | None = None
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # of each entry, by PyG's key
    both_ways: bool = False  # the source is undirected: an entry without a reverse stands for both
    says_directed: bool = False  # it is of a directed class, whatever its entries
    indexed: bool = False  # whole-number labels are a model's output columns, and -1 is missing
    label_names: tuple[str, ...] = ()  # of the columns, where each case has a row of labels
    keep_components: bool = False
    notes: tuple[str, ...] = ()
    forms: TensorForms | None = None  # see `Given`
    extras: tuple[dict[str, Any], ...] = ()

    @property
    def edge_values(self) -> Values:
        weights = {} if self.weights is None else {WEIGHT: self.weights}
        return weights | self.attributes


def check_size(nodes: int, edges: int = 0, features: int = 0) -> None:
    for what, count, limit in (
        ("nodes", nodes, MAX_NODES),
        ("edges", edges, MAX_EDGES),
        ("feature values", nodes * features, MAX_DENSE_CELLS),
    ):
        if count > limit:
            raise ValueError(f"the graph has {count:,} {what}; the limit is {limit:,}")


def largest_component_of(supplied: Supplied) -> Supplied:
    """Keep the largest connected component. Its nodes keep their order and their ids."""
    if supplied.parts is not None:
        raise ValueError("largest_component applies to one graph, not to a set of graphs")
    check_supplied(supplied)
    n, edges = supplied.num_nodes, supplied.edges
    component = components_of(n, edges)
    keep = component == np.bincount(component).argmax()
    number, inside = np.cumsum(keep) - 1, keep[edges[0]]
    ids = np.arange(n).astype(object) if supplied.ids is None else supplied.ids
    split = supplied.split
    return replace(
        supplied,
        num_nodes=int(keep.sum()),
        edges=number[edges[:, inside]],
        x=None if supplied.x is None else supplied.x[keep],
        labels=None if supplied.labels is None else supplied.labels[keep],
        split=split and Split(*(number[cases[keep[cases]]] for cases in split)),
        ids=ids[keep],
        weights=None if supplied.weights is None else supplied.weights[inside],
        attributes={key: values[inside] for key, values in supplied.attributes.items()},
        extras=tuple(
            {
                key: value[keep] if value.shape[:1] == (n,) else value
                for key, value in extras.items()
            }
            for extras in supplied.extras
        ),
        notes=(*supplied.notes, f"kept the largest component: {keep.sum():,} of {n:,} nodes"),
    )


def components_of(num_nodes: int, edges: np.ndarray) -> np.ndarray:
    links = sp.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (num_nodes, num_nodes))
    return connected_components(links, directed=False)[1]


def check_supplied(supplied: Supplied) -> None:
    n, edges, x, parts = supplied.num_nodes, supplied.edges, supplied.x, supplied.parts
    if n == 0 or (parts is not None and (np.diff(parts) == 0).any()):
        raise ValueError("a graph has no nodes")
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise ValueError(f"edges must be integers of shape (2, E), not {edges.dtype} {edges.shape}")
    check_size(n, edges.shape[1])
    if edges.size and not 0 <= edges.min() <= edges.max() < n:
        stray = edges.min() if edges.min() < 0 else edges.max()
        raise ValueError(f"an edge names node {stray}, but the nodes are numbered 0 to {n - 1}")
    if parts is not None and np.not_equal(*np.searchsorted(parts, edges, "right")).any():
        raise ValueError("an edge joins nodes of two different graphs")
    for key, values in supplied.edge_values.items():
        if values.shape[:1] != edges.shape[1:]:
            raise ValueError(f"{key} has shape {values.shape}, for {edges.shape[1]:,} edges")
    if x is not None and (x.ndim != 2 or x.shape[0] != n or x.dtype.kind not in "biuf"):
        raise ValueError(f"features must be numbers of shape ({n}, F), not {x.dtype} {x.shape}")
    if x is not None and x.shape[1] > MAX_COLUMNS:
        raise ValueError(f"the graph has {x.shape[1]:,} features; the limit is {MAX_COLUMNS:,}")
    if x is not None and len(rows := _rows_with_gaps(x)):
        node = rows[0] if supplied.ids is None else supplied.ids[rows[0]]
        raise ValueError(f"node {node} has a missing or infinite feature")


def _rows_with_gaps(x: Features) -> np.ndarray:
    if not is_sparse(x):
        return np.flatnonzero(~np.isfinite(x).all(axis=1))
    entries = x.tocoo()
    return entries.row[~np.isfinite(entries.data)]
