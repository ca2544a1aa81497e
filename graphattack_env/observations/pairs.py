"""For static links: what a flip at either end would do to an imitation of the victim.

The imitation is a linear GCN of two layers with a dot product, fitted to the clean predictions.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.special import expit

from graphattack_env.core.blas import one_blas_thread
from graphattack_env.core.jit import helper, intp
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import Adjacency, clean_degree, has_edge
from graphattack_env.observations.columns import BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.observer import (
    CleanAnswers,
    Observer,
    Reach,
    WindowPlan,
    Windows,
    adjacency_matrix,
    tamed,
)

CONFIDENCE, CLOSENESS, PREDICTED, END, LEAD, WITH_U, WITH_V, BEST = range(FIXED, FIXED + 8)
COMPONENTS, RANK, STEPS, PENALTY = 256, 24, 40, 0.5  # of the imitation; chosen on validation pairs
FIT_PAIRS = 50_000
RETRIEVED, POOL = 12, 4096  # partners for each end, and the nodes among which they are sought
UNIT = 4.0  # logits


class PairTables(NamedTuple):
    senders: Adjacency  # row v has the nodes that send to v
    directed: bool
    pairs: np.ndarray  # (cases, 2)
    predicted: np.ndarray  # float32 (cases,): 1 for a link and -1 for none
    confidence: np.ndarray  # float32 (cases,)
    levels: np.ndarray  # float32 (nodes, 3, rank): the imitation's rows after 0, 1 and 2 hops
    bias: float


@helper
def _score_after(tables: PairTables, end: int, other: int, node: int) -> float:
    """The imitation's logit once `node` has started or stopped sending to `end`.

    It leaves out what the new degrees do two hops away.
    """
    graph = tables.senders
    removes = has_edge(graph, end, node)
    change = -1 if removes else 1
    mutual = 0 if tables.directed else 1
    # Each node's factor in a GCN, before the flip and after it.
    of_end, of_node = (
        (clean_degree(graph, end) + 1) ** -0.5,
        (clean_degree(graph, node) + 1) ** -0.5,
    )
    end_after = (clean_degree(graph, end) + 1 + change) ** -0.5
    node_after = (clean_degree(graph, node) + 1 + mutual * change) ** -0.5
    to_other = (clean_degree(graph, other) + 1) ** -0.5 if has_edge(graph, other, node) else 0.0
    sent, returned = (-of_node, -of_end) if removes else (node_after, end_after)

    a, w, score = tables.levels[end], tables.levels[node], tables.bias
    for i in range(a.shape[1]):
        end_hidden = end_after * (
            a[1, i] / of_end + (end_after - of_end) * a[0, i] + sent * w[0, i]
        )
        node_hidden = node_after * (
            w[1, i] / of_node + (node_after - of_node) * w[0, i] + mutual * returned * a[0, i]
        )
        arriving = sent * (w[1, i] if removes else node_hidden)
        end_row = end_after * (
            a[2, i] / of_end - of_end * a[1, i] + end_after * end_hidden + arriving
        )
        moved = to_other * (node_after * node_hidden - of_node * w[1, i])
        score += end_row * (tables.levels[other, 2, i] + moved)
    return score


@helper
def _clipped(logit: float) -> float:
    return min(max(logit / UNIT, -BOUND), BOUND)


@helper
def _fill_pairs(
    _: int, first: int, stop: int, tables: PairTables, windows: Windows, episodes: np.ndarray
) -> None:
    for e in episodes[first:stop]:
        target, rows = windows.targets[e], windows.nodes[e]
        u, v = intp(tables.pairs[target, 0]), intp(tables.pairs[target, 1])
        side, clean = tables.predicted[target], tables.bias
        for i in range(tables.levels.shape[2]):
            clean += tables.levels[u, 2, i] * tables.levels[v, 2, i]
        best_with_u = best_with_v = -BOUND
        for slot in range(windows.sizes[e, 0]):
            node, row = intp(windows.members[e, slot]), rows[slot]
            row[CONFIDENCE], row[CLOSENESS] = tables.confidence[target], windows.closeness[e, slot]
            row[PREDICTED], row[LEAD] = side, _clipped(side * clean)
            if node != u and node != v:
                row[WITH_U] = _clipped(side * (clean - _score_after(tables, u, v, node)))
                row[WITH_V] = _clipped(side * (clean - _score_after(tables, v, u, node)))
                row[BEST] = max(row[WITH_U], row[WITH_V])
                best_with_u, best_with_v = (
                    max(best_with_u, row[WITH_U]),
                    max(best_with_v, row[WITH_V]),
                )
        rows[0, TARGET], rows[0, END], rows[0, BEST] = 1, 1, best_with_u
        if u != v:
            rows[1, END], rows[1, BEST] = -1, best_with_v


class PairObserver(Observer):
    columns = (
        *COMMON,
        *("confidence", "closeness", "predicted", "end"),
        *("lead", "with_u", "with_v", "best"),
    )
    kernel = parallel(_fill_pairs)

    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> PairTables:
        matrix, pairs = adjacency_matrix(self.graph), self.cases.centres
        scale = (np.diff(matrix.indptr)[:, None] + 1).astype(np.float32) ** -0.5

        def smooth(values: np.ndarray) -> np.ndarray:
            return scale * (matrix @ (scale * values) + scale * values)

        x = tamed(x)
        x = x - x.mean(axis=0)
        x = x @ _main_directions(smooth(smooth(x)))
        inputs = smooth(smooth(x))
        unit = np.sqrt(np.square(inputs).sum(axis=1).mean()) + np.float32(1e-12)
        some = np.linspace(0, len(pairs) - 1, min(len(pairs), FIT_PAIRS)).astype(int)
        weights, bias = _fit_products(inputs / unit, pairs[some], answers.labels[some] > 0)
        own = x @ (weights / unit)
        return PairTables(
            senders=Adjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)),
            directed=self.graph.directed,
            pairs=pairs,
            predicted=np.where(answers.labels > 0, 1, -1).astype(np.float32),
            confidence=answers.confidence.astype(np.float32),
            levels=np.stack([own, smooth(own), smooth(smooth(own))], axis=1, dtype=np.float32),
            bias=bias,
        )

    def plan(self, reach: Reach) -> WindowPlan:
        if reach.depth is not None:
            return super().plan(reach)
        retrieved, rows = _best_partners(self.tables)
        return WindowPlan(
            anchors=self.cases.centres,
            rings=1 if reach.radius is None else reach.radius + 1,
            fill_order=np.zeros(0, np.int32),
            fill_starts=self.cases.first,
            retrieved=retrieved,
            retrieved_rows=rows,
            reserved=min(2 * retrieved.shape[1], reach.slots // 2),
        )


def _main_directions(rows: np.ndarray) -> np.ndarray:
    """About the first principal components of some rows, as columns."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 20_000)).astype(int)]
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], COMPONENTS), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    projected = rows @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]


def _fit_products(
    inputs: np.ndarray, pairs: np.ndarray, linked: np.ndarray
) -> tuple[np.ndarray, float]:
    """W and b for logistic regression on `(W·u)·(W·v) + b`, from the first components."""
    nodes, places = np.unique(pairs, return_inverse=True)
    inputs, (u, v) = inputs[nodes], places.reshape(-1, 2).T
    start = 2 * np.eye(inputs.shape[1], min(RANK, inputs.shape[1]))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        rows = inputs @ flat[:-1].reshape(start.shape).astype(np.float32)
        logits = np.einsum("ij,ij->i", rows[u], rows[v]) + flat[-1]
        errors = (expit(logits) - linked).astype(np.float32)
        spread = sp.coo_array((errors, (u, v)), (len(rows), len(rows)))
        slopes = (inputs.T @ (spread @ rows + spread.T @ rows)).ravel() + 2 * PENALTY * flat[:-1]
        loss = np.logaddexp(0, np.where(linked, -logits, logits)).sum()
        return loss + PENALTY * flat[:-1] @ flat[:-1], np.append(slopes, errors.sum())

    with one_blas_thread():
        fit = scipy.optimize.minimize(
            objective, np.append(start, 0), jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
        )
    return fit.x[:-1].reshape(start.shape).astype(np.float32), float(fit.x[-1])


def _best_partners(tables: PairTables) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the new neighbours that would most move an end's links, and each case's two rows."""
    degrees = np.diff(tables.senders.indptr)[:, None].astype(np.float32)
    hidden = tables.levels[:, 1] * np.sqrt((degrees + 1) / (degrees + 2))
    messages = hidden / np.sqrt(degrees + 2)
    pool = np.argsort(-np.square(messages).sum(axis=1), kind="stable")[:POOL]
    ends, places = np.unique(tables.pairs, return_inverse=True)
    count = min(RETRIEVED, len(pool))
    best = np.empty((2, len(ends), count), np.int32)  # to raise a score, and to lower it
    for start in range(0, len(ends), 1024):
        scores = tables.levels[ends[start : start + 1024], 2] @ messages[pool].T
        for side, sign in enumerate((-1, 1)):
            best[side, start : start + 1024] = pool[
                np.argpartition(sign * scores, count - 1)[:, :count]
            ]
    sides = (tables.predicted > 0).astype(int)[:, None]
    return best.reshape(-1, count), (sides * len(ends) + places.reshape(-1, 2)).astype(np.int32)
