"""Refusing an environment whose wrappers training would pass over.

Training plays its own vector environment of the game, so of a wrapper it calls no more than the
function that it applies to each observation or reward.
"""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor

from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.game import Game, game_of
from graphattack_env.envs.transforms import OF_OBSERVATIONS, OF_REWARDS, Transforms, layers
from graphattack_env.envs.vector import GameVectorEnv

# Their `step` and `reset` change no reward, observation or action, or do so by such a function.
HARMLESS: tuple[Any, ...] = (
    *OF_OBSERVATIONS,
    *OF_REWARDS,
    gym.Wrapper,
    gym.wrappers.vector.VectorizeTransformObservation,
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


def wrapped_game(env: Any) -> Game:
    """The game as the wrappers show it. Raises `Mismatch` if training could not play that."""
    game = game_of(env)
    _require_followable(env, game)
    transforms = Transforms.of(env)
    if transforms.of_observations:
        _require_same_layout(transforms.space, Transforms.of(env.unwrapped).space, game)
    return game.with_transforms(transforms)


def _require_same_layout(space: Any, plain: Any, game: Game) -> None:
    spaces: dict[str, Any] = dict(space) if isinstance(space, gym.spaces.Dict) else {}
    keeps_rest = all(
        k in spaces and (k == "nodes" or spaces[k].shape == plain[k].shape) for k in plain
    )
    if not keeps_rest or len(shape := spaces["nodes"].shape) != 1 or shape[0] % game.limits.nodes:
        raise Mismatch(
            "the package's agents need each key of the observation in its own shape, except that "
            f"nodes may have more columns. The wrappers give {space}"
        )
    if shape[0] < plain["nodes"].shape[0]:
        raise Mismatch("the package's agents need each column of nodes; to hide one, set it to 0")


def _require_followable(env: Any, game: Game) -> None:
    for layer in layers(env):
        if layer is not env.unwrapped and _may_change_episodes(layer):
            raise Mismatch(
                f"ga.train plays its own copies of the environment, so {type(layer).__name__} "
                "would have no effect: it follows only ObservationWrapper and RewardWrapper. To "
                "train without wrappers, pass env.unwrapped, which keeps Defended and Poisoned. To "
                "train with any, use MaskablePPO with ga.GraphPolicy"
            )
        limit, longest = _step_limit(layer), game.longest_episode
        if limit is not None and limit < longest:
            raise Mismatch(
                f"ga.train plays each episode to its end, up to {longest} steps, so "
                f"max_episode_steps={limit} would have no effect. Lower the budget instead"
            )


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
