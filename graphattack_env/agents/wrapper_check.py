"""Refusing an environment whose wrappers training would pass over.

Training plays its own vector environment of the game, so it never calls a wrapper.
"""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor

from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.game import Game
from graphattack_env.envs.vector import GameVectorEnv

# Their `step` and `reset` change no reward, observation or action.
HARMLESS: tuple[Any, ...] = (
    gym.Wrapper,
    gym.vector.VectorWrapper,
    gym.wrappers.Autoreset,
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    gym.wrappers.TimeLimit,  # its limit is checked apart
    gym.wrappers.vector.DictInfoToList,
    gym.wrappers.vector.HumanRendering,
    gym.wrappers.vector.RecordEpisodeStatistics,
    Monitor,
)
# Gymnasium 1.1 has no vector RecordVideo.
HARMLESS += (getattr(gym.wrappers.vector, "RecordVideo", gym.vector.VectorWrapper),)


def require_plain(env: Any, game: Game) -> None:
    """Raise `Mismatch` if episodes in `env` may differ from those that training plays."""
    for layer in _layers(env):
        if layer is not env.unwrapped and _may_change_episodes(layer):
            raise Mismatch(
                f"ga.train plays its own copies of the environment, so {type(layer).__name__} "
                "would have no effect. To train without wrappers, pass env.unwrapped, which keeps "
                "Defended and Poisoned. To train with them, use MaskablePPO with ga.GraphPolicy"
            )
        limit, longest = _step_limit(layer), game.longest_episode
        if limit is not None and limit < longest:
            raise Mismatch(
                f"ga.train plays each episode to its end, up to {longest} steps, so "
                f"max_episode_steps={limit} would have no effect. Lower the budget instead"
            )


def _layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    if env is env.unwrapped:
        return [env]
    return [env, *_layers(env.env)]


def _may_change_episodes(layer: Any) -> bool:
    for name in ("step", "reset", "action_masks"):
        if not hasattr(layer, name):
            continue
        function = getattr(getattr(layer, name), "__func__", None)
        if function not in [getattr(kind, name) for kind in HARMLESS if hasattr(kind, name)]:
            return True
    return False


def _step_limit(layer: Any) -> int | None:
    if isinstance(layer, gym.wrappers.TimeLimit):
        return layer._max_episode_steps
    if isinstance(layer, GameVectorEnv):
        return layer.max_episode_steps
    return None
