"""The native vector environment. Agents train in it, so it knows the game and no more."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from graphattack_env.core.naming import unknown
from graphattack_env.core.settings import Positive, check
from graphattack_env.envs.draws import Draws
from graphattack_env.envs.episodes import Episodes, Observation, as_actions
from graphattack_env.envs.game import Game
from graphattack_env.envs.spec import SharedSpec
from graphattack_env.envs.step_limit import StepLimit


class GameVectorEnv(VectorEnv):
    """Many episodes in one set of arrays, stepped by kernels on all cores.

    With `AutoresetMode.DISABLED`, a finished episode waits, with reward 0, until it is reset.
    With `copy=False`, observations share one set of arrays, which the next call overwrites.
    """

    spec: Any = SharedSpec()

    def __init__(
        self,
        game: Game,
        num_envs: int = 1,
        split: str = "train",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        max_episode_steps: int | None = None,
    ) -> None:
        check(Positive, num_envs=num_envs)
        self._limit = None
        if max_episode_steps is not None and max_episode_steps != -1:  # as `gym.make` reads -1
            check(Positive, max_episode_steps=max_episode_steps)
            self._limit = StepLimit(max_episode_steps, num_envs)
        self.game, self.num_envs, self.copy = game, num_envs, copy
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.split, self.cases = split, game.cases(split).copy()
        self.episodes = Episodes(game, num_envs, game.oracle(split))
        self.columns = self.episodes.columns
        self.single_observation_space = self.episodes.observation_space()
        if game.transforms.of_observations:
            self.single_observation_space = game.transforms.space
        self.single_action_space = gym.spaces.Discrete(game.limits.nodes)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._draws = Draws()
        self._started = False

    @property
    def max_episode_steps(self) -> int | None:
        return None if self._limit is None else self._limit.limit

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """Options: `reset_mask`, the episodes to reset, and `targets`, a case's id for each.

        With a list of seeds, each episode draws the cases that a single environment would.
        """
        options = options or {}
        for option in options.keys() - {"reset_mask", "targets"}:
            raise ValueError(unknown("reset option", option, ["reset_mask", "targets"]))
        mask = self._reset_mask(options)
        which = np.flatnonzero(mask)
        if "targets" in options and len(options["targets"]) != len(which):
            raise ValueError(f"expected {len(which)} targets, not {len(options['targets'])}")
        self._seed(seed, which)
        if "targets" in options:
            self._start(which, self.episodes.task.case_numbers(options["targets"]))
        else:
            self._restart(which)
        self._started = True
        return self._observe(), self._info(mask)

    def step(
        self, actions: Any
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset before step")
        episodes, buffers = self.episodes, self.episodes.buffers
        waiting = buffers.done.copy()
        episodes.step(as_actions(actions))
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._restart(waiting.nonzero()[0])
        rewards = self.game.transforms.rewards(buffers.rewards.copy())
        if self._limit is None:
            terminated, truncated = buffers.done.copy(), np.zeros(self.num_envs, bool)
        else:
            terminated, truncated = self._limit.count_step(~waiting, buffers.done)
        final = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and buffers.done.any():
            final = self._final_info(buffers.done)
            self._restart(buffers.done.nonzero()[0])
        info = self._info(np.ones(self.num_envs, bool)) | final
        return self._observe(), rewards, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        return self.episodes.buffers.mask.astype(bool)

    def call(self, name: str, *args: Any, **keywords: Any) -> tuple[Any, ...]:
        """For each episode, a single environment's attribute, or the result of its method."""
        every, draws = range(self.num_envs), self._draws
        match name:
            case "action_masks":
                return tuple(self.action_masks(*args, **keywords))
            case "edits" | "window":
                return tuple(getattr(self.episodes, name)(e, *args, **keywords) for e in every)
            case "np_random":
                return tuple(draws.generators.get(e, self.np_random) for e in every)
            case "np_random_seed":
                return tuple(draws.seeds.get(e, self.np_random_seed) for e in every)
            case "observation_space" | "action_space":
                return (getattr(self, f"single_{name}"),) * self.num_envs
            case "render":
                return (None,) * self.num_envs
        shared = getattr(self, name)
        if callable(shared):
            raise ValueError(f"{name} acts on all episodes at once; call envs.{name}(...) itself")
        return (shared,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        raise AttributeError(
            f"the episodes share one environment, so none has its own {name}. For separate "
            "environments, pass vectorization_mode='sync' to gym.make_vec"
        )

    def _observe(self) -> Observation:
        return self.game.transforms.observations(self.episodes.observe_all(reuse=not self.copy))

    def _reset_mask(self, options: dict[str, Any]) -> np.ndarray:
        if "reset_mask" not in options:
            return np.ones(self.num_envs, bool)
        mask = np.asarray(options["reset_mask"])
        if mask.dtype != bool:
            raise TypeError(f"reset_mask must hold booleans, not {mask.dtype}")
        if mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must have shape ({self.num_envs},), not {mask.shape}")
        if not self._started and not mask.all():
            raise gym.error.ResetNeeded("the first reset must start every episode")
        return mask

    def _seed(self, seed: Any, which: np.ndarray) -> None:
        if isinstance(seed, np.ndarray):
            seed = seed.tolist()
        if isinstance(seed, Sequence):
            if len(seed) != self.num_envs:
                raise ValueError(f"expected {self.num_envs} seeds, not {len(seed)}")
            self._draws.separate(which, seed)
        elif seed is not None:
            super().reset(seed=seed)
            self._draws.share(which)

    def _restart(self, which: np.ndarray) -> None:
        if len(which):
            self._start(which, self.cases[self._draws.draw(which, len(self.cases), self.np_random)])

    def _start(self, which: np.ndarray, targets: np.ndarray) -> None:
        self.episodes.start(which, targets)
        if self._limit is not None:
            self._limit.restart(which)

    def _final_info(self, ended: np.ndarray) -> dict[str, Any]:
        last = np.full(self.num_envs, None)
        last[ended] = [self.episodes.observe(e) for e in np.flatnonzero(ended).tolist()]
        final = {"final_obs": last, "final_info": self._info(ended)}
        return final | {"_final_obs": ended.copy(), "_final_info": ended.copy()}

    def _info(self, present: np.ndarray) -> dict[str, Any]:
        """Each key comes with a mask `_key` of the episodes that it speaks of."""
        episodes = self.episodes
        targets = episodes.task.case_ids(episodes.buffers.targets)
        info = {"target": targets, "is_success": episodes.fooled, "queries": episodes.queries}
        if episodes.scores is not None:
            info["scores"] = episodes.scores
        masks = {f"_{key}": present for key in info}
        return {key: value.copy() for key, value in (info | masks).items()}
