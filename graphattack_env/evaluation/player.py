"""An attack that plays in an ordinary `reset` and `step` loop."""

from typing import Any

import numpy as np

from graphattack_env.core.graph import as_flips
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.threat import Mismatch
from graphattack_env.envs.episodes import Observation
from graphattack_env.envs.single import AttackEnv, problem_of
from graphattack_env.evaluation.attackers import enter
from graphattack_env.evaluation.cost import require_affordable
from graphattack_env.evaluation.jobs import as_seen, job_for


class Player:
    """Makes the edits that `evaluate` would get from the attack, one pick at a time.

    If they lie outside the window, the first `act` of an episode brings them in and updates the
    observation. An attack with no edits left passes, by a pick that the mask forbids.
    """

    def __init__(self, env: Any, attack: Any, seed: int, max_queries: int | None) -> None:
        self.problem, self.env = problem_of(env), env.unwrapped
        if not isinstance(self.env, AttackEnv):
            raise TypeError("an attack plays in one environment, not in a vector of them")
        if self.problem.threat.columns:
            raise Mismatch("actions pick nodes, so feature flips need ga.evaluate")
        self.entrant, self.seed, self.max_queries = enter(attack, self.problem), seed, max_queries
        self._plans: dict[int, np.ndarray] = {}

    def act(self, observation: Observation) -> int:
        episodes, threat = self.env.episodes, self.problem.threat
        boards, status = episodes.boards, episodes.boards.status[0]
        flips = self._plan(GROUP if threat.whole else int(boards.targets[0]))
        if not np.isin(flips, boards.window[0, : boards.sizes[0, 0]]).all():
            episodes.reveal(0, flips)
            observation.update(episodes.observe(0))
        if not len(move := flips[status["flips"] :][: threat.flips_per_move]):
            return int(boards.mask[0].argmin())
        slots = [int((boards.window[0] == v).argmax()) for v in (move[0, 0], *move[:, 1])]
        if not threat.rewire and slots[0] >= status["near"]:  # a flip starts at its near end
            slots.sort()
        return slots[int(status["first"] >= 0) + int(status["second"] >= 0)]

    def _plan(self, target: int) -> np.ndarray:
        if target not in self._plans:
            whole = self.problem.threat.whole
            targets = self.problem.dataset.scored(self.env.split) if whole else np.array([target])
            job = job_for(self.problem, self.entrant, targets, self.seed, self.max_queries)
            require_affordable(self.entrant.attack, job, self.problem.scorer)
            (seen,) = as_seen(job)
            (flips,) = map(as_flips, self.entrant.attack(seen))
            job.threat.check(job.targets, flips[None])
            self._plans[target] = flips
        return self._plans[target]


def as_agent(env: Any, attack: Any, *, seed: int = 0, max_queries: int | None = None) -> Player:
    """An object whose `act(observation)` plays an attack in `env`."""
    return Player(env, attack, seed, max_queries)
