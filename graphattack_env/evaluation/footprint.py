"""How far edits move the degrees and the homophily of the nodes that they attack."""

import numpy as np

from graphattack_env.envs.problem import Problem


def footprint(
    problem: Problem, targets: np.ndarray, found: dict[int, np.ndarray]
) -> tuple[float | None, float | None]:
    """The mean size of the change in degree, and the mean change in the share of like neighbours.

    The means are over the attacked nodes, or over the nodes of each attacked graph.
    """
    dataset, graph, shifts = problem.dataset, problem.dataset.graph, []
    if not found:
        return None, None
    labels = np.where(dataset.y >= 0, dataset.y, problem.victim.clean.argmax(axis=1))
    for target, flips in found.items():
        flips = graph.structural(flips)
        nodes = np.sort(targets) if problem.threat.whole else graph.centres(target)
        nodes = nodes if len(nodes) else np.array(graph.nodes_of(target))
        clean, changed = graph.rows(nodes), np.hstack([flips.T, flips.T[::-1]])
        changed = changed[:, np.isin(changed[0], nodes)]
        parts = ((clean, 1.0), (changed, 1.0 - 2 * graph.has_edges(changed.T)))
        degree, more = (_sums(nodes, edges, weight) for edges, weight in parts)
        drift = np.nan
        if graph.task == "node":
            like, gained = (_sums(nodes, e, w * np.equal(*labels[e])) for e, w in parts)
            before = like / np.maximum(degree, 1)
            drift = ((like + gained) / np.maximum(degree + more, 1) - before).mean()
        shifts.append((np.abs(more).mean(), drift))
    degree_shift, homophily_shift = np.mean(shifts, axis=0).tolist()
    return degree_shift, homophily_shift if graph.task == "node" else None


def _sums(nodes: np.ndarray, edges: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    weights = np.broadcast_to(weight, edges.shape[1])
    return np.bincount(np.searchsorted(nodes, edges[0]), weights, len(nodes))
