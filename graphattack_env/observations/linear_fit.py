"""A stand-in for a model of a series, which shows where a window is unusual."""

import numpy as np

MOST_PARENTS = 16
LEAST_NOISE = 0.1  # standard deviations


class LinearFit:
    """Each sensor from its heaviest parents and its own last value, by ridge regression.

    Values are standardised, with the steps on the second axis from the end.
    """

    def __init__(self, z: np.ndarray, weights: np.ndarray, has_past: bool) -> None:
        count = len(weights)
        self.of_parents, self.of_past = np.zeros_like(weights), np.zeros(count, np.float32)
        for v in range(count):
            parents = np.argsort(-np.abs(weights[:, v]), kind="stable")[:MOST_PARENTS]
            parents = parents[(weights[parents, v] != 0) & (parents != v)]
            inputs = np.column_stack([z[1:, parents], z[:-1, v] * has_past])
            gram = inputs.T @ inputs + np.eye(inputs.shape[1])
            factors = np.linalg.solve(gram, inputs.T @ z[1:, v])
            self.of_parents[parents, v], self.of_past[v] = factors[:-1], factors[-1]
        self.noise = np.ones(count, np.float32)
        self.noise = self.residuals(z[None])[0].std(axis=0) + LEAST_NOISE

    def residuals(self, z: np.ndarray) -> np.ndarray:
        """In units of their training size."""
        before = np.concatenate([z[:, :1], z[:, :-1]], axis=1)
        return (z - z @ self.of_parents - before * self.of_past) / self.noise
