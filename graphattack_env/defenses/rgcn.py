"""RGCN (Zhu et al. 2019): Gaussian representations, where uncertain neighbours count for less.

Training samples the output and pulls the first layer towards a standard normal. Inference gives the
mean, so that a query has one answer.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.settings import Amount, Positive
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import Design
from graphattack_env.victims.operators import EdgeOperator, GraphModel
from graphattack_env.victims.training import Step, TrainingSetup, train_on_nodes


class GaussianGCN(GraphModel):
    depth, stackable = 2, True

    def __init__(self, features: int, width: int, classes: int, gamma: float) -> None:
        super().__init__()
        self.first, self.gamma = nn.Linear(features, 2 * width, bias=False), gamma
        self.mean, self.variance = (nn.Linear(width, classes, bias=False) for _ in range(2))
        self.first_hidden = nn.Identity()

    def embed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = self.first(self.scaled(x)).chunk(2, dim=1)
        return F.elu(mean), variance.relu()

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        mean, variance = self.embed(x)
        inverse = 1 / (adjacency.degrees(mean) + 1)

        def attend(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
            attention = (-self.gamma * variance).exp()
            spread = adjacency.smooth(variance * attention**2, inverse).relu()
            return adjacency.smooth(mean * attention, inverse.sqrt()), spread

        mean, variance = attend(mean, variance)
        mean, variance = (F.dropout(h, 0.6, self.training) for h in (mean, variance))
        mean, variance = attend(self.mean(self.first_hidden(mean)), self.variance(variance).relu())
        return mean + torch.randn_like(mean) * (variance + 1e-8).sqrt() if self.training else mean


@dataclass(frozen=True)
class RGCN(Design):
    width: Positive = 32
    gamma: Amount = 1.0
    kl: Amount = 5e-4

    name = "rgcn"

    def build(self, dataset: Dataset) -> GraphModel:
        return GaussianGCN(dataset.x.shape[1], self.width, len(dataset.classes), self.gamma)

    def train(self, model: GaussianGCN, setup: TrainingSetup) -> None:
        def loss(_: GraphModel, step: Step) -> Tensor:
            mean, variance = model.embed(step.x)
            divergence = (mean**2 + variance - (variance + 1e-8).log()).mean(1).sum() / 2
            return setup.loss(model, step) + self.kl * divergence

        train_on_nodes(model, replace(setup, loss=loss))
