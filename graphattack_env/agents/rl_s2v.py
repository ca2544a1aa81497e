"""RL-S2V (Dai et al. 2018): hierarchical Q-learning with one Q head for each pick.

As in the paper, there is no discount, a target network, and a replay memory balanced by reward.
Where this differs from it:
- Returns lie in [-1, 1], so Q is `2·sigmoid(score) - 1` and is fitted by cross-entropy.
- The online network chooses the next pick and the target network values it (double Q-learning).
- The heads share one encoder.
"""

import copy
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.agents.encoder import ILLEGAL, Encoder
from graphattack_env.agents.learner import Episode, Learner, Settings
from graphattack_env.agents.states import collate

MEMORY_NODES = 3_000_000  # in each half of the memory: about 250 MB


@dataclass(frozen=True)
class RLS2VSettings(Settings):
    updates: int = 1  # after each round of episodes
    final_epsilon: float = 0.3
    target_period: int = 25  # updates between copies to the target network
    won_share: float = 0.5  # of each batch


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


class RLS2V(Learner):
    settings_type = RLS2VSettings
    ranks_by = "value"

    def __init__(self, network: Encoder, settings: RLS2VSettings, rng: np.random.Generator) -> None:
        super().__init__(network, settings, rng)
        self.target = copy.deepcopy(network).requires_grad_(False)
        self.won, self.lost = _Memory(), _Memory()
        self.updates = 0

    def explore(self, scores: np.ndarray, progress: float) -> np.ndarray:
        epsilon = max(self.settings.final_epsilon, 1 - 2 * progress)
        wander = self.rng.random((len(scores), 1)) < epsilon
        return np.where(wander & (scores > ILLEGAL / 2), self.rng.random(scores.shape), scores).argmax(1)

    def learn(self, episodes: list[Episode], progress: float) -> float:
        for episode in episodes:
            (self.won if episode.rewards[-1] > 0 else self.lost).add(episode)
        loss = 0.0
        for _ in range(self.settings.updates):
            if self.updates % max(1, self.settings.target_period) == 0:
                self.target.load_state_dict(self.network.state_dict())
            self.updates += 1
            won = self.won.sample(max(1, round(self.settings.won_share * len(episodes))), self.rng)
            lost = self.lost.sample(max(1, len(episodes) - len(won)), self.rng)
            loss = self.descend(self._loss(won + lost), progress)
        return loss

    def _loss(self, episodes: list[Episode]) -> torch.Tensor:
        states = [state for episode in episodes for state in episode.states]
        actions = self.tensor([a for episode in episodes for a in episode.actions], torch.long)
        wanted = self.tensor([reward for episode in episodes for reward in episode.rewards])
        firsts = np.cumsum([0] + [len(episode.states) for episode in episodes[:-1]])
        later = np.delete(np.arange(len(states)), firsts)  # each follows the state before it

        scores, _ = self.network(collate(states, self.device))
        if len(later):
            ahead, _ = self.target(collate([states[i] for i in later], self.device))
            best = scores[later].argmax(1, keepdim=True)
            wanted[later - 1] += (ahead.gather(1, best).squeeze(1) / 2).tanh()
        chosen = scores.gather(1, actions.unsqueeze(1)).squeeze(1)
        return F.binary_cross_entropy_with_logits(chosen, (wanted.clamp(-1, 1) + 1) / 2)
