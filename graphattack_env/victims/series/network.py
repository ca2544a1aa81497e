"""What the built-in victims that learn their graph have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.progress import track
from graphattack_env.core.series import Series
from graphattack_env.core.settings import Checked, Positive
from graphattack_env.core.traits import Mismatch
from graphattack_env.tasks.series import SeriesTask
from graphattack_env.victims.operators import GraphModel

LARGEST = 10.0  # standard deviations, at which a network's inputs are cut off


class Changes(NamedTuple):
    """What some queries add to the entries of a matrix. An unused place adds 0."""

    sources: Any  # (queries, flips), as arrays or as tensors
    sinks: Any
    amounts: Any


class SeriesNetwork(GraphModel):
    """`network(window, adjacency)` takes the data's own units, and any leading axes of windows.

    `adjacency` is the graph that it has learnt, frozen. Entry (u, v) is the arc from u to v.
    """

    adjacency: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, series: Series) -> None:
        super().__init__()
        self.register_buffer("adjacency", torch.zeros(series.width, series.width))
        self.register_buffer("mean", torch.tensor(series.mean))
        self.register_buffer("scale", torch.tensor(series.scale))

    def standardised(self, window: Tensor) -> Tensor:
        return ((window - self.mean) / self.scale).clamp(-LARGEST, LARGEST)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.mean.device)


@dataclass(frozen=True)
class Learner(Checked, ABC):
    """The settings of a victim. With another `graph`, it learns none."""

    graph: Literal["learned", "given", "none"] | None = "learned"
    steps: Positive | None = None  # of training; by default, as the data's size calls for

    name: ClassVar[str]
    task: ClassVar[type[SeriesTask]]
    acyclic: ClassVar[bool]

    @abstractmethod
    def build(self, series: Series, horizon: int) -> SeriesNetwork: ...

    @abstractmethod
    def train(self, network: SeriesNetwork, series: Series) -> None: ...

    def fixed_graph(self, series: Series) -> np.ndarray | None:
        if self.graph == "learned":
            return None
        if self.graph != "given":
            return np.zeros((series.width,) * 2, np.float32)
        if series.adjacency is None:
            raise Mismatch(f"{self.name}:graph=given needs a series that is loaded with graph=")
        return (series.adjacency * (1 - np.eye(series.width))).astype(np.float32)


def descend(
    weights: Iterable[Tensor], loss: Callable[[], Tensor], rates: np.ndarray, title: str
) -> None:
    """A step of Adam at each rate."""
    weights = list(weights)
    optimizer = torch.optim.Adam(weights, fused=True)
    for rate in track(rates.tolist(), title):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(weights, 5.0, foreach=True)
        optimizer.step()


def fading(rate: float, steps: int) -> np.ndarray:
    return rate * np.cos(np.linspace(0, np.pi / 2, steps, endpoint=False)) ** 2


def drawn(ends: np.ndarray, count: int) -> np.ndarray:
    return ends[torch.randint(len(ends), (count,)).numpy()]
