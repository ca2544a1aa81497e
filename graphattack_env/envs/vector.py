"""The native vector environment behind `gym.make_vec`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from graphattack_env.core.naming import unknown
from graphattack_env.core.threat import is_count
from graphattack_env.envs.episodes import Episodes, Observation
from graphattack_env.envs.problem import Keywords, Problem
from graphattack_env.envs.registration import Kind
from graphattack_env.envs.spec import SharedSpec


class AttackVectorEnv(VectorEnv):
    """Many episodes in one set of arrays, stepped by kernels on all cores.

    With `AutoresetMode.DISABLED`, a finished episode waits, with reward 0, until it is reset.
    With `copy=False`, observations are views that the next call overwrites.
    """

    spec: Any = SharedSpec()

    def __init__(
        self,
        problem: Problem,
        num_envs: int = 1,
        split: str = "train",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
    ) -> None:
        if not is_count(num_envs) or num_envs < 1:
            raise ValueError(f"num_envs must be a positive int, not {num_envs!r}")
        self.problem, self.num_envs, self.copy = problem, num_envs, copy
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.cases = problem.dataset.cases(split)
        self.episodes = Episodes(problem, num_envs, problem.oracle_on(split))
        self.columns = self.episodes.columns
        self.single_observation_space = self.episodes.observation_space()
        self.single_action_space = gym.spaces.Discrete(problem.frame.nodes)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._started = False

    @classmethod
    def of(cls, kind: Kind, **keywords: Any) -> "AttackVectorEnv":
        if keywords.pop("render_mode", None) is not None:
            raise ValueError("the vector environment does not render; use gym.make for pictures")
        names = ("num_envs", "split", "autoreset_mode", "copy")
        own = {name: keywords.pop(name) for name in names if name in keywords}
        return cls(Problem.build(kind, Keywords.parse(keywords)), **own)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Options: `reset_mask`, the episodes to reset, and `targets`, a case's id for each."""
        super().reset(seed=seed)
        options = options or {}
        for option in options.keys() - {"reset_mask", "targets"}:
            raise ValueError(unknown("reset option", option, ["reset_mask", "targets"]))
        which = np.arange(self.num_envs)[options.get("reset_mask", slice(None))]
        if "targets" not in options:
            self._restart(which)
        elif len(options["targets"]) == len(which):
            self.episodes.start(which, self.episodes.graph.case_numbers(options["targets"]))
        else:
            raise ValueError(f"expected {len(which)} targets, not {len(options['targets'])}")
        self._started = True
        return self.episodes.observe(copy=self.copy), self._info()

    def step(
        self, actions: Any
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset before step")
        actions = np.ascontiguousarray(actions, np.int64)
        if actions.shape != (self.num_envs,):
            raise ValueError(f"expected {self.num_envs} actions, not shape {actions.shape}")
        episodes, boards = self.episodes, self.episodes.boards
        (finished,) = boards.done.nonzero()
        episodes.step(actions)
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._restart(finished)
        rewards, done, final = boards.rewards.copy(), boards.done.copy(), {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and done.any():
            last = np.full(self.num_envs, None)
            last[done] = [episodes.observe(e) for e in np.flatnonzero(done).tolist()]
            final = {"final_obs": last, "final_info": self._info(done)}
            final |= {"_final_obs": done.copy(), "_final_info": done.copy()}
            self._restart(done.nonzero()[0])
        observation = episodes.observe(copy=self.copy)
        return observation, rewards, done, np.zeros_like(done), self._info() | final

    def action_masks(self) -> np.ndarray:
        return self.episodes.boards.mask.astype(bool)

    def _restart(self, which: np.ndarray) -> None:
        if len(which):
            drawn = self.np_random.integers(len(self.cases), size=len(which))
            self.episodes.start(which, self.cases[drawn])

    def _info(self, present: np.ndarray | None = None) -> dict[str, Any]:
        episodes, graph = self.episodes, self.episodes.graph
        targets = episodes.boards.targets
        info = {"target": targets, "is_success": episodes.fooled, "queries": episodes.queries}
        if graph.task == "link":
            info["target"] = np.fromiter(map(graph.case_id, targets), object, len(targets))
        elif graph.task == "node" and graph.ids is not None:
            info["target"] = graph.ids[targets]
        if episodes.scores is not None:
            info["scores"] = episodes.scores
        present = np.ones(self.num_envs, bool) if present is None else present
        return {key: value.copy() for key, value in info.items()} | {f"_{k}": present for k in info}
