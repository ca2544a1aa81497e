"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.focus import Focus
from graphattack_env.agents.states import State, collate, unpad
from graphattack_env.core.settings import Amount, Checked, Count, Positive
from graphattack_env.envs.game import Game
from graphattack_env.envs.vector import GameVectorEnv


@dataclass(frozen=True)
class Settings(Checked):
    """Common to every algorithm."""

    episodes: Positive = 100_000  # to train for with one move each; divided by the mean budget
    parallel: Positive = 64  # episodes played between updates
    beam: Positive = 4  # lines of picks kept while planning an attack
    width: Positive = 32
    layers: Count = 2
    learning_rate: Amount = 3e-3  # falls linearly to a tenth


@dataclass(frozen=True)
class EpisodeSettings(Settings):
    focus: bool = True  # draw more of the cases that can be won and are still being lost


class Episode(NamedTuple):
    states: list[State]
    actions: list[int]
    rewards: list[float]


class Round(NamedTuple):
    wins: list[bool]  # for each episode that ended
    queries: int
    loss: float


class Learner(ABC):
    ranks_by: ClassVar[str]  # see `Agent`
    optimizer: torch.optim.Optimizer

    def __init__(self, game: Game, network: Encoder, settings: Any) -> None:
        self.game, self.network, self.settings = game, network, settings
        self.device = network.embed.weight.device

    @abstractmethod
    def round(self, progress: float, rng: np.random.Generator) -> Round:
        """Play and learn a little, `progress` of the way through training."""

    def learning_rate(self, progress: float) -> float:
        return self.settings.learning_rate * (1 - 0.9 * progress)


class EpisodeLearner(Learner):
    """Plays whole episodes side by side, then learns from them."""

    def __init__(self, game: Game, network: Encoder, settings: Any) -> None:
        super().__init__(game, network, settings)
        self.optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        self.envs = GameVectorEnv(
            game, settings.parallel, "train", AutoresetMode.DISABLED, copy=False
        )
        self.focus = Focus(self.envs.cases)

    def round(self, progress: float, rng: np.random.Generator) -> Round:
        envs = self.envs
        if self.settings.focus:
            envs.cases = self.focus.draw(4 * envs.num_envs, rng)
        observation, info = envs.reset(seed=int(rng.integers(2**63)))
        episodes = [Episode([], [], []) for _ in range(envs.num_envs)]
        actions, live = np.zeros(envs.num_envs, np.int64), np.arange(envs.num_envs)
        while len(live):
            states = unpad(observation, live.tolist())
            with torch.no_grad():
                scores, _ = self.network(collate(states, self.device))
            actions[live] = self.explore(scores.cpu().numpy(), progress, rng)
            observation, rewards, done, _, info = envs.step(actions)
            for e, state in zip(live.tolist(), states, strict=True):
                episodes[e].states.append(state)
                episodes[e].actions.append(int(actions[e]))
                episodes[e].rewards.append(float(rewards[e]))
            live = np.flatnonzero(~done)
        self.focus.record(envs.episodes.buffers.targets, info["is_success"])

        loss = self.loss(episodes, progress, rng)
        self.optimizer.param_groups[0]["lr"] = self.learning_rate(progress)
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, True, foreach=True)
        self.optimizer.step()
        return Round(info["is_success"].tolist(), int(info["queries"].sum()), loss.item())

    @abstractmethod
    def explore(self, scores: np.ndarray, progress: float, rng: np.random.Generator) -> np.ndarray:
        """A legal pick for each row of scores."""

    @abstractmethod
    def loss(self, episodes: list[Episode], progress: float, rng: np.random.Generator) -> Tensor:
        """What to minimise, given the episodes just played."""

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)
