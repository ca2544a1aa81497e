"""Evasion: the victim is trained before the edits are made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.stages.fresh_weights import trainable_copy
from graphattack_env.stages.stage import Retrain, Stage
from graphattack_env.tasks.task import Task
from graphattack_env.victims.victim import Victim


@dataclass(frozen=True)
class Evasion(Stage):
    name = "evasion"
    needs_training = False
    hides_test_nodes = judges_what_is_queried = True
    runs = 0

    def scorer(self, victim: Victim, retrain: Retrain, seed: int) -> Victim:
        return victim

    def verdicts(self, scorer: Victim, task: Task, target: int, flips: np.ndarray) -> np.ndarray:
        if not len(flips):
            return scorer.clean[np.atleast_1d(task.at_stake(target))][None]
        return task.plain_outputs(scorer, target, flips)[None]

    def copy_to_train(self, model: nn.Module, factory: Callable[[], Any] | None) -> nn.Module:
        return trainable_copy(model)

    def judged_data(self, dataset: Dataset) -> Dataset:
        if dataset.unsplit and dataset.held_out:
            raise Mismatch(
                "your model may have been trained on any link that is held out now. Pass a Data "
                "with edge_label_index, or hold links out with ga.load_links and train on "
                "ga.to_pyg of that"
            )
        return dataset

    def in_words(self) -> tuple[str, str]:
        return "", "The victim is trained before the edits are made."
