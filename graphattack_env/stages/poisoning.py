"""Poisoning: the victim trains again on the graph that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from torch import nn

from graphattack_env.core.flips import no_flips, unpad
from graphattack_env.core.progress import track
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.stages.fresh_weights import fresh_copy
from graphattack_env.stages.stage import Retrain, Stage
from graphattack_env.tasks.task import Task
from graphattack_env.victims.victim import Victim

PASSES_A_TRAINING = 1000  # roughly


class Retraining:
    """Queries train with the victim's own seed. The judge uses `runs` seeds that no query saw."""

    search_limit = 1000

    def __init__(self, victim: Victim, retrain: Retrain, seed: int, runs: int) -> None:
        self.dataset, self.clean = victim.dataset, victim.clean
        self.retrain, self.seed = retrain, seed
        self.pass_seconds = PASSES_A_TRAINING * victim.pass_seconds
        self.fresh_seeds = np.random.SeedSequence(seed).generate_state(runs).tolist()

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        rows = [self.plain(t, unpad(flips)) for t, flips in zip(targets, batch, strict=True)]
        return np.array(rows).reshape(len(targets), self.clean.shape[1])

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        return self.everywhere(flips)[target]

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        return self._retrained(flips, self.seed) if len(flips) else self.clean

    def with_fresh_seeds(self, flips: np.ndarray) -> np.ndarray:
        """Every node's logits after each training, shape (runs, nodes, classes)."""
        return self._with_fresh_seeds(flips) if len(flips) else self._unpoisoned

    @cached_property
    def _unpoisoned(self) -> np.ndarray:
        return self._with_fresh_seeds(no_flips())

    def _with_fresh_seeds(self, flips: np.ndarray) -> np.ndarray:
        seeds = track(self.fresh_seeds, "Retraining")
        return np.array([self._retrained(flips, seed) for seed in seeds])

    def _retrained(self, flips: np.ndarray, seed: int) -> np.ndarray:
        data = self.dataset.edited(flips)
        model = self.retrain(data, seed, keep=not len(flips))
        return model.clean_answers(data, np.arange(self.dataset.task.num_cases))


@dataclass(frozen=True)
class Poisoning(Stage):
    runs: int = 5

    name = "poisoning"
    traits = frozenset({Trait.RETRAINING})
    needs: ClassVar[Needs] = {
        Trait.NODE_LABELS: "evasion, since training never sees an edited test graph",
        Trait.CLASSES: "evasion",
    }
    needs_training = True
    hides_test_nodes = judges_what_is_queried = False

    def scorer(self, victim: Victim, retrain: Retrain, seed: int) -> Retraining:
        return Retraining(victim, retrain, seed, self.runs)

    def verdicts(
        self, scorer: Retraining, task: Task, target: int, flips: np.ndarray
    ) -> np.ndarray:
        return scorer.with_fresh_seeds(flips)[:, np.atleast_1d(task.at_stake(target))]

    def copy_to_train(self, model: nn.Module, factory: Callable[[], Any] | None) -> nn.Module:
        return fresh_copy(model, factory)

    def judged_data(self, dataset: Dataset) -> Dataset:
        """The model is trained here from the start, so a drawn split holds for it."""
        return dataset.with_split()

    def in_words(self) -> tuple[str, str]:
        seeds = "a fresh seed" if self.runs == 1 else f"{self.runs} fresh seeds"
        return "poisoning", f"The victim is trained again on the edited graph, with {seeds}."

    def unit(self, cases: str) -> str:
        return f"predictions over {self.runs} seeds"
