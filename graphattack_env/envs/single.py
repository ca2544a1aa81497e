"""The environment behind `gym.make`."""

import copy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from graphattack_env.core.naming import unknown
from graphattack_env.envs.episodes import Episodes, Observation, as_actions
from graphattack_env.envs.game import Game
from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.spec import SharedSpec
from graphattack_env.envs.table import find_row
from graphattack_env.envs.target_ids import as_object, needs_objects
from graphattack_env.moves.edits import Edit


class AttackEnv(gym.Env[Observation, np.int64]):
    """One attack on one case an episode. docs/environments.md lists keywords and columns.

    Actions: a slot of the window. Several picks make a move, and an illegal pick forfeits it.
    Observation: the window's `nodes`, `edges` and `sizes`, the `progress` and the `action_mask`.
    Reward: +1 for a win. A flip fails with -1 at the end, and each rewiring with -1/budget.
    End: the budget is spent, no legal move is left, or a rewiring has won.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012
    spec: Any = SharedSpec()

    def __init__(
        self, row: str, split: str = "train", render_mode: str | None = None, **keywords: Any
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.render_mode = render_mode
        self.problem = Problem.build(find_row(row), Keywords.parse(keywords))
        self.split, self.cases = split, self.problem.dataset.cases(split).copy()
        self._ids_as_objects = needs_objects(self.problem.task)
        self._only = np.zeros(1, np.int64)
        self.columns = self.episodes.columns
        self.observation_space = self.episodes.observation_space()
        self.action_space = gym.spaces.Discrete(self.game.limits.nodes)

    @property
    def game(self) -> Game:
        return self.problem.game

    @cached_property
    def episodes(self) -> Episodes:
        return Episodes(self.game, 1, self.game.oracle(self.split))

    @property
    def record(self) -> tuple[dict[str, Any], int]:
        """What it is, and the queries of all its episodes, for an agent that has trained in it."""
        return self.game.description, int(self.episodes.oracle.queries.sum())

    def with_problem(self, problem: Problem) -> "AttackEnv":
        """A twin with another victim, which is trained when it is first needed."""
        twin = copy.copy(self)
        twin.problem, twin._np_random = problem, copy.deepcopy(self._np_random)
        twin.cases = problem.dataset.cases(self.split).copy()
        twin.action_space = copy.deepcopy(self.action_space)  # each space has a generator
        twin.observation_space = copy.deepcopy(self.observation_space)
        vars(twin).pop("episodes", None)
        return twin

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draw a case from the split, or take the one with the id `options["target"]`."""
        super().reset(seed=seed)
        for option in options or ():
            if option != "target":
                raise ValueError(unknown("reset option", option, ["target"]))
        if options:
            targets = self.problem.task.case_numbers([options["target"]])
        else:
            drawn = self.np_random.integers(len(self.cases))
            targets = self.cases[drawn : drawn + 1]
        self.episodes.start(self._only, targets)
        self._target = self.problem.task.case_id(targets[0])
        if self._ids_as_objects:
            self._target = as_object(self._target)
        return self.episodes.observe(0), self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        buffers = self.episodes.buffers
        self.episodes.step(as_actions(action).ravel())
        observation = self.episodes.observe(0)
        return observation, float(buffers.rewards[0]), bool(buffers.done[0]), False, self._info()

    def action_masks(self) -> np.ndarray:
        return self.episodes.buffers.mask[0].astype(bool)

    def window(self) -> list[Any]:
        """The id of the node in each slot."""
        return self.episodes.window(0)

    def edits(self) -> list[Edit]:
        """The edits of this episode so far."""
        return self.episodes.edits(0)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from graphattack_env.envs.drawing import draw_case
        from graphattack_env.envs.figures import to_rgb

        target = self.episodes.buffers.targets[0]
        return to_rgb(draw_case(self.problem, target, self.episodes.flips(0)))

    def _info(self) -> dict[str, Any]:
        episodes = self.episodes
        info = {
            "target": self._target,
            "is_success": bool(episodes.fooled[0]),
            "queries": int(episodes.queries[0]),
        }
        if episodes.scores is not None:
            info["scores"] = episodes.scores[0].copy()
        return info


def problem_of(env: Any) -> Problem:
    """The problem behind an environment of this package, single or vector, wrapped or not."""
    problem = getattr(getattr(env, "unwrapped", None), "problem", None)
    if not isinstance(problem, Problem):
        raise TypeError(f"expected an environment from gym.make('GraphAttack/...'), not {env!r}")
    return problem
