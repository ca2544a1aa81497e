"""What the user's wrappers do to observations and rewards, for episodes that we play ourselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import vector

from graphattack_env.core.traits import Mismatch

Observation = dict[str, np.ndarray]
OF_OBSERVATIONS = (gym.ObservationWrapper, gym.vector.VectorObservationWrapper)
OF_REWARDS = (gym.RewardWrapper, gym.vector.VectorRewardWrapper)


@dataclass(frozen=True)
class Transforms:
    """Functions of one observation and of one reward, from the innermost wrapper out."""

    of_observations: tuple[Callable[[Any], Any], ...] = ()
    of_rewards: tuple[Callable[[Any], Any], ...] = ()
    space: Any = None  # of one observation, after them all

    @classmethod
    def of(cls, env: Any) -> "Transforms":
        wrappers = layers(env)[::-1]
        return cls(
            tuple(_of_one_observation(w) for w in wrappers if isinstance(w, OF_OBSERVATIONS)),
            tuple(_of_one_reward(w) for w in wrappers if isinstance(w, OF_REWARDS)),
            env.single_observation_space
            if isinstance(env, gym.vector.VectorEnv)
            else env.observation_space,
        )

    def observation(self, observation: Any) -> Any:
        for function in self.of_observations:
            observation = function(observation)
        return observation

    def observations(self, batch: Observation) -> Observation:
        """For the package's agents, which need each key, and take any number of columns."""
        if not self.of_observations:
            return batch
        rows = [
            self.observation({key: values[e].copy() for key, values in batch.items()})
            for e in range(len(batch["sizes"]))
        ]
        seen = {key: np.array([row[key] for row in rows], batch[key].dtype) for key in batch}
        if (shape := seen["nodes"].shape[1:]) != self.space["nodes"].shape:
            raise Mismatch(
                f"a wrapper gave nodes of shape {shape}, and its observation_space says "
                f"{self.space['nodes'].shape}"
            )
        return seen

    def rewards(self, rewards: np.ndarray) -> np.ndarray:
        for function in self.of_rewards:
            rewards = np.array([function(reward) for reward in rewards.tolist()], float)
        return rewards


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    if env is env.unwrapped:
        return [env]
    return [env, *layers(env.env)]


def _of_one_observation(wrapper: Any) -> Callable[[Any], Any]:
    if isinstance(wrapper, gym.ObservationWrapper):
        return wrapper.observation
    if isinstance(wrapper, vector.VectorizeTransformObservation):
        return wrapper.wrapper.observation

    def as_a_batch(observation: Any) -> Any:
        batch = wrapper.observations(_each(observation, lambda value: value[None]))
        return _each(batch, lambda values: values[0])

    return as_a_batch


def _of_one_reward(wrapper: Any) -> Callable[[Any], Any]:
    if isinstance(wrapper, gym.RewardWrapper):
        return wrapper.reward
    return lambda reward: wrapper.rewards(np.array([reward]))[0]


def _each(observation: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(observation, dict):
        return {key: function(value) for key, value in observation.items()}
    return function(observation)
