"""RL-S2V (Dai et al. 2018): hierarchical Q-learning with one Q head for each pick.

As in the paper, there is no discount, and a replay memory balanced by reward. `PAPER` is the
published algorithm, with its target network, on this package's encoder and observations.
"""

import copy
from collections import deque
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from graphattack_env.agents.encoder import ILLEGAL, Encoder
from graphattack_env.agents.learner import EpisodeLearner, EpisodeSettings
from graphattack_env.agents.playing import Episode
from graphattack_env.agents.states import State, collate
from graphattack_env.core.settings import Amount, Count
from graphattack_env.envs.game import Game

TARGET_PERIOD = 25  # updates between copies to the target network
MEMORY_NODES = 3_000_000  # in each half of the memory: about 250 MB


@dataclass(frozen=True)
class RLS2VSettings(EpisodeSettings):
    final_epsilon: Amount = 0.3  # reached half-way through training
    teacher: Count = 8  # other last picks of an episode that are asked about too
    target_network: bool = False  # take the next pick's values from an older copy of the network


PAPER = RLS2VSettings(
    final_epsilon=0.05, teacher=0, target_network=True, beam=1, focus=False, credit=False, probes=0
)


class _Memory:
    """The latest episodes, up to a total size."""

    def __init__(self) -> None:
        self.episodes: deque[Episode] = deque()
        self.nodes = 0

    def add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        self.nodes += len(episode.steps) * len(episode.steps[0].state.mask)
        while self.nodes > MEMORY_NODES and len(self.episodes) > 1:
            old = self.episodes.popleft()
            self.nodes -= len(old.steps) * len(old.steps[0].state.mask)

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

    @property
    def teacher(self) -> int:
        return self.settings.teacher

    def explore(self, scores: np.ndarray, progress: float, rng: np.random.Generator) -> np.ndarray:
        first = 1 if self.settings.start is None else 0
        wander = rng.random((len(scores), 1)) < max(
            self.settings.final_epsilon, first - 2 * progress
        )
        return np.where(wander & (scores > ILLEGAL / 2), rng.random(scores.shape), scores).argmax(1)

    def loss(self, episodes: list[Episode], progress: float, rng: np.random.Generator) -> Tensor:
        for episode in episodes:
            (self.won if episode.won else self.lost).add(episode)
        won = self.won.sample(-(-len(episodes) // 2), rng)
        episodes = won + self.lost.sample(max(1, len(episodes) - len(won)), rng)

        # One target for each pick whose reward is known. A step's own pick comes first.
        steps = [step for episode in episodes for step in episode.steps]
        counts = np.array([len(step.picks) for step in steps])
        owners = np.repeat(np.arange(len(steps)), counts)
        picks = np.array([pick for step in steps for pick in step.picks])
        wanted = self.tensor([reward for step in steps for reward in step.rewards])
        firsts = np.cumsum([0] + [len(episode.steps) for episode in episodes[:-1]])
        later = np.delete(np.arange(len(steps)), firsts)  # each follows the step before it

        scores, _ = self.network(collate([step.state for step in steps], self.device))
        if len(later):
            ahead = scores.detach()[later]
            if self.settings.target_network:
                ahead = self._older_scores([steps[i].state for i in later])
            wanted[(counts.cumsum() - counts)[later - 1]] += ahead.amax(1)
        weights = self.tensor(counts[owners] ** -0.5)
        return weights @ (scores[owners, picks] - wanted).square() / weights.sum()

    def _older_scores(self, states: list[State]) -> Tensor:
        if self.updates % TARGET_PERIOD == 0:
            self.target.load_state_dict(self.network.state_dict())
        self.updates += 1
        return self.target(collate(states, self.device))[0]
