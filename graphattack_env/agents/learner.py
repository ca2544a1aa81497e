"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.playing import Episode, Playground
from graphattack_env.agents.states import State, collate
from graphattack_env.core.settings import Amount, Checked, Count, Positive
from graphattack_env.core.traits import Needs
from graphattack_env.envs.game import Game
from graphattack_env.threats.threat import Threat

NODES_AN_UPDATE = 16_000


@dataclass(frozen=True)
class Settings(Checked):
    """Common to every algorithm."""

    episodes: Positive = 100_000  # to train for with one move each; divided by the mean budget
    parallel: Positive = 64  # episodes played between updates
    beam: Positive = 16  # lines of picks kept while planning an attack
    probes: Count = 10_000  # queries for the imitation of the victim; see `probing`
    shortlist: Count = 256  # for graph labels, candidates for each move that the imitation tries
    start: Any = None  # an agent to fine-tune, or "pretrained"
    width: Positive = 32
    layers: Count = 2
    learning_rate: Amount = 3e-3  # falls linearly to a tenth


@dataclass(frozen=True)
class EpisodeSettings(Settings):
    credit: bool = True  # in the global task, reward each move for the nodes that it brings down


class Round(NamedTuple):
    wins: list[bool]  # for each episode that ended
    queries: int
    loss: float


class Learner(ABC):
    ranks_by: ClassVar[str]  # see `Agent`
    needs: ClassVar[Needs] = {}
    improves_steadily = True  # so that a good validation in the first half of training is luck
    optimizer: torch.optim.Optimizer

    def __init__(self, game: Game, network: Encoder, settings: Any) -> None:
        self.game, self.network, self.settings = game, network, settings
        self.device = network.embed.weight.device

    @classmethod
    def defaults_for(cls, threat: Threat) -> dict[str, Any]:
        """Settings that hold whatever the length of an episode."""
        return {}

    @classmethod
    def probed_moves(cls, threat: Threat, usual: int) -> int:
        """How many moves the probes of a victim of nodes hold in all."""
        return usual

    @abstractmethod
    def round(self, progress: float, rng: np.random.Generator) -> Round:
        """Play and learn a little, `progress` of the way through training."""

    def learning_rate(self, progress: float) -> float:
        return self.settings.learning_rate * (1 - 0.9 * progress)


class EpisodeLearner(Learner):
    """Plays whole episodes side by side, then learns from them."""

    def __init__(self, game: Game, network: Encoder, settings: Any) -> None:
        super().__init__(game, network, settings)
        self.weights = list(network.parameters())
        self.optimizer = torch.optim.AdamW(self.weights, fused=True)
        self.playground = self.playground_of(game)

    @property
    def teacher(self) -> int:
        """How many other last picks it can learn from."""
        return 0

    def playground_of(self, game: Game) -> Playground:
        settings = self.settings
        return Playground(game, settings.parallel, credit=settings.credit, teacher=self.teacher)

    def round(self, progress: float, rng: np.random.Generator) -> Round:
        played = self.playground.play(lambda states: self.explore(states, progress, rng), rng)
        episodes, losses = played.episodes, []
        nodes = sum(len(step.state.mask) for episode in episodes for step in episode.steps)
        updates = min(len(episodes), -(-nodes // NODES_AN_UPDATE))
        self.optimizer.param_groups[0]["lr"] = self.learning_rate(progress)
        for update in range(updates):
            loss = self.loss(episodes[update::updates], progress, rng)
            self.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.weights, 1.0, True, foreach=True)
            self.optimizer.step()
            losses.append(loss.item())
        return Round(played.wins, played.queries, sum(losses) / max(updates, 1))

    @torch.inference_mode()
    def score(self, states: list[State]) -> np.ndarray:
        return self.network(collate(states, self.device))[0].cpu().numpy()

    @abstractmethod
    def explore(self, states: list[State], progress: float, rng: np.random.Generator) -> np.ndarray:
        """A row of scores for each state, of which the highest is the pick to make."""

    @abstractmethod
    def loss(self, episodes: list[Episode], progress: float, rng: np.random.Generator) -> Tensor:
        """What to minimise, given the episodes just played."""

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)
