"""A linear model of two layers that imitates a victim of node labels.

It is fitted to the victim's predictions on the clean graph, and to any on edited graphs that an
agent has paid for. It never sees a true label or a score.

Labels alone fix the weights poorly where there are about as many features as nodes. But a model
that learnt from few nodes has its weights mostly in the span of their features, so the fit prefers
that span.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.special import log_softmax

from graphattack_env.core.blas import one_blas_thread
from graphattack_env.core.flips import ARC, KIND, is_injection
from graphattack_env.core.graph import Graph
from graphattack_env.core.injections import ACCOUNT, as_edges
from graphattack_env.core.jit import kernel
from graphattack_env.core.walks import Adjacency, degree, flip_count, neighbour, span
from graphattack_env.observations.observer import CleanAnswers, adjacency_matrix, tamed

FIT_ROWS, FIT_CELLS = 20_000, 20_000_000  # of the clean graph
MOST_PATHS = 4_000_000  # of two hops, in one lot of examples
# These were chosen on validation nodes. Where the labels cannot tell, the first spread does best.
PENALTY, STEPS, HANDICAP = 0.1, 30, 1.02
OUTSIDE = 0.25  # how far a weight may stray outside the span, beside one inside
MOST_LEARNT = 1000  # nodes, whose span is still worth finding
LOSS_OF_A_WRONG_SPAN = 1.05  # times that with no span


class Spread(NamedTuple):
    """A message is divided by these powers of its two ends' degrees, which count a loop."""

    send: float
    receive: float


SPREADS = (Spread(0.5, 0.5), Spread(0.0, 1.0), Spread(0.0, 0.0))  # as in a GCN, a mean and a sum


class Imitation(NamedTuple):
    weights: np.ndarray  # float32 (features, classes)
    spread: Spread
    prefers_span: bool = False  # for fitting it further


class Examples(NamedTuple):
    """Nodes of edited graphs."""

    nodes: np.ndarray  # int64 (examples,)
    graphs: np.ndarray  # int64 (examples,): the row of `flips` that each is under
    flips: np.ndarray  # int32 (graphs, k, 3), padded


@kernel
def _list_paths(
    senders: Adjacency,
    examples: Examples,
    spread: Spread,
    starts: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write the paths of two hops into each example's node. One that finds no room gets none."""
    for i in range(len(examples.nodes)):
        v, padded = examples.nodes[i], examples.flips[examples.graphs[i]]
        flips, count = padded[: flip_count(padded)], starts[i]
        last = (degree(senders, flips, v) + 1.0) ** -spread.receive
        for j in range(-1, span(senders, flips, v)):
            via = v if j < 0 else neighbour(senders, flips, v, j)
            if via < 0:
                continue
            if count + span(senders, flips, via) >= len(sources):
                count = starts[i]
                break
            middle = (degree(senders, flips, via) + 1.0) ** -(spread.send + spread.receive)
            for k in range(-1, span(senders, flips, via)):
                source = via if k < 0 else neighbour(senders, flips, via, k)
                if source >= 0:
                    first = (degree(senders, flips, source) + 1.0) ** -spread.send
                    sources[count], weights[count] = source, first * middle * last
                    count += 1
        starts[i + 1] = count


class Imitator:
    """Fits imitations to one graph and its clean predictions."""

    def __init__(self, graph: Graph, x: np.ndarray, answers: CleanAnswers) -> None:
        self.matrix, self.classes = adjacency_matrix(graph), answers.winning.shape[1]
        self.sizes = np.diff(self.matrix.indptr).astype(np.float32) + 1
        self.x = tamed(x)
        self.x -= self.x.mean(axis=0)
        count = min(len(x), FIT_ROWS, max(2000, FIT_CELLS // x.shape[1]))
        self.rows = np.linspace(0, len(x) - 1, count).astype(int)
        self.labels = answers.labels[self.rows]
        self.learnt, self.flip_kind = answers.learnt, graph.flip_kind

    def smooth(self, values: np.ndarray, spread: Spread) -> np.ndarray:
        sent = self.sizes[:, None] ** -spread.send * values
        return self.sizes[:, None] ** -spread.receive * (self.matrix @ sent + sent)

    def levels(self, imitation: Imitation) -> np.ndarray:
        """Class scores after 0, 1 and 2 hops, of a size near 1. Shape (nodes, 3, classes)."""
        own = self.x @ imitation.weights
        near = self.smooth(own, imitation.spread)
        far = self.smooth(near, imitation.spread)
        return np.stack([own, near, far], axis=1) / np.float32(2 * far.std() + 1e-12)

    def paths(self, examples: Examples, spread: Spread) -> sp.csr_array:
        """The weight of each node's features in each example. A row that did not fit is empty."""
        # Each account of an injection gets an isolated node, which has its source's features.
        nodes, are_new = len(self.x), is_injection(examples.flips)
        accounts = np.unique(examples.flips[are_new, ACCOUNT])
        numbers = nodes + accounts.searchsorted(examples.flips[..., ACCOUNT])
        flips = as_edges(examples.flips, numbers, self.flip_kind)
        arcs = flips[..., KIND] == ARC  # `senders` lists them backwards
        flips[arcs, :KIND] = flips[arcs, :KIND][:, ::-1]
        indptr = np.pad(self.matrix.indptr.astype(np.int64), (0, len(accounts)), "edge")
        senders = Adjacency(indptr, self.matrix.indices.astype(np.int32))
        starts = np.zeros(len(examples.nodes) + 1, np.int64)
        sources, weights = np.empty(MOST_PATHS, np.int32), np.empty(MOST_PATHS, np.float32)
        _list_paths(senders, examples._replace(flips=flips), spread, starts, sources, weights)
        origins = np.append(np.arange(nodes), accounts % nodes).astype(np.int32)
        entries = weights[: starts[-1]].copy(), origins[sources[: starts[-1]]], starts
        return sp.csr_array(entries, (len(examples.nodes), len(self.x)))

    def fit(
        self, shown: Sequence[tuple[Examples, np.ndarray]] = (), start: Imitation | None = None
    ) -> Imitation:
        """With some examples and the victim's labels for them. A `start` fixes the spread."""
        if start is not None:
            return self._fit(shown, start)[1]
        zeros = np.zeros((self.x.shape[1], self.classes), np.float32)
        if 0 < len(self.learnt) < min(MOST_LEARNT, self.x.shape[1]):
            loss, best = self._best_fit(shown, [Imitation(zeros, one, True) for one in SPREADS])
            free_loss, _ = self._fit(shown, Imitation(zeros, best.spread))
            if loss <= LOSS_OF_A_WRONG_SPAN * free_loss:  # or the victim learnt from other nodes
                return best
        return self._best_fit(shown, [Imitation(zeros, spread) for spread in SPREADS])[1]

    def _best_fit(
        self, shown: Sequence[tuple[Examples, np.ndarray]], starts: list[Imitation]
    ) -> tuple[float, Imitation]:
        fits = [self._fit(shown, start) for start in starts]
        losses = np.array([loss for loss, _ in fits])
        losses[1:] *= HANDICAP
        return fits[losses.argmin()]

    def _fit(
        self, shown: Sequence[tuple[Examples, np.ndarray]], start: Imitation
    ) -> tuple[float, Imitation]:
        """Logistic regression with a light L2 penalty. It also gives the loss."""
        clean = self.smooth(self.smooth(self.x, start.spread), start.spread)
        shrink = _Shrinker(clean[self.learnt] if start.prefers_span else None)
        clean = shrink(clean[self.rows])
        norms = np.sqrt(np.square(clean).sum(axis=1, keepdims=True)) + np.float32(1e-12)
        unit = np.sqrt(np.square(norms).mean())
        clean *= unit / norms  # which changes no label, and lets the spreads' losses be compared
        lots = [self.paths(examples, start.spread) for examples, _ in shown]
        paths = sp.vstack([sp.csr_array((0, len(self.x)), dtype=np.float32), *lots], "csr")
        used = np.unique(paths.indices)
        paths, x = paths[:, used], shrink(self.x[used])
        labels = np.concatenate([self.labels, *(labels for _, labels in shown)])
        every = np.arange(len(labels))

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(-1, self.classes).astype(np.float32) / unit
            logs = log_softmax(np.vstack([clean @ weights, paths @ (x @ weights)]), axis=1)
            errors = np.exp(logs)
            errors[every, labels] -= 1
            slopes = errors[: len(clean)].T @ clean + (paths.T @ errors[len(clean) :]).T @ x
            loss = PENALTY * flat @ flat / 2 - logs[every, labels].sum(dtype=float)
            return loss, slopes.T.ravel() / unit + PENALTY * flat

        first = (shrink.undo(start.weights.T).T * unit).ravel().astype(float)
        with one_blas_thread():
            fit = scipy.optimize.minimize(
                objective, first, jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
            )
        weights = fit.x.reshape(-1, self.classes).astype(np.float32) / unit
        return float(fit.fun), start._replace(weights=shrink(weights.T).T)


class _Shrinker:
    """Scales down the part of each row that lies outside the span of some others, if any."""

    def __init__(self, spanning: np.ndarray | None) -> None:
        self.basis = None if spanning is None else np.linalg.qr(spanning.T)[0]

    def __call__(self, rows: np.ndarray, factor: float = OUTSIDE) -> np.ndarray:
        if self.basis is None:
            return rows
        return factor * rows + (1 - factor) * (rows @ self.basis) @ self.basis.T

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return self(rows, 1 / OUTSIDE)
