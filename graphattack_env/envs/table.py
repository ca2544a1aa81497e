"""The environment ids. Each is a row: a task, a move, and the defaults of its keywords."""

from dataclasses import dataclass

import gymnasium as gym

from graphattack_env.core.forks import watch_for_forks
from graphattack_env.core.naming import base_name, unknown

NAMESPACE = "GraphAttack"


@dataclass(frozen=True)
class Row:
    """The task and the move go by their names, so that registering loads neither."""

    name: str
    task: str
    move: str
    dataset: str
    victim: str = "gcn"
    budget: float = 1
    hops: int | None = 2
    radius: int | None = None
    window: int = 512
    datasets: tuple[tuple[str, str], ...] = ()  # the victims that have another default, with that

    def dataset_for(self, victim: object) -> str:
        name = base_name(victim) if isinstance(victim, str) else ""
        return dict(self.datasets).get(name, self.dataset)


ROWS = (
    Row("NodeEdgeFlip-v0", "node", "flip", "sbm", radius=1, window=256),
    Row("GraphEdgeFlip-v0", "graph", "flip", "components", "s2v"),
    Row("GraphRewire-v0", "graph", "rewire", "families"),
    Row("NodeRewire-v0", "node", "rewire", "sbm", radius=1, window=256),
    Row("GlobalEdgeFlip-v0", "global", "flip", "sbm", budget=0.05, hops=None, window=1024),
    Row("NodeInject-v0", "node", "inject", "sbm", hops=None, radius=1, window=256),
    Row("GlobalInject-v0", "global", "inject", "sbm", budget=20, hops=None, window=1280),
    Row("LinkEdgeFlip-v0", "link", "flip", "drift", "evolvegcn-o", hops=None, radius=0, window=128),
    Row(
        "SeriesEdgeFlip-v0",
        "series",
        "flip",
        "traffic",
        "gts",
        hops=None,
        radius=0,
        window=256,
        datasets=(("ganf", "plant"), ("dag-gnn", "causal")),
    ),
)


def find_row(name: str) -> Row:
    """The namespace and the version may be left out."""
    short = name.removeprefix(f"{NAMESPACE}/").removesuffix("-v0")
    for row in ROWS:
        if row.name == f"{short}-v0":
            return row
    raise ValueError(unknown("environment", name, [row.name for row in ROWS]))


def nearest_row(task: str, move: str) -> Row:
    """A row of that task, and with that move if there is one."""
    return min((row for row in ROWS if row.task == task), key=lambda row: row.move != move)


def register() -> None:
    """Register the ids, for this process and for the workers that it forks."""
    watch_for_forks()
    for row in ROWS:
        gym.register(
            f"{NAMESPACE}/{row.name}",
            entry_point="graphattack_env.envs.single:AttackEnv",
            vector_entry_point="graphattack_env.envs.make_vec:AttackVectorEnv",
            kwargs={"row": row.name},
        )
