"""GANF (Dai and Chen 2022): an anomaly score from a density that factors along a learnt DAG.

One LSTM reads each sensor into states h. A sensor's context at step t is
`W3·ReLU(W1·Σ A[u, v]·h_t[u] + W2·h_{t-1}[v])`, and a conditional flow gives its value's density.
For one value, a masked autoregressive flow is a shift and a scale. The score is the mean of -log p.

A parent's state holds its present value, so in a cycle a value would explain itself.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.series import TRAIN, Series
from graphattack_env.core.settings import Amount, Positive
from graphattack_env.tasks.series import AlarmTask
from graphattack_env.victims.series.acyclic import as_dag, learn_acyclic
from graphattack_env.victims.series.network import (
    Changes,
    Learner,
    SeriesNetwork,
    descend,
    drawn,
    fading,
)

RATE, BATCH, ROUNDS = 0.005, 16, 10
EPOCHS, MOST_WORK = 12, 2_000_000  # the work is updates times sensors times steps of a window
SPARSITY, LEAST_WEIGHT = 1e-2, 0.05


class Density(SeriesNetwork):
    def __init__(self, series: Series, width: int, floor: float) -> None:
        super().__init__(series)
        self.floor, self.lstm = floor, nn.LSTM(1, width, batch_first=True)
        self.of_parents, self.of_past = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.flow = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
        )

    def forward(self, window: Tensor, adjacency: Tensor) -> Tensor:  # type: ignore[override]
        """A score for each window."""
        z, h = self._states(window)
        return self._surprise(z, self._before_relu(h, adjacency)).mean(dim=-1)

    def _states(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """The values, shape (..., sensors, steps), and a state for each."""
        z = self.standardised(window).transpose(-1, -2)
        return z, self.lstm(z.reshape(-1, z.shape[-1], 1))[0].reshape(*z.shape, -1)

    def _before_relu(self, h: Tensor, adjacency: Tensor) -> Tensor:
        parents = (adjacency.T @ h.flatten(-2)).view_as(h)
        return self.of_parents(parents) + self.of_past(F.pad(h, (0, 0, 1, -1)))

    def _surprise(self, z: Tensor, before_relu: Tensor) -> Tensor:
        """The mean of -log p over the steps."""
        shift, spread = self.flow(before_relu).unbind(dim=-1)
        scale = self.floor + F.softplus(spread)
        return (((z - shift) / scale).square() / 2 + scale.log()).mean(dim=-1) + HALF_LOG_TAU

    # Fast queries

    queries_at_once, windows_at_once, search_limit = 2048, 64, 20_000_000

    def prepared(self, windows: Tensor) -> Tensor:
        """For each sensor and step: its message, its sum, its value and its clean surprise."""
        z, h = self._states(windows)
        sums = self._before_relu(h, self.adjacency)
        surprises = self._surprise(z, sums)[..., None].expand_as(z)
        messages = h @ self.of_parents.weight.T
        return torch.cat([messages, sums, z[..., None], surprises[..., None]], dim=-1)

    def answers(self, table: Tensor, rows: Tensor, sensors: Tensor, changes: Changes) -> Tensor:
        """Only the sensor at which a flipped arc ends has another density."""
        width, (sources, sinks, amounts) = self.lstm.hidden_size, changes
        own, sent = table[rows[:, None], sinks], table[rows[:, None], sources, :, :width]
        share_a_sink = sinks[:, :, None] == sinks[:, None]
        more = torch.einsum("qij,qjtw->qitw", share_a_sink * amounts[:, None], sent)
        rises = self._surprise(own[..., -2], own[..., width:-2] + more) - own[..., 0, -1]
        total = table[rows, :, 0, -1].sum(dim=1) + (rises / share_a_sink.sum(dim=2)).sum(dim=1)
        return total / len(self.adjacency)


HALF_LOG_TAU = math.log(math.tau) / 2


@dataclass(frozen=True)
class GANF(Learner):
    width: Positive = 32
    floor: Amount = (
        0.1  # under a density's scale, or a sensor that never moves would rule the score
    )

    name, task, acyclic = "ganf", AlarmTask, True

    def build(self, series: Series, horizon: int) -> Density:
        return Density(series, self.width, self.floor)

    def train(self, network: Any, series: Series) -> None:
        ends = series.ends(TRAIN)
        affordable = MOST_WORK // (series.width * series.window)
        steps = self.steps or max(200, min(EPOCHS * len(ends) // BATCH, affordable))

        def surprise(adjacency: Tensor) -> Tensor:
            return network(network.tensor(series.windows(drawn(ends, BATCH))), adjacency).mean()

        def with_few_arcs(adjacency: Tensor) -> Tensor:
            return surprise(adjacency) + SPARSITY * adjacency.abs().sum() / len(adjacency)

        if (graph := self.fixed_graph(series)) is None:
            matrix, learning = (
                nn.Parameter(0.01 * torch.rand_like(network.adjacency)),
                2 * steps // 3,
            )
            rates, steps = np.full(max(1, learning // ROUNDS), RATE), steps - learning
            others = list(network.parameters())
            graph = learn_acyclic(matrix, others, with_few_arcs, _cyclicity, rates, ROUNDS)
            graph = as_dag(graph, LEAST_WEIGHT)
        network.adjacency = network.tensor(as_dag(graph, 1e-30))
        descend(
            network.parameters(),
            lambda: surprise(network.adjacency),
            fading(RATE, steps),
            "Training GANF",
        )


def _cyclicity(adjacency: Tensor) -> Tensor:
    return torch.matrix_exp(adjacency * adjacency).trace() - len(adjacency)
