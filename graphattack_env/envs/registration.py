"""The environment ids, and what sets each apart."""

from dataclasses import dataclass

import gymnasium as gym

from graphattack_env.core.forks import watch_for_forks
from graphattack_env.core.naming import unknown

NAMESPACE = "GraphAttack"


@dataclass(frozen=True)
class Kind:
    """An id with the defaults of its keywords."""

    name: str
    task: str
    dataset: str
    victim: str = "gcn"
    rewire: bool = False
    whole: bool = False
    budget: float = 1
    hops: int | None = 2
    radius: int | None = None
    window: int = 512


KINDS = {
    kind.name.removesuffix("-v0"): kind
    for kind in (
        Kind("NodeEdgeFlip-v0", "node", "sbm", radius=1, window=256),
        Kind("GraphEdgeFlip-v0", "graph", "components", "s2v"),
        Kind("GraphRewire-v0", "graph", "families", rewire=True),
        Kind("NodeRewire-v0", "node", "sbm", rewire=True, radius=1, window=256),
        Kind("GlobalEdgeFlip-v0", "node", "sbm", whole=True, budget=0.05, hops=None, window=1024),
        Kind("LinkEdgeFlip-v0", "link", "drift", "evolvegcn-o", hops=None, radius=0, window=128),
    )
}


def find_kind(name: str) -> Kind:
    """The namespace and the version may be left out."""
    if (short := name.removeprefix(f"{NAMESPACE}/").removesuffix("-v0")) not in KINDS:
        raise ValueError(unknown("environment", name, [kind.name for kind in KINDS.values()]))
    return KINDS[short]


def register() -> None:
    """Register the ids, for this process and for the workers that it forks."""
    watch_for_forks()
    for name, kind in KINDS.items():
        gym.register(
            f"{NAMESPACE}/{kind.name}",
            entry_point=f"graphattack_env.envs.single:{name}",
            vector_entry_point=f"graphattack_env.envs.vector:{name}",
        )
