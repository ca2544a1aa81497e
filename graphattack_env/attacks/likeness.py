"""Keeping a new node's features like those of its partners, by their cosines."""

import numpy as np

from graphattack_env.core.features import Features, dense
from graphattack_env.data.dataset import Dataset
from graphattack_env.moves.new_features import CopiedFeatures

SAMPLED_EDGES = 10_000
PULLS = 2.0 ** np.arange(-4, 4.5, 0.5)  # towards the partners' features, beside slopes of at most 1


class AnyLikeness:
    """It asks for none."""

    def joins(self, features: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """Whether each row of features may have an edge to each of some old nodes."""
        return np.ones((len(features), len(partners)), bool)

    def steepest(
        self, allowed: CopiedFeatures, slopes: np.ndarray, partners: list[np.ndarray]
    ) -> np.ndarray:
        """Features for some new nodes, each with its row of slopes and its partners."""
        return allowed.steepest(slopes)


class Likeness(AnyLikeness):
    """The ends of a new edge are at least as alike as those of the graph's median edge."""

    def __init__(self, data: Dataset) -> None:
        self.x, pairs = data.x.astype(np.float32, copy=False), data.graph.pairs()
        self.norms = _norms(self.x)
        u, v = pairs[:: 1 + len(pairs) // SAMPLED_EDGES].T
        cosines = (self.x[u] * self.x[v]).sum(axis=1) / (self.norms[u] * self.norms[v])
        self.least = float(np.median(cosines)) if len(cosines) else 0.0

    def joins(self, features: np.ndarray, partners: np.ndarray) -> np.ndarray:
        features = features.astype(np.float32)
        products = (self.x[partners] @ features.T).T
        return products / np.outer(_norms(features), self.norms[partners]) >= self.least - 1e-6

    def steepest(
        self, allowed: CopiedFeatures, slopes: np.ndarray, partners: list[np.ndarray]
    ) -> np.ndarray:
        """With the weakest pull towards its partners that lets each node keep half of them."""
        rows = []
        for own, ends in zip(slopes, partners, strict=True):
            typical = (dense(self.x[ends]) / self.norms[ends, None]).mean(axis=0)
            options = allowed.steepest(
                own + np.outer(PULLS, typical / (np.abs(typical).max() + 1e-30))
            )
            kept = self.joins(options, ends).mean(axis=1)
            rows.append(options[np.minimum(kept, 0.5).argmax()])
        return np.array(rows)


def _norms(x: Features) -> np.ndarray:
    return np.sqrt((x * x).sum(axis=1)) + 1e-12
