"""The columns of an observation, and the table of each node's fixed values behind them.

The table uses the features, the clean graph and what the oracle says of the clean graph. It never
uses a true label. No column's meaning depends on the number of features or of classes.
"""

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from graphattack_env.core.features import Features, is_sparse
from graphattack_env.core.graph import Graph
from graphattack_env.core.oracle import Oracle

COMMON = (
    "target",
    "first",
    "second",
    "edited",
    "log_degree",
    "inverse_degree",
    "beside_first",
    "shared",
)
TARGET, FIRST, SECOND, EDITED, LOG_DEGREE, INVERSE_DEGREE, BESIDE_FIRST, SHARED, FIXED = range(9)
COLUMNS = {
    "node": (
        *COMMON,
        *("confidence", "closeness", "same_label", "rival_label"),
        *("lean_0", "lean_1", "lean_2", "lead_1"),
    ),
    "graph": (
        *COMMON,
        *("confidence", "label_cos", "label_sin", "log_size", "component_share"),
        *("feature_0", "feature_1", "feature_2"),
    ),
    "link": (
        *COMMON,
        *("confidence", "closeness", "predicted", "recency", "end"),
        *("like_u", "like_v", "like_pair"),
    ),
}
WIDTH = 16
BOUND = 10.0  # every value lies in [-BOUND, BOUND]
FIT_ROWS, FIT_CELLS = 20_000, 20_000_000


def node_table(x: Features, oracle: Oracle, classes: int) -> np.ndarray:
    """The fixed columns for graph labels; the label, confidence and evidence for node labels."""
    graph, labels = oracle.threat.graph, oracle.clean_labels
    confidence = np.zeros(len(labels))
    if oracle.feedback == "scores":
        top = np.sort(softmax(oracle.clean_scores(), axis=1), axis=1)
        confidence = top[:, -1] - top[:, -2]
    x = (_hashed(x) if is_sparse(x) else x).astype(np.float32, copy=False)
    if graph.task == "link":
        return _link_table(graph, x, np.column_stack([labels, confidence]))
    x = x / np.maximum(1, np.maximum(x.max(axis=0), -x.min(axis=0)) / 10)  # tame raw counts
    if graph.task == "node":
        blocks = [labels, confidence, *_evidence(graph, x, labels, classes)]
        return np.column_stack([block.astype(np.float32) for block in blocks])

    sizes = np.diff(graph.adjacency.parts)
    angle = 2 * np.pi * labels / classes
    of_graphs = np.column_stack([confidence, np.cos(angle), np.sin(angle), np.log(sizes) / 4])
    component = connected_components(_links(graph), directed=False)[1]
    share = np.bincount(component)[component] / np.repeat(sizes, sizes)
    sketch = x @ np.random.default_rng(0).standard_normal((x.shape[1], 3), np.float32)
    sketch = (sketch - sketch.mean(axis=0, dtype=float)) / (sketch.std(axis=0, dtype=float) + 1e-3)
    table = np.column_stack([np.repeat(of_graphs, sizes, axis=0), share, sketch])
    return table.clip(-BOUND, BOUND).astype(np.float32)


def _hashed(x: Features) -> np.ndarray:
    """Sparse features summed, with random signs, into as many dense columns as are affordable."""
    rng, (nodes, columns) = np.random.default_rng(0), x.shape
    width = int(np.clip(FIT_CELLS // nodes, WIDTH, 1024))
    signs = rng.choice(np.array([-1, 1], np.float32), columns)
    places = (np.arange(columns), rng.integers(width, size=columns))
    return (x @ sp.csr_array((signs, places), (columns, width))).toarray()


def _link_table(graph: Graph, x: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Each node's features after one and two hops in its own snapshot, then a row for each case.

    The last column leads from a place in `_showing_order` to its node.
    """
    if x.shape[1] > WIDTH:
        x = x @ np.random.default_rng(0).standard_normal((x.shape[1], WIDTH), np.float32)
    parts = graph.adjacency.parts

    def mean(values: np.ndarray) -> np.ndarray:
        sizes = np.diff(parts)
        return (np.add.reduceat(values, parts[:-1], dtype=float) / sizes[:, None]).repeat(sizes, 0)

    x = x - mean(x)
    scale = (graph.degrees[:, None] + 1.0) ** -0.5
    levels = []
    for _ in range(2):
        x = scale * (_links(graph) @ (scale * x) + scale * x)
        levels.append(x / np.sqrt(mean(np.square(x).sum(axis=1, keepdims=True)) + 1e-9))
    x = np.column_stack([*levels, _showing_order(graph) - np.arange(len(x))])
    return np.vstack([x, np.pad(cases, ((0, 0), (0, x.shape[1] - 2)))], dtype=np.float32)


def _showing_order(graph: Graph) -> np.ndarray:
    """Each snapshot's nodes, with the first to be shown last.

    A new neighbour weighs most if it has few edges, and brings most news if it has many. So a
    window takes three of the lowest degree for each one of the highest.
    """
    nodes, parts = np.arange(graph.num_nodes), graph.adjacency.parts
    part = np.repeat(np.arange(len(parts) - 1), np.diff(parts))
    turn = np.minimum(nodes - parts[part], 3 * (parts[part + 1] - nodes) - 0.5)
    return np.lexsort((graph.degrees, part))[np.lexsort((-turn, part))]


def _links(graph: Graph) -> sp.csr_array:
    indptr, indices, *_ = graph.adjacency
    pointers = indptr.astype(np.int32)  # or scipy would copy the indices into 64 bits
    return sp.csr_array(
        (np.ones(len(indices), np.float32), indices, pointers), (graph.num_nodes,) * 2
    )


def _evidence(graph: Graph, x: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """Class scores `X·W`, `Â·X·W` and `Â²·X·W`, where the last imitates the clean predictions."""
    links, scale = (
        _links(graph),
        (graph.degrees[:, None] + np.float32(1)).astype(np.float32) ** -0.5,
    )

    def smooth(values: np.ndarray) -> np.ndarray:
        values = scale * values
        return scale * (links @ values + values)

    count = min(len(x), FIT_ROWS, max(2000, FIT_CELLS // x.shape[1]))
    rows = np.linspace(0, len(x) - 1, count).astype(int)
    x = x - x.mean(axis=0)
    inputs = smooth(smooth(x))[rows]
    unit = np.sqrt(np.square(inputs).sum(axis=1).mean()) + np.float32(1e-12)
    own = x @ (_fit_softmax(inputs / unit, labels[rows], classes) / unit)
    near = smooth(own)
    levels = [own, near, smooth(near)]
    spread = 2 * levels[-1].std() + 1e-12
    return [level / spread for level in levels]


def _fit_softmax(inputs: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Logistic regression with a light L2 penalty."""
    wanted, penalty = np.eye(classes, dtype=np.float32)[labels], 0.02

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, classes).astype(np.float32)
        chances = softmax(inputs @ weights, axis=1)
        loss = -np.log((chances * wanted).sum(axis=1) + 1e-12).sum() + penalty * flat @ flat / 2
        return loss, ((chances - wanted).T @ inputs).T.ravel() + penalty * flat

    start = np.zeros(inputs.shape[1] * classes)
    fit = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}
    )
    return fit.x.reshape(-1, classes).astype(np.float32)
