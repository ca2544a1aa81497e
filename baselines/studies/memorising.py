"""PGD training as it was published: it also trains on a plain model's labels for the test nodes.

That is no defense to use. It memorises the clean predictions.
"""

from dataclasses import dataclass, replace

import torch

from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import Design
from graphattack_env.defenses.pgd_training import PGDTraining, self_training_labels
from graphattack_env.victims.builtin.architectures import Architecture
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import Step, TrainingSetup, train_on_nodes


@dataclass(frozen=True)
class Memorising(Design):
    """A design of model sees the whole graph, where a training method would not."""

    name = "memorising"

    def build(self, dataset: Dataset) -> GraphModel:
        return Architecture("gcn").network(dataset.x.shape[1], len(dataset.classes))

    def train(self, model: GraphModel, setup: TrainingSetup) -> None:
        train_on_nodes(model, replace(setup, loss=PGDTraining().loss(setup)))


@dataclass(frozen=True)
class WithoutAttack(Memorising):
    name = "memorising-without-attack"

    def train(self, model: GraphModel, setup: TrainingSetup) -> None:
        labels = self_training_labels(model, setup)

        def on_all_nodes(model: GraphModel, step: Step) -> torch.Tensor:
            return setup.loss(model, step._replace(rows=torch.arange(len(labels)), labels=labels))

        train_on_nodes(model, replace(setup, loss=on_all_nodes))
