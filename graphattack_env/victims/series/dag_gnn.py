"""DAG-GNN (Yu et al. 2019): an autoencoder whose layers are a learnt DAG.

The encoder is `Z = (I - Aᵀ)·f(X)` and the decoder `g((I - Aᵀ)⁻¹·Z)`, with MLPs f and g that all
variables share. As in the authors' code, Z is not sampled. So the two matrices cancel, and no flip
changes a reconstruction. What is attacked is the prediction from the parents, `g(Aᵀ·f(X))`.

All variables share one scale, since their relative sizes are what tells an arc's direction. We hold
f(X) at that scale, or the penalty on Z would shrink f and teach A nothing.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from graphattack_env.core.series import TRAIN, Series
from graphattack_env.core.settings import Amount, Positive
from graphattack_env.tasks.series import VariableTask
from graphattack_env.victims.series.acyclic import as_dag, learn_acyclic
from graphattack_env.victims.series.network import (
    Changes,
    Learner,
    SeriesNetwork,
    descend,
    drawn,
    fading,
)

RATE, BATCH, ROUNDS, STEPS = 0.02, 256, 14, 300  # the steps are for each round
SPARSITY = 0.02


class Residual(nn.Module):
    """An MLP on each number, which starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(1, width), nn.Linear(width, 1)
        nn.init.zeros_(self.outer.weight)
        nn.init.zeros_(self.outer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.outer(self.inner(x[..., None]).relu())[..., 0] / self.outer.in_features


class Autoencoder(SeriesNetwork):
    def __init__(self, series: Series, width: int) -> None:
        super().__init__(series)
        self.scale[:] = float(series.scale[~series.is_constant].min())
        self.f, self.g = Residual(width), Residual(width)

    def forward(self, window: Tensor, adjacency: Tensor) -> Tensor:  # type: ignore[override]
        """Each variable of a sample as its parents predict it."""
        x = (window[..., -1, :] - self.mean) / self.scale
        return self.g(self.f(x) @ adjacency) * self.scale + self.mean

    def loss(self, samples: Tensor, adjacency: Tensor) -> Tensor:
        x = (samples - self.mean) / self.scale
        encoded = self.f(x)
        z = (encoded - encoded @ adjacency) * (x.std() / encoded.std())
        return ((self.g(encoded) - x).square() + z.square()).sum(dim=1).mean() / 2

    # Fast queries

    queries_at_once, windows_at_once, search_limit = 4096, 1024, 50_000_000

    def prepared(self, windows: Tensor) -> Tensor:
        """For each variable: its code, and the sum of its parents' codes."""
        codes = self.f((windows[:, -1] - self.mean) / self.scale)
        return torch.stack([codes, codes @ self.adjacency], dim=-1)

    def answers(self, table: Tensor, rows: Tensor, sensors: Tensor, changes: Changes) -> Tensor:
        """Only an arc that ends at a variable changes its prediction."""
        sent = changes.amounts * table[rows[:, None], changes.sources, 0]
        sums = table[rows, sensors, 1] + (sent * (changes.sinks == sensors[:, None])).sum(dim=1)
        return self.g(sums) * self.scale[sensors] + self.mean[sensors]


@dataclass(frozen=True)
class DAGGNN(Learner):
    width: Positive = 64
    least_weight: Amount = 0.3  # of an arc

    name, task, acyclic = "dag-gnn", VariableTask, True

    def build(self, series: Series, horizon: int) -> Autoencoder:
        return Autoencoder(series, self.width)

    def train(self, network: Any, series: Series) -> None:
        rows, rates = series.ends(TRAIN), fading(RATE, self.steps or STEPS)

        def loss(adjacency: Tensor) -> Tensor:
            return network.loss(network.tensor(series.values[drawn(rows, BATCH)]), adjacency)

        def with_few_arcs(adjacency: Tensor) -> Tensor:
            return loss(adjacency) + SPARSITY * adjacency.abs().sum()

        others = list(network.parameters())
        if (graph := self.fixed_graph(series)) is None:
            matrix = nn.Parameter(torch.zeros_like(network.adjacency))
            graph = learn_acyclic(matrix, others, with_few_arcs, _cyclicity, rates, ROUNDS)
            graph = as_dag(graph, self.least_weight)
        graph = network.tensor(as_dag(graph, 1e-30))
        weights, is_arc = nn.Parameter(graph.clone()), graph != 0
        descend([weights, *others], lambda: loss(weights * is_arc), rates, "Training DAG-GNN")
        network.adjacency = weights.detach() * is_arc


def _cyclicity(adjacency: Tensor) -> Tensor:
    count = len(adjacency)
    steps = torch.eye(count).to(adjacency) + adjacency * adjacency / count
    return torch.matrix_power(steps, count).trace() - count
