"""How far edits move the degrees and the homophily of the nodes that they attack."""

import numpy as np

from graphattack_env.core.flips import flipped_pairs
from graphattack_env.core.graph import Graph
from graphattack_env.core.injections import NO_SOURCE, NewNodes
from graphattack_env.core.traits import Trait
from graphattack_env.envs.problem import Problem
from graphattack_env.tasks.task import Task


def footprint(
    problem: Problem, task: Task, found: dict[int, np.ndarray]
) -> tuple[float | None, float | None]:
    """The mean size of the change in degree, and the mean change in the share of like neighbours.

    The means are over the attacked nodes, or over the nodes of each attacked graph.
    """
    if not found:
        return None, None
    changes = [_Change(task.graph, task.watched_nodes(t), flips) for t, flips in found.items()]
    degree_shift = float(np.mean([change.degree_shift() for change in changes]))
    if not {Trait.NODE_LABELS, Trait.CLASSES} <= problem.threat.traits:
        return degree_shift, None
    labels = np.where(problem.dataset.y >= 0, problem.dataset.y, problem.predictions)
    return degree_shift, float(np.mean([change.homophily_shift(labels) for change in changes]))


class _Change:
    """What some flips do to the edges that leave some ascending nodes."""

    def __init__(self, graph: Graph, nodes: np.ndarray, flips: np.ndarray) -> None:
        self.graph, self.nodes = graph, nodes
        pairs, self.new = flipped_pairs(flips), NewNodes.of(flips, graph.num_nodes)
        signs = np.append(1.0 - 2 * graph.has_edges(pairs), np.ones(len(self.new.owners)))
        pairs = np.vstack([pairs, self.new.pairs(graph.num_nodes)])
        entries = np.hstack([pairs.T, pairs.T[::-1]])
        is_watched = np.isin(entries[0], nodes)
        self.changed = entries[:, is_watched]
        self.signs = np.tile(signs, 2)[is_watched]
        self.gained = self._sums(self.changed, self.signs)

    def degree_shift(self) -> float:
        return float(np.abs(self.gained).mean())

    def homophily_shift(self, labels: np.ndarray) -> float:
        """A new node is of the class of the node that it copies, and otherwise of none."""
        if len(sources := self.new.sources):
            labels = np.append(labels, np.where(sources == NO_SOURCE, -1, labels[sources]))
        clean, degrees = self.graph.rows(self.nodes), self.graph.degrees[self.nodes]
        alike = self._sums(clean, np.equal(*labels[clean]))
        more_alike = self._sums(self.changed, self.signs * np.equal(*labels[self.changed]))
        before = alike / np.maximum(degrees, 1)
        after = (alike + more_alike) / np.maximum(degrees + self.gained, 1)
        return float((after - before).mean())

    def _sums(self, entries: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(self.nodes, entries[0]), weights, len(self.nodes))
