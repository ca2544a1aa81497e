"""The user's own agent as an attack: any object with `act(observation)`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge, Record
from graphattack_env.core.flips import no_flips
from graphattack_env.core.references import name_of
from graphattack_env.envs.episodes import Episodes, as_actions
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.transforms import Transforms


class ActorAttack(Attack):
    """One episode a case, or with `max_queries` as many as fit, until one wins."""

    knowledge = Knowledge.BLACK_BOX
    needs = Agent.needs

    def __init__(self, actor: Any, problem: Problem, transforms: Transforms) -> None:
        self.actor = actor() if isinstance(actor, type) else actor
        self.problem, self.transforms = problem, transforms
        self.name = str(getattr(self.actor, "name", name_of(actor)))
        self.hidden: set[int] = set()  # targets whose window left out a legal move
        self.picks = self.illegal_picks = 0

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        oracle = context.oracle
        episodes = Episodes(self.problem.game, 1, oracle)
        for target in context.targets.tolist():
            best, most = no_flips(), -1.0
            for _ in range(oracle.max_queries or 1):
                self._play(episodes, target)
                if (fallen := episodes.won[0].mean()) > most:
                    best, most = episodes.flips(0), fallen
                if most == 1 or oracle.remaining(target) <= 0:
                    break
            yield best

    def _play(self, episodes: Episodes, target: int) -> None:
        buffers = episodes.buffers
        episodes.start(np.zeros(1, np.int64), np.array([target]))
        if episodes.hides_moves(0):
            self.hidden.add(target)
        if hasattr(self.actor, "reset"):
            self.actor.reset()
        while not buffers.done[0]:
            pick = as_actions(self.actor.act(self.transforms.observation(episodes.observe(0))))
            self.picks += 1
            self.illegal_picks += not np.isin(pick, np.flatnonzero(buffers.mask[0])).all()
            episodes.step(pick.ravel())

    def record(self, context: AttackContext) -> Record:
        note = (
            f"{self.illegal_picks:,} of {self.name}'s {self.picks:,} picks were not in the "
            "action_mask, and each lost its move"
        )
        return Record(
            notes=(note,) if self.illegal_picks else (),
            hidden=frozenset(self.hidden),
            training_queries=int(getattr(self.actor, "training_queries", 0)),
        )
