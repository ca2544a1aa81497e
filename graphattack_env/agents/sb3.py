"""What Stable-Baselines3 needs: a policy for MaskablePPO, and a `VecEnv` over our vector env."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
import torch.nn.functional as F
from gymnasium.vector import AutoresetMode
from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from torch import Tensor

from graphattack_env.agents.agent import WRAPPED, Agent
from graphattack_env.agents.encoder import ILLEGAL, Encoder
from graphattack_env.agents.learner import Settings
from graphattack_env.agents.states import collate, unpad
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.game import game_of
from graphattack_env.envs.vector import GameVectorEnv


class GraphPolicy(MaskableMultiInputActorCriticPolicy):
    """Scores the real nodes of a window with shared weights, and never offers an illegal one."""

    def __init__(
        self,
        *args: Any,
        width: int = Settings.width,
        layers: int = Settings.layers,
        **keywords: Any,
    ) -> None:
        self.sizes = {"width": width, "layers": layers}
        super().__init__(*args, **keywords)

    def _build(self, lr_schedule: Any) -> None:
        spaces: Any = self.observation_space
        columns = spaces["nodes"].shape[0] // spaces["action_mask"].shape[0]
        self.encoder = Encoder(columns, **self.sizes)
        self.optimizer = self.optimizer_class(
            self.parameters(), **self.optimizer_kwargs | {"lr": lr_schedule(1)}
        )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self.sizes

    def _run(self, observation: Any, masks: Any) -> tuple[Any, Tensor]:
        arrays = {key: value.cpu().numpy() for key, value in observation.items()}
        slots = arrays["action_mask"].shape[1]
        scores, values = self.encoder(
            collate(unpad(arrays, range(len(arrays["sizes"]))), self.device)
        )
        logits = F.pad(scores, (0, slots - scores.shape[1]), value=ILLEGAL)
        distribution = self.action_dist.proba_distribution(logits)
        if masks is not None:
            distribution.apply_masking(masks)
        return distribution, values.tanh().unsqueeze(1)

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        distribution, values = self._run(obs, action_masks)
        actions = distribution.get_actions(deterministic=deterministic)
        return actions, values, distribution.log_prob(actions)

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        distribution, values = self._run(obs, action_masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> Any:
        return self._run(obs, action_masks)[0]

    def predict_values(self, obs: Any) -> Tensor:
        return self._run(obs, None)[1]

    def to_agent(self, envs: VecEnv) -> Agent:
        """A copy of this policy, trained on `envs`, that `ga.evaluate` and `save` accept."""
        settings = self.sizes | {"beam": Settings.beam}
        description, queries = _record_of(envs)
        return Agent("ppo", "policy", copy.deepcopy(self.encoder), settings, description, queries)


def _record_of(envs: VecEnv) -> tuple[dict[str, Any], int]:
    """What some environments are, and how many queries they have taken."""
    if (normalizer := unwrap_vec_normalize(envs)) is not None and normalizer.norm_obs:
        raise Mismatch("an agent cannot carry VecNormalize's statistics; train with norm_obs=False")
    if isinstance(inner := envs.unwrapped, SB3VecEnv):
        return inner.venv.game.description, inner.queries
    descriptions, queries = zip(*envs.get_attr("record"), strict=True)
    is_wrapped = any(envs.env_is_wrapped(gym.ObservationWrapper))
    return descriptions[0] | ({WRAPPED: True} if is_wrapped else {}), sum(queries)


class SB3VecEnv(VecEnv):
    """The result of `gym.make_vec` as SB3 expects it. The episodes restart in the same step."""

    def __init__(self, envs: Any) -> None:
        game_of(envs)
        if not isinstance(envs, GameVectorEnv):
            raise TypeError("SB3VecEnv takes the result of gym.make_vec, without wrappers")
        self.venv = envs
        envs.autoreset_mode, envs.copy = AutoresetMode.SAME_STEP, True
        envs.metadata["autoreset_mode"] = envs.autoreset_mode
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @property
    def queries(self) -> int:
        return int(self.venv.episodes.oracle.queries.sum())

    def reset(self) -> Any:
        if any(self._options):
            raise ValueError("SB3VecEnv takes no reset options")
        observation, _ = self.venv.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observation, rewards, terminated, truncated, info = self.venv.step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for e in np.flatnonzero(done):
            infos[e] = {k: v[e] for k, v in info["final_info"].items() if not k.startswith("_")}
            infos[e]["terminal_observation"] = info["final_obs"][e]
            infos[e]["TimeLimit.truncated"] = not terminated[e]
        return observation, rewards.astype(np.float32), done, infos

    def close(self) -> None:
        self.venv.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.venv, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if indices is not None:
            raise ValueError("the episodes share one environment, so an attribute is set for all")
        setattr(self.venv, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **keywords: Any
    ) -> list[Any]:
        """Call a method of a single environment, such as `action_masks` or `edits`."""
        rows = self.venv.call(method_name, *args, **keywords)
        return [rows[e] for e in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
