"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.states import State


@dataclass(frozen=True)
class Settings:
    """Common to every algorithm."""

    episodes: int = 100_000  # to train for with one move each; divided by the mean budget
    parallel: int = 64  # episodes played between updates
    width: int = 32
    layers: int = 2
    learning_rate: float = 3e-3  # falls linearly to a tenth

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            least = 1 if field.name in ("episodes", "parallel", "width") else 0
            if not isinstance(value, Real if kind is float else kind) or not value >= least:
                wanted = "True or False" if kind is bool else f"{kind.__name__}, at least {least}"
                raise ValueError(f"{field.name} must be {wanted}, not {value!r}")


class Episode(NamedTuple):
    states: list[State]
    actions: list[int]
    rewards: list[float]


class Learner(ABC):
    settings_type: ClassVar[type[Settings]]
    ranks_by: ClassVar[str]

    def __init__(self, network: Encoder, settings: Any, rng: np.random.Generator) -> None:
        self.network, self.settings, self.rng = network, settings, rng
        self.device = network.embed.weight.device
        self.optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, fused=True)

    @abstractmethod
    def explore(self, scores: np.ndarray, progress: float) -> np.ndarray:
        """A legal pick for each row of scores, `progress` of the way through training."""

    @abstractmethod
    def learn(self, episodes: list[Episode], progress: float) -> float:
        """Update the network from the episodes just played, and return the loss."""

    def descend(self, loss: Tensor, progress: float) -> float:
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - 0.9 * progress)
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, True, foreach=True)
        self.optimizer.step()
        return loss.item()

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)
