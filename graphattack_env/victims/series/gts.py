"""GTS (Shang et al. 2021): a forecaster that learns its graph from the training series.

Convolutions embed each sensor's series, and an MLP gives each ordered pair the chance of an arc.
Training draws arcs by the straight-through Gumbel trick, and pulls their chances towards the graph
of nearest neighbours. The forecaster is an encoder and a decoder of diffusion-convolution GRUs.

The paper draws a graph at every call. Here the likely arcs are frozen, and the last of training is
on those. The decoder predicts each step's change, and there is one step of diffusion.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.series import TRAIN, Series
from graphattack_env.core.settings import Positive
from graphattack_env.tasks.series import ForecastTask
from graphattack_env.victims.series.network import (
    Learner,
    SeriesNetwork,
    descend,
    drawn,
    fading,
)

TEMPERATURE, RATE, BATCH = 0.5, 0.01, 8
EPOCHS, MOST_WORK = 8, 8_000_000  # the work is updates times sensors times steps of the GRU
EMBEDDED_STEPS = 2048  # the latest of the training part

Diffusion = Callable[[Tensor], Tensor]
"""Gives each sensor the mean of the rows that send to it. Shape (sensors, windows, columns)."""


class Cell(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_inputs = nn.Linear(2, 3 * width)
        self.gates, self.heard_gates = (nn.Linear(width, 2 * width, bias=False) for _ in range(2))
        self.new, self.heard_new = (nn.Linear(width, width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, h: Tensor, diffuse: Diffusion) -> Tensor:
        width, inputs = h.shape[-1], self.of_inputs(torch.cat([x, diffuse(x)], dim=-1))
        gates = (inputs[..., width:] + self.gates(h) + self.heard_gates(diffuse(h))).sigmoid()
        kept = gates[..., :width] * h
        new = (inputs[..., :width] + self.new(kept) + self.heard_new(diffuse(kept))).tanh()
        return torch.lerp(new, h, gates[..., width:])


class Forecaster(SeriesNetwork):
    def __init__(self, series: Series, horizon: int, width: int) -> None:
        super().__init__(series)
        self.horizon, self.width = horizon, width
        self.encoder, self.decoder, self.change = Cell(width), Cell(width), nn.Linear(width, 1)

    def forward(self, window: Tensor, adjacency: Tensor) -> Tensor:  # type: ignore[override]
        """Shape (..., horizon, sensors)."""
        means = (adjacency / adjacency.sum(dim=0).clamp(min=1)).T

        def diffuse(h: Tensor) -> Tensor:
            return (means @ h.flatten(1)).view_as(h)

        forecasts = self._unroll(window.reshape(-1, *window.shape[-2:]), diffuse)
        return forecasts.reshape(*window.shape[:-2], self.horizon, -1)

    def _unroll(self, windows: Tensor, diffuse: Diffusion) -> Tensor:
        steps = self.standardised(windows).permute(1, 2, 0).contiguous()[..., None]
        h = steps.new_zeros(*steps.shape[1:3], self.width)
        for x in steps:
            h = self.encoder(x, h, diffuse)
        forecasts = [steps[-1]]
        for _ in range(self.horizon):
            h = self.decoder(forecasts[-1], h, diffuse)
            forecasts.append(forecasts[-1] + self.change(h))
        changes = (torch.stack(forecasts[1:]) - steps[-1])[..., 0].permute(2, 0, 1)
        return windows[:, -1:] + changes * self.scale


class ArcChances(nn.Module):
    """The logit of each arc, from the two sensors' training series."""

    def __init__(self, training: Tensor, width: int = 32) -> None:
        super().__init__()
        self.series = training.T[:, None]
        self.convolve = nn.Sequential(
            *(nn.Conv1d(1, 8, 10, stride=4, padding=5), nn.ReLU()),
            *(nn.Conv1d(8, 16, 10, stride=4, padding=5), nn.ReLU(), nn.Flatten()),
        ).to(training.device)
        size = self.convolve(self.series[:1]).shape[1]
        self.embed = nn.Sequential(nn.Linear(size, width), nn.BatchNorm1d(width))
        self.source, self.sink = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.logit = nn.Linear(width, 1)

    def forward(self) -> Tensor:
        z = self.embed(self.convolve(self.series))
        return self.logit((self.source(z)[:, None] + self.sink(z)).relu())[..., 0]


@dataclass(frozen=True)
class GTS(Learner):
    width: Positive = 16
    neighbours: Positive | None = None  # in the prior graph; by default 10, or a fifth of all

    name, task, acyclic = "gts", ForecastTask, False

    def build(self, series: Series, horizon: int) -> Forecaster:
        return Forecaster(series, horizon, self.width)

    def train(self, network: Any, series: Series) -> None:
        ends, ahead = series.ends(TRAIN, network.horizon), np.arange(1, network.horizon + 1)
        affordable = MOST_WORK // (series.width * (series.window + network.horizon))
        steps = self.steps or max(200, min(EPOCHS * len(ends) // BATCH, affordable))

        def error(adjacency: Tensor) -> Tensor:
            some = drawn(ends, BATCH)
            truth = network.tensor(series.observed[some[:, None] + ahead])
            errors = network(network.tensor(series.windows(some)), adjacency) - truth.nan_to_num()
            return (errors.abs() * truth.isfinite() / network.scale).mean()

        learning = steps // 3
        if (fixed := self.fixed_graph(series)) is None:
            network.adjacency = self._learnt_graph(network, series, error, learning)
            steps -= learning
        else:
            network.adjacency = network.tensor(np.abs(fixed))
        descend(
            network.parameters(),
            lambda: error(network.adjacency),
            fading(RATE, steps),
            "Training GTS",
        )

    def _learnt_graph(
        self, network: Forecaster, series: Series, error: Callable[[Tensor], Tensor], steps: int
    ) -> Tensor:
        training = network.standardised(network.tensor(series.values[: series.bounds[0]]))
        chances = ArcChances(training[-EMBEDDED_STEPS:]).to(training.device)
        count = self.neighbours or int(np.clip(series.width // 5, 1, 10))
        prior, proper = _nearest(training, count), 1 - torch.eye(series.width).to(training)

        def loss() -> Tensor:
            logits = chances()
            noise = torch.rand_like(logits).logit(eps=1e-6)
            soft = ((logits + noise) / TEMPERATURE).sigmoid()
            arcs = (soft > 0.5).float() + soft - soft.detach()
            return error(arcs * proper) + F.binary_cross_entropy_with_logits(logits, prior)

        weights = [*network.parameters(), *chances.parameters()]
        descend(weights, loss, np.full(steps, RATE), "Learning the graph")
        return (chances().detach() > 0) * proper


def _nearest(training: Tensor, count: int) -> Tensor:
    """An arc to each sensor from those with the most similar series."""
    rows = F.normalize(training.T, dim=1)
    cosines = (rows @ rows.T).fill_diagonal_(-torch.inf)
    nearest = cosines.topk(min(count, len(rows) - 1), dim=0).indices
    return torch.zeros_like(cosines).scatter_(0, nearest, 1)
