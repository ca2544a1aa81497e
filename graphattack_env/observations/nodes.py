"""For node labels: how far each node's features speak for the target's class or for its rival."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import softmax

from graphattack_env.core.graph import Graph
from graphattack_env.core.jit import helper, inline, intp, prefetch
from graphattack_env.core.threads import parallel
from graphattack_env.observations.columns import BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.observer import (
    CleanAnswers,
    Observer,
    Windows,
    adjacency_matrix,
    tamed,
)

CONFIDENCE, CLOSENESS, SAME_LABEL, RIVAL_LABEL, LEAN = range(FIXED, FIXED + 5)
HOPS = 3  # the evidence is smoothed over 0, 1 and 2 hops
LEAD = LEAN + HOPS
FIT_ROWS, FIT_CELLS = 20_000, 20_000_000
PREDICTION = np.dtype([("label", "i2"), ("rival", "i2"), ("confidence", "f4")])


class NodeTables(NamedTuple):
    predictions: np.ndarray  # PREDICTION (nodes,)
    evidence: np.ndarray  # float32 (nodes, HOPS, classes)


@inline
def _clipped(value: float) -> float:
    return min(max(value, -BOUND), BOUND)


@inline
def _best_other(scores: np.ndarray, label: int) -> float:
    best = np.float32(-np.inf)
    for other in range(len(scores)):
        if other != label:
            best = max(best, scores[other])
    return float(best)


@helper
def _fill_nodes(
    _: int, first: int, stop: int, tables: NodeTables, windows: Windows, episodes: np.ndarray
) -> None:
    predictions, evidence = tables
    row_size = evidence.shape[1] * evidence.shape[2]
    for e in episodes[first:stop]:
        target, members = predictions[windows.targets[e]], windows.members[e]
        label, rival, count = intp(target.label), intp(target.rival), windows.sizes[e, 0]
        for slot in range(count):  # on a large graph, each row is a cache miss
            prefetch(predictions, intp(members[slot]))
            prefetch(evidence, members[slot] * row_size)
        windows.nodes[e, 0, TARGET] = 1
        for slot in range(count):
            v, row = members[slot], windows.nodes[e, slot]
            row[CONFIDENCE] = predictions[v].confidence
            row[CLOSENESS] = windows.closeness[e, slot]
            row[SAME_LABEL] = predictions[v].label == label
            row[RIVAL_LABEL] = predictions[v].label == rival
            for hops in range(HOPS):
                row[LEAN + hops] = _clipped(evidence[v, hops, label] - evidence[v, hops, rival])
            row[LEAD] = _clipped(evidence[v, 1, label] - _best_other(evidence[v, 1], label))


class NodeObserver(Observer):
    columns = (
        *COMMON,
        *("confidence", "closeness", "same_label", "rival_label"),
        *("lean_0", "lean_1", "lean_2", "lead_1"),
    )
    kernel = parallel(_fill_nodes)

    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> NodeTables:
        levels = _evidence(self.graph, tamed(x), answers.labels, answers.winning.shape[1])
        evidence = np.stack(levels, axis=1, dtype=np.float32)
        predictions = np.zeros(len(x), PREDICTION)
        predictions["label"], predictions["confidence"] = answers.labels, answers.confidence
        # The rival is the wanted class that the target's surroundings favour most.
        predictions["rival"] = np.where(answers.winning, evidence[:, -1], -np.inf).argmax(axis=1)
        return NodeTables(predictions, evidence)


def _evidence(graph: Graph, x: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """Class scores `X·W`, `Â·X·W` and `Â²·X·W`, where the last imitates the clean predictions."""
    matrix = adjacency_matrix(graph)
    scale = (np.diff(matrix.indptr)[:, None] + 1).astype(np.float32) ** -0.5

    def smooth(values: np.ndarray) -> np.ndarray:
        values = scale * values
        return scale * (matrix @ values + values)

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
