"""From a graph as it was supplied to a `Dataset`: one clean-up for every source."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import Graph
from graphattack_env.data.splits import Split, checked_split, stratified_split

MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000
MAX_FEATURE_CELLS = 2_000_000_000
MAX_CLASSES = 1000
RANDOM_FEATURES = 128


@dataclass(frozen=True, eq=False)
class Supplied:
    """A graph before any clean-up. With `parts`, it is many graphs with a label each."""

    num_nodes: int
    edges: np.ndarray  # (2, entries) of node numbers
    x: Any = None  # an array, a SciPy sparse matrix or None
    labels: np.ndarray | None = None  # numbers or text; None and NaN are missing
    split: Split | None = None
    ids: np.ndarray | None = None
    parts: np.ndarray | None = None
    weights: np.ndarray | None = None
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # of each entry, by PyG's key
    both_ways: bool = False  # the source is undirected: each entry stands for both directions
    indexed: bool = False  # whole-number labels are a model's output columns, and -1 is missing
    keep_components: bool = False
    notes: tuple[str, ...] = ()


def check_size(nodes: int, edges: int = 0, features: int = 0) -> None:
    for what, count, limit in (
        ("nodes", nodes, MAX_NODES),
        ("edges", edges, MAX_EDGES),
        ("feature values", nodes * features, MAX_FEATURE_CELLS),
    ):
        if count > limit:
            raise ValueError(f"the graph has {count:,} {what}; the limit is {limit:,}")


def assemble(name: str, supplied: Supplied, seed: int) -> Dataset:
    if sp.issparse(supplied.x):
        check_size(supplied.num_nodes, features=supplied.x.shape[1])
        supplied = replace(supplied, x=supplied.x.toarray())
    _check(supplied)
    u, v = supplied.edges
    graph = Graph.from_pairs(supplied.num_nodes, u, v, supplied.parts, supplied.ids)
    y, classes = _encode_labels(supplied, graph.num_cases)
    changes = _changes(supplied, graph)
    notes = [*supplied.notes, *changes]
    if classes and (y < 0).any():
        notes.append(f"{(y < 0).sum():,} {graph.task}s have no label and are never scored")
    x = supplied.x
    if x is None:
        x, note = _default_features(graph)
        notes.append(note)
    split = (
        checked_split(supplied.split, y, seed)
        if supplied.split
        else stratified_split(y, graph.task, seed)
    )
    edges, weights = _as_entries(supplied) if changes else (None, None)
    return Dataset(
        name, graph, x, y, classes, *split, supplied.keep_components, tuple(notes), edges, weights
    )


def largest_component(supplied: Supplied) -> Supplied:
    """Keep the largest connected component. Its nodes keep their order and their ids."""
    if supplied.parts is not None:
        raise ValueError("largest_component applies to one graph, not to a set of graphs")
    _check(supplied)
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
        notes=(*supplied.notes, f"kept the largest component: {keep.sum():,} of {n:,} nodes"),
    )


def components_of(num_nodes: int, edges: np.ndarray) -> np.ndarray:
    links = sp.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (num_nodes, num_nodes))
    return connected_components(links, directed=False)[1]


def _check(supplied: Supplied) -> None:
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
    if x is not None and (x.ndim != 2 or len(x) != n or x.dtype.kind not in "biuf"):
        raise ValueError(f"features must be numbers of shape ({n}, F), not {x.dtype} {x.shape}")
    if x is not None and not np.isfinite(x).all():
        row = np.flatnonzero(~np.isfinite(x).all(axis=1))[0]
        node = row if supplied.ids is None else supplied.ids[row]
        raise ValueError(f"node {node} has a missing or infinite feature")


def _changes(supplied: Supplied, graph: Graph) -> list[str]:
    """What making the graph simple, undirected and unweighted did to it."""
    u, v = supplied.edges
    loops = int((u == v).sum())
    distinct = graph.num_edges
    if not supplied.both_ways:
        keys = np.sort((u.astype(np.int64) * graph.num_nodes + v)[u != v])
        distinct = int(np.count_nonzero(np.diff(keys, prepend=-1)))
    weighted = 0 if supplied.weights is None else int((supplied.weights != 1).sum())
    counts = {
        "self-loops dropped": loops,
        "repeated edges merged": len(u) - loops - distinct,
        "one-way edges made undirected": 0
        if supplied.both_ways
        else 2 * graph.num_edges - distinct,
        "edge weights dropped": weighted,
    }
    return [f"{what}: {count:,}" for what, count in counts.items() if count]


def _as_entries(supplied: Supplied) -> tuple[np.ndarray, np.ndarray | None]:
    """The supplied edges as a PyG model would have been given them."""
    edges, weights = supplied.edges.astype(np.int64), supplied.weights
    mirror = (edges[0] != edges[1]) & supplied.both_ways
    if weights is not None:
        weights = np.concatenate([weights, weights[mirror]])
    return np.hstack([edges, edges[::-1, mirror]]), weights


def _encode_labels(supplied: Supplied, cases: int) -> tuple[np.ndarray, tuple[object, ...]]:
    labels = supplied.labels
    if labels is None:
        return np.full(cases, -1), ()
    if labels.shape != (cases,):
        raise ValueError(f"expected {cases:,} labels, one a case, not shape {labels.shape}")
    codes, found = pd.factorize(pd.Series(labels).infer_objects(), sort=True)
    classes = found.tolist()
    if found.dtype.kind == "f":
        if any(value % 1 for value in classes):
            raise ValueError("labels must be classes, but some are fractions")
        classes = [int(value) for value in classes]
    if supplied.indexed and found.dtype.kind in "iuf" and classes not in ([], [-1, 1]):
        codes = np.where(codes < 0, -1, np.maximum(np.array(classes)[codes], -1))
        classes = range(classes[-1] + 1)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"the labels name {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    return codes.astype(np.int64), tuple(classes)


def _default_features(graph: Graph) -> tuple[np.ndarray, str]:
    # Features made from the edges would keep a memory of the clean graph and hide an attack.
    if graph.task == "graph":
        return np.ones((graph.num_nodes, 1), np.float32), "no features: every node gets a 1"
    check_size(graph.num_nodes, features=RANDOM_FEATURES)
    x = np.random.default_rng(0).standard_normal((graph.num_nodes, RANDOM_FEATURES), np.float32)
    return x, f"no features: every node gets {RANDOM_FEATURES} fixed random numbers"
