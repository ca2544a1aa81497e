"""RL-S2V (Dai et al. 2018): hierarchical Q-learning with one Q head for each pick.

As in the paper, there is no discount, a target network, and a replay memory balanced by reward.
`PAPER` is the published algorithm, on this package's encoder and observations.
"""

import copy
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.agents.encoder import ILLEGAL, Encoder
from graphattack_env.agents.learner import Episode, EpisodeLearner, EpisodeSettings
from graphattack_env.agents.states import collate
from graphattack_env.core.settings import Amount
from graphattack_env.envs.game import Game

TARGET_PERIOD = 25  # updates between copies to the target network
MEMORY_NODES = 3_000_000  # in each half of the memory: about 250 MB


@dataclass(frozen=True)
class RLS2VSettings(EpisodeSettings):
    final_epsilon: Amount = 0.3  # reached half-way through training
    logistic: bool = True  # returns lie in [-1, 1]: fit Q = 2·sigmoid(score) - 1 by cross-entropy


PAPER = RLS2VSettings(final_epsilon=0.05, logistic=False, beam=1, focus=False)


class _Memory:
    """The latest episodes, up to a total size."""

    def __init__(self) -> None:
        self.episodes: deque[Episode] = deque()
        self.nodes = 0

    def add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        self.nodes += len(episode.states) * len(episode.states[0].mask)
        while self.nodes > MEMORY_NODES and len(self.episodes) > 1:
            old = self.episodes.popleft()
            self.nodes -= len(old.states) * len(old.states[0].mask)

    def sample(self, count: int, rng: np.random.Generator) -> list[Episode]:
        count = min(count, len(self.episodes))
        return [self.episodes[i] for i in rng.integers(len(self.episodes) or 1, size=count)]


class RLS2V(EpisodeLearner):
    ranks_by = "value"

    def __init__(self, game: Game, network: Encoder, settings: RLS2VSettings) -> None:
        super().__init__(game, network, settings)
        self.target = copy.deepcopy(network).requires_grad_(False)
        self.won, self.lost = _Memory(), _Memory()
        self.updates = 0

    def explore(self, scores: np.ndarray, progress: float, rng: np.random.Generator) -> np.ndarray:
        wander = rng.random((len(scores), 1)) < max(self.settings.final_epsilon, 1 - 2 * progress)
        return np.where(wander & (scores > ILLEGAL / 2), rng.random(scores.shape), scores).argmax(1)

    def loss(self, episodes: list[Episode], progress: float, rng: np.random.Generator) -> Tensor:
        for episode in episodes:
            (self.won if episode.rewards[-1] > 0 else self.lost).add(episode)
        if self.updates % TARGET_PERIOD == 0:
            self.target.load_state_dict(self.network.state_dict())
        self.updates += 1
        won = self.won.sample(-(-len(episodes) // 2), rng)
        episodes = won + self.lost.sample(max(1, len(episodes) - len(won)), rng)

        states = [state for episode in episodes for state in episode.states]
        actions = self.tensor([a for episode in episodes for a in episode.actions], torch.long)
        wanted = self.tensor([reward for episode in episodes for reward in episode.rewards])
        firsts = np.cumsum([0] + [len(episode.states) for episode in episodes[:-1]])
        later = np.delete(np.arange(len(states)), firsts)  # each follows the state before it

        scores, _ = self.network(collate(states, self.device))
        if len(later):
            ahead = self.target(collate([states[i] for i in later], self.device))[0].amax(1)
            wanted[later - 1] += (ahead / 2).tanh() if self.settings.logistic else ahead
        chosen = scores.gather(1, actions.unsqueeze(1)).squeeze(1)
        if self.settings.logistic:
            return F.binary_cross_entropy_with_logits(chosen, (wanted.clamp(-1, 1) + 1) / 2)
        return F.mse_loss(chosen, wanted)
