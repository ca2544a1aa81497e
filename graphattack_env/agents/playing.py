"""Playing whole episodes side by side, for a learner."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from graphattack_env.agents.credit import credit
from graphattack_env.agents.encoder import ILLEGAL
from graphattack_env.agents.states import State, unpad
from graphattack_env.envs.game import Game
from graphattack_env.envs.vector import GameVectorEnv


class Step(NamedTuple):
    """A choice. A pick that was the only legal one is no step, and its reward joins the last."""

    state: State
    picks: list[int]  # the one that was made, and then any others that were asked about
    rewards: list[float]  # for each of them
    flips: int  # that had been made before


class Episode(NamedTuple):
    case: int
    steps: list[Step]
    won: bool = False  # by any of its picks that were asked about


class Played(NamedTuple):
    episodes: list[Episode]  # those with a step
    wins: list[bool]  # for all
    queries: int


class Playground:
    """The training cases of one game."""

    def __init__(self, game: Game, parallel: int, *, credit: bool, teacher: int):
        self.envs = GameVectorEnv(game, parallel, "train", AutoresetMode.DISABLED, copy=False)
        is_global = game.threat.task.is_global
        self.shares_credit = credit and is_global and game.has_usual_rewards
        self.teacher = teacher if game.has_usual_rewards and not is_global else 0

    def play(self, score: Callable[[list[State]], np.ndarray], rng: np.random.Generator) -> Played:
        """One episode in each environment, by the picks with the highest scores."""
        envs, buffers = self.envs, self.envs.episodes.buffers
        observation, info = envs.reset(seed=int(rng.integers(2**63)))
        episodes = [Episode(case, []) for case in buffers.targets.tolist()]
        live, taught = np.arange(envs.num_envs), np.zeros(envs.num_envs, bool)
        while len(live):
            masks = observation["action_mask"]
            actions, choosing = masks.argmax(axis=1), live[masks[live].sum(axis=1) > 1]
            if len(choosing):
                states = unpad(observation, choosing.tolist())
                scores = score(states)
                actions[choosing] = scores.argmax(axis=1)
                picks, flips = actions.tolist(), buffers.status["flips"].tolist()
                for e, state in zip(choosing.tolist(), states, strict=True):
                    episodes[e].steps.append(Step(state, [picks[e]], [0.0], flips[e]))
                if self.teacher:
                    taught[self._teach(episodes, choosing, scores, actions[choosing], rng)] = True
            if self.shares_credit:
                self.note_picks(live, actions)
            observation, rewards, done, _, info = envs.step(actions)
            for e in live[rewards[live] != 0].tolist():
                if episodes[e].steps:
                    episodes[e].steps[-1].rewards[0] += float(rewards[e])
            live = np.flatnonzero(~done)
        wins = info["is_success"] | taught
        episodes = [e._replace(won=won) for e, won in zip(episodes, wins.tolist(), strict=True)]
        if self.shares_credit:
            episodes = [
                move for e, episode in enumerate(episodes) for move in self.moves_of(e, episode)
            ]
        kept = [episode for episode in episodes if episode.steps]
        return Played(kept, info["is_success"].tolist(), int(info["queries"].sum()))

    def _teach(
        self,
        episodes: list[Episode],
        choosing: np.ndarray,
        scores: np.ndarray,
        made: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Where a pick ends an episode, ask about other likely ones too. Returns where one won."""
        is_last = self.envs.episodes.at_last_pick()[choosing]
        if not is_last.any():
            return choosing[:0]
        scores, choosing = scores[is_last], choosing[is_last]
        scores[np.arange(len(scores)), made[is_last]] = ILLEGAL
        others = np.argsort(-scores - rng.gumbel(size=scores.shape), axis=1)[:, : self.teacher]
        rows, places = (np.take_along_axis(scores, others, axis=1) > ILLEGAL / 2).nonzero()
        owners, slots = choosing[rows], others[rows, places]
        rewards = self.envs.episodes.try_last_picks(owners, slots)
        for e, slot, reward in zip(owners.tolist(), slots.tolist(), rewards.tolist(), strict=True):
            episodes[e].steps[-1].picks.append(slot)
            episodes[e].steps[-1].rewards.append(reward)
        return owners[rewards > 0]

    def note_picks(self, episodes: np.ndarray, actions: np.ndarray) -> None:
        """It is called before they are made, where moves get rewards of their own."""

    def moves_of(self, e: int, episode: Episode) -> list[Episode]:
        """Each move as an episode, with a reward from -1 for no fallen node to 1 for two."""
        played = self.envs.episodes
        fallen = played.task.at_stake(episode.case)[played.won[e]]
        counts, moves = credit(played.task.graph, played.flips(e), fallen), []
        for flip, group in groupby(episode.steps, lambda step: step.flips):
            steps = [step._replace(rewards=[0.0]) for step in group]
            steps[-1].rewards[0] = min(float(counts[flip]), 2.0) - 1
            moves.append(Episode(episode.case, steps, won=counts[flip] >= 0.5))
        return moves
