"""The environments behind `gym.make`."""

import copy
from functools import cached_property
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from graphattack_env.core.graph import Edit
from graphattack_env.core.naming import unknown
from graphattack_env.envs.episodes import Episodes, Observation, as_actions
from graphattack_env.envs.problem import Keywords, Problem
from graphattack_env.envs.registration import KINDS, Kind
from graphattack_env.envs.spec import SharedSpec
from graphattack_env.envs.target_ids import as_object, needs_objects


class AttackEnv(gym.Env[Observation, np.int64]):
    """One attack on one case an episode. docs/environments.md lists keywords and columns.

    Actions: a slot of the window. Several picks make a move, and an illegal pick forfeits it.
    Observation: the window's `nodes`, `edges` and `sizes`, the `progress` and the `action_mask`.
    """

    kind: ClassVar[Kind]
    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012
    spec: Any = SharedSpec()

    def __init__(
        self, split: str = "train", render_mode: str | None = None, **keywords: Any
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.render_mode = render_mode
        self.problem = Problem.build(self.kind, Keywords.parse(keywords))
        self.split, self.cases = split, self.problem.dataset.cases(split).copy()
        self._ids_as_objects = needs_objects(self.problem.dataset.graph)
        self._only = np.zeros(1, np.int64)
        self.columns = self.episodes.columns
        self.observation_space = self.episodes.observation_space()
        self.action_space = gym.spaces.Discrete(self.problem.frame.nodes)

    @cached_property
    def episodes(self) -> Episodes:
        return Episodes(self.problem, 1, self.problem.oracle_on(self.split))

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
            targets = self.problem.dataset.graph.case_numbers([options["target"]])
        else:
            drawn = self.np_random.integers(len(self.cases))
            targets = self.cases[drawn : drawn + 1]
        self.episodes.start(self._only, targets)
        self._target = self.problem.dataset.graph.case_id(targets[0])
        if self._ids_as_objects:
            self._target = as_object(self._target)
        return self.episodes.observe(0), self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        boards = self.episodes.boards
        self.episodes.step(as_actions(action).ravel())
        observation = self.episodes.observe(0)
        return observation, float(boards.rewards[0]), bool(boards.done[0]), False, self._info()

    def action_masks(self) -> np.ndarray:
        return self.episodes.boards.mask[0].astype(bool)

    def window(self) -> list[Any]:
        """The id of the node in each slot."""
        return self.episodes.window(0)

    def edits(self) -> list[Edit]:
        """The edits of this episode so far."""
        return self.episodes.edits(0)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from graphattack_env.envs.drawing import draw_case, to_rgb

        target = self.episodes.boards.targets[0]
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


class NodeEdgeFlip(AttackEnv):
    """RL-S2V (Dai et al. 2018) against the label of one node.

    Actions: a node within `radius` of the target, then the other end of the edge to flip.
    Reward: 0 until the end, then +1 if the prediction differs from the clean one, else -1.
    End: the budget is spent, or no legal move is left.
    """

    kind = KINDS["NodeEdgeFlip"]


class GraphEdgeFlip(AttackEnv):
    """RL-S2V (Dai et al. 2018) against the label of a graph.

    Actions: the two ends of the edge to flip.
    Reward: 0 until the end, then +1 if the prediction differs from the clean one, else -1.
    End: the budget is spent, or no legal move is left.
    """

    kind = KINDS["GraphEdgeFlip"]


class GraphRewire(AttackEnv):
    """ReWatt (Ma et al. 2021) against the label of a graph.

    Actions: a node, the neighbour that it loses, then the node two hops away that it gains.
    Reward: after each rewiring, +1 if the prediction differs from the clean one, else -1/budget.
    End: the prediction changes, the budget is spent, or no legal move is left.
    """

    kind = KINDS["GraphRewire"]


class NodeRewire(AttackEnv):
    """ReWatt (Ma et al. 2021) against the label of one node.

    Actions: as in `GraphRewire`, where both edits touch a node within `radius` of the target.
    Reward: after each rewiring, +1 if the prediction differs from the clean one, else -1/budget.
    End: the prediction changes, the budget is spent, or no legal move is left.
    """

    kind = KINDS["NodeRewire"]


class GlobalEdgeFlip(AttackEnv):
    """One set of edits against all the nodes of a split. The target only centres the window.

    Actions: the two ends of the edge to flip.
    Reward: 0 until the end, then the share of the split's nodes whose prediction has changed.
    End: the budget is spent, or no legal move is left.
    """

    kind = KINDS["GlobalEdgeFlip"]


class LinkEdgeFlip(AttackEnv):
    """RL-S2V against the prediction of one link in the next snapshot of a history.

    Actions: a node within `radius` of either end, then another node of the same snapshot.
    Reward: 0 until the end, then +1 if the prediction differs from the clean one, else -1.
    End: the budget is spent, or no legal move is left.
    """

    kind = KINDS["LinkEdgeFlip"]


def problem_of(env: Any) -> Problem:
    """The problem behind an environment of this package, single or vector, wrapped or not."""
    problem = getattr(getattr(env, "unwrapped", None), "problem", None)
    if not isinstance(problem, Problem):
        raise TypeError(f"expected an environment from gym.make('GraphAttack/...'), not {env!r}")
    return problem
