"""The environment ids."""

from functools import partial
from typing import Any

import gymnasium as gym

NAMESPACE = "GraphAttack"
ENVIRONMENTS = ("NodeEdgeFlip", "GraphEdgeFlip", "GraphRewire", "NodeRewire")


def _make_vector(name: str, **keywords: Any) -> Any:
    from graphattack_env.envs import single, vector

    return vector.AttackVectorEnv.of(getattr(single, name), **keywords)


def register() -> None:
    for name in ENVIRONMENTS:
        gym.register(
            f"{NAMESPACE}/{name}-v0",
            entry_point=f"graphattack_env.envs.single:{name}",
            vector_entry_point=partial(_make_vector, name),
        )
