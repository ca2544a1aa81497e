"""An attack that plays in an ordinary `reset` and `step` loop."""

from typing import Any

import numpy as np

from graphattack_env.core.flips import WIDTH
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.episodes import Observation
from graphattack_env.envs.single import AttackEnv, problem_of
from graphattack_env.evaluation.attackers import in_wrappers, named_attack
from graphattack_env.evaluation.contexts import as_seen, context_for
from graphattack_env.evaluation.cost import require_affordable


class Player:
    """Makes the edits that `evaluate` would get from the attack, one pick at a time.

    If they lie outside the window, the first `act` of an episode brings them in and updates the
    observation. An attack with no edits left passes, by a pick that the mask forbids.
    """

    def __init__(self, env: Any, attack: Any, seed: int, max_queries: int | None) -> None:
        self.problem, self.env = problem_of(env), env.unwrapped
        if not isinstance(self.env, AttackEnv):
            raise TypeError("an attack plays in one environment, not in a vector of them")
        if self.problem.threat.other_moves:
            raise Mismatch("actions pick nodes, so feature flips need ga.evaluate")
        self.named = named_attack(in_wrappers(attack, env), self.problem)
        self.seed, self.max_queries = seed, max_queries
        self._plans: dict[int, np.ndarray] = {}

    def act(self, observation: Observation) -> int:
        episodes = self.env.episodes
        buffers, status = episodes.buffers, episodes.buffers.status[0]
        flips = self._plan(int(buffers.targets[0]))
        needed = episodes.picking.needed_nodes(flips)
        if not np.isin(needed, buffers.window[0, : buffers.sizes[0, 0]]).all():
            episodes.reveal(0, needed)
            observation.update(episodes.observe(0))
        if status["flips"] >= len(flips):
            return int(buffers.mask[0].argmin())
        slots = episodes.picking.slots_of(buffers, 0, flips)
        return slots[int(status["first"] >= 0) + int(status["second"] >= 0)]

    def _plan(self, case: int) -> np.ndarray:
        problem, attack = self.problem, self.named.attack
        judged = np.atleast_1d(self.env.episodes.task.at_stake(case))
        (target,), targets = problem.task.targets(np.array([case]), right=np.ones(1, bool))
        if target not in self._plans:
            context = context_for(problem, self.named, judged, targets, self.seed, self.max_queries)
            require_affordable(attack, context, problem.scorer)
            (seen,) = as_seen(context)
            (flips,) = attack(seen) if len(context.at_stake(target)) else ([],)
            self._plans[target] = np.array(flips, np.int32).reshape(-1, WIDTH)
            context.threat.check(targets, self._plans[target][None])
        return self._plans[target]


def as_agent(env: Any, attack: Any, *, seed: int = 0, max_queries: int | None = None) -> Player:
    """An object whose `act(observation)` plays an attack in `env`."""
    return Player(env, attack, seed, max_queries)
