"""RL-S2V (Dai et al. 2018): hierarchical Q-learning with one Q head for each pick.

As in the paper, there is no discount, and a replay memory balanced by reward. `PAPER` is the
published algorithm, with its target network, on this package's encoder and observations.
"""

import copy
from collections import deque
from dataclasses import dataclass
from itertools import chain
from typing import Any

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
    final_epsilon=0.05,
    teacher=0,
    target_network=True,
    beam=1,
    credit=False,
    probes=0,
    shortlist=0,
)


Remembered = tuple[tuple[Any, ...], tuple[int, ...], tuple[float, ...]]
"""A step's state, picks and rewards. Python's garbage collector passes over plain tuples."""


class _Memory:
    """The latest episodes, up to a total size."""

    def __init__(self) -> None:
        self.episodes: deque[tuple[Remembered, ...]] = deque()
        self.sizes: deque[int] = deque()
        self.nodes = 0

    def add(self, episode: Episode) -> None:
        steps = [(tuple(s.state), tuple(s.picks), tuple(s.rewards)) for s in episode.steps]
        self.episodes.append(tuple(steps))
        self.sizes.append(len(steps) * len(episode.steps[0].state.mask))
        self.nodes += self.sizes[-1]
        while self.nodes > MEMORY_NODES and len(self.episodes) > 1:
            self.episodes.popleft()
            self.nodes -= self.sizes.popleft()

    def sample(self, count: int, rng: np.random.Generator) -> list[tuple[Remembered, ...]]:
        places = rng.integers(len(self.episodes) or 1, size=min(count, len(self.episodes)))
        return [self.episodes[i] for i in places.tolist()]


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

    def explore(self, states: list[State], progress: float, rng: np.random.Generator) -> np.ndarray:
        """The network is not asked about the states that get a random pick."""
        first = 1 if self.settings.start is None else 0
        epsilon = max(self.settings.final_epsilon, first - 2 * progress)
        scores = np.full((len(states), max(len(state.mask) for state in states)), ILLEGAL)
        wanders = rng.random(len(states)) < epsilon
        for i in np.flatnonzero(wanders).tolist():
            (legal,) = states[i].mask.nonzero()
            scores[i, legal] = rng.random(len(legal))
        if len(greedy := np.flatnonzero(~wanders)):
            values = self.score([states[i] for i in greedy])
            scores[greedy, : values.shape[1]] = values
        return scores

    def loss(self, episodes: list[Episode], progress: float, rng: np.random.Generator) -> Tensor:
        for episode in episodes:
            (self.won if episode.won else self.lost).add(episode)
        won = self.won.sample(-(-len(episodes) // 2), rng)
        drawn = won + self.lost.sample(max(1, len(episodes) - len(won)), rng)

        # One target for each pick whose reward is known. A step's own pick comes first.
        fields, step_picks, step_rewards = zip(*chain.from_iterable(drawn), strict=True)
        states = [State(*state) for state in fields]
        counts = np.array([len(picks) for picks in step_picks])
        owners = np.repeat(np.arange(len(states)), counts)
        picks = np.array(list(chain.from_iterable(step_picks)))
        wanted = self.tensor(list(chain.from_iterable(step_rewards)))
        firsts = np.cumsum([0] + [len(episode) for episode in drawn[:-1]])
        later = np.delete(np.arange(len(states)), firsts)  # each follows the step before it

        scores, _ = self.network(collate(states, self.device))
        if len(later):
            ahead = scores.detach()[later]
            if self.settings.target_network:
                ahead = self._older_scores([states[i] for i in later])
            wanted[(counts.cumsum() - counts)[later - 1]] += ahead.amax(1)
        weights = self.tensor(counts[owners] ** -0.5)
        return weights @ (scores[owners, picks] - wanted).square() / weights.sum()

    def _older_scores(self, states: list[State]) -> Tensor:
        if self.updates % TARGET_PERIOD == 0:
            self.target.load_state_dict(self.network.state_dict())
        self.updates += 1
        return self.target(collate(states, self.device))[0]
