"""From a graph as it was supplied to a `Dataset`: one clean-up for every source."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from graphattack_env.core.arcs import DESTINATION, SOURCE, Arcs
from graphattack_env.core.features import MAX_DENSE_CELLS, Features, dense, is_sparse
from graphattack_env.core.given import Given, TensorForms
from graphattack_env.core.graph import Graph
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.labels import encode_labels
from graphattack_env.data.splits import Split, checked_split, stratified_split
from graphattack_env.tasks.graph import GraphTask
from graphattack_env.tasks.node import NodeTask

MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000
MAX_COLUMNS = 10_000_000
SPARSE_FROM = 2**25  # feature values; fewer are quicker to work with as a dense array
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
    forms: TensorForms | None = None  # see `Given`
    extras: tuple[dict[str, Any], ...] = ()


def check_size(nodes: int, edges: int = 0, features: int = 0) -> None:
    for what, count, limit in (
        ("nodes", nodes, MAX_NODES),
        ("edges", edges, MAX_EDGES),
        ("feature values", nodes * features, MAX_DENSE_CELLS),
    ):
        if count > limit:
            raise ValueError(f"the graph has {count:,} {what}; the limit is {limit:,}")


def assemble(
    name: str, supplied: Supplied, seed: int, classes: int | None = None, simplify: bool = False
) -> Dataset:
    """`classes` and `simplify` are the options of `load_dataset`."""
    _check(supplied)
    u, v = supplied.edges
    graph = Graph.from_pairs(supplied.num_nodes, u, v, supplied.parts, supplied.ids)
    if supplied.forms is not None:  # the order of a file's lines means nothing to a model
        graph = _in_order_of(supplied.edges, graph)
    task = NodeTask(graph) if supplied.parts is None else GraphTask(graph)
    labels = encode_labels(supplied.labels, task.num_cases, supplied.indexed, classes)
    y, changes = labels.y, _changes(supplied, graph)
    notes = [*supplied.notes, *changes, *labels.notes]
    if labels.classes and (y < 0).any():
        notes.append(f"{(y < 0).sum():,} {task.labels}s have no label and are never scored")
    x = supplied.x
    if x is None:
        x, note = _default_features(supplied)
        notes.append(note)
    split = supplied.split
    drawn = split is None or not (len(split.train) or len(split.test))
    if split is None or drawn:
        split = stratified_split(y, task.labels, seed)
    else:
        split = checked_split(split, y, seed)
    arcs = _as_arcs(supplied, graph) if changes and not simplify else None
    given = Given(supplied.forms, supplied.extras, arcs, tuple(changes))
    return Dataset(
        name,
        task,
        _stored(x, graph),
        y,
        labels.classes,
        *split,
        keep_components=supplied.keep_components,
        notes=tuple(notes),
        given=given,
        drawn=drawn,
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
    for key, values in _edge_values(supplied).items():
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


def _stored(x: Features, graph: Graph) -> Features:
    """The features of one large graph may stay sparse."""
    if not is_sparse(x) or graph.num_parts > 1 or x.shape[0] * x.shape[1] < SPARSE_FROM:
        return dense(x)
    x = sp.csr_array(x)
    x.sum_duplicates()
    return x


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
    changes = [f"{what}: {count:,}" for what, count in counts.items() if count]
    if supplied.attributes:
        changes.append(f"edge attributes dropped: {', '.join(supplied.attributes)}")
    return changes


def _edge_values(supplied: Supplied) -> dict[str, np.ndarray]:
    weights = {} if supplied.weights is None else {"edge_weight": supplied.weights}
    return weights | supplied.attributes


def _in_order_of(edges: np.ndarray, graph: Graph) -> Graph:
    arcs = Arcs.of(edges, graph.parts)
    is_our_order = arcs.sorted_by == (SOURCE, DESTINATION)
    return graph if is_our_order else replace(graph, listed=arcs.simplified())


def _as_arcs(supplied: Supplied, graph: Graph) -> Arcs:
    """The supplied edges as a PyG model would have been given them."""
    edges = supplied.edges
    mirrored = np.flatnonzero((edges[0] != edges[1]) & supplied.both_ways)
    origins = np.append(np.arange(edges.shape[1]), mirrored)
    values = {key: rows[origins] for key, rows in _edge_values(supplied).items()}
    return Arcs.of(np.hstack([edges, edges[::-1, mirrored]]), graph.parts, values)


def _default_features(supplied: Supplied) -> tuple[np.ndarray, str]:
    # Features made from the edges would keep a memory of the clean graph and hide an attack.
    nodes = supplied.num_nodes
    if supplied.parts is not None:
        return np.ones((nodes, 1), np.float32), "no features: every node gets a 1"
    check_size(nodes, features=RANDOM_FEATURES)
    x = np.random.default_rng(0).standard_normal((nodes, RANDOM_FEATURES), np.float32)
    return x, f"no features: every node gets {RANDOM_FEATURES} fixed random numbers"
