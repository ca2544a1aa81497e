"""Poisoning: a victim that trains again on the graph that it is given."""

from functools import cached_property

import numpy as np

from graphattack_env.core.graph import as_flips, unpad
from graphattack_env.core.progress import track
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.victims.batches import clean_input
from graphattack_env.victims.victim import Victim

PASSES_A_TRAINING = 1000  # roughly


class Poisoning:
    """Queries train with the victim's own seed. The judge uses `runs` seeds that no query saw."""

    search_limit = 1000

    def __init__(self, recipe: Recipe, victim: Victim, seed: int, runs: int) -> None:
        self.recipe, self.dataset, self.clean = recipe, victim.dataset, victim.clean
        self.seed, self.pass_seconds = seed, PASSES_A_TRAINING * victim.pass_seconds
        self.fresh = np.random.SeedSequence(seed).generate_state(runs).tolist()

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        rows = [self.plain(t, unpad(flips)) for t, flips in zip(targets, batch, strict=True)]
        return np.array(rows).reshape(len(targets), self.clean.shape[1])

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        return self.everywhere(flips)[target]

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        return self._retrained(flips, self.seed) if len(flips) else self.clean

    def judged(self, flips: np.ndarray) -> np.ndarray:
        """Every node's label after training with each fresh seed, shape (runs, nodes)."""
        return self._labels(flips) if len(flips) else self._unpoisoned

    @cached_property
    def _unpoisoned(self) -> np.ndarray:
        return self._labels(as_flips())

    def _labels(self, flips: np.ndarray) -> np.ndarray:
        seeds = track(self.fresh, "Retraining")
        return np.array([self._retrained(flips, seed).argmax(axis=1) for seed in seeds])

    def _retrained(self, flips: np.ndarray, seed: int) -> np.ndarray:
        data = self.dataset.edited(flips)
        _, model = self.recipe.model(data, seed, keep=not len(flips))
        return model.numpy(clean_input(data, 0))
