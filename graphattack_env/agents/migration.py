"""Networks that were stored with the first set of columns, in the shape of today's."""

import torch
from torch import Tensor

from graphattack_env.envs.table import find_row
from graphattack_env.observations.columns import COMMON
from graphattack_env.tasks.registry import TASKS

_OF_NODES = (
    *("confidence", "closeness", "same_label", "rival_label"),
    *("lean_0", "lean_1", "lean_2", "lead_1"),
)
_OF_GRAPHS = (
    *("confidence", "label_cos", "label_sin", "log_size", "component_share"),
    *("feature_0", "feature_1", "feature_2"),
)
FIRST_COLUMNS = {"node": _OF_NODES, "global": _OF_NODES, "graph": _OF_GRAPHS}  # links have theirs
USUAL_VALUES = {"component_share": 1.0}  # of the columns that are gone, if not 0


def with_todays_columns(weights: dict[str, Tensor], env: str) -> dict[str, Tensor]:
    """A new column gets no weight. One that is gone acts as if it had its usual value."""
    old, moved = _first_columns(env), dict(weights)
    moved["embed.weight"] = by_todays_columns(weights["embed.weight"], env)
    for name in USUAL_VALUES.keys() & set(old):
        column = weights["embed.weight"][:, old.index(name)]
        moved["embed.bias"] = moved["embed.bias"] + USUAL_VALUES[name] * column
    return moved


def by_todays_columns(matrix: Tensor, env: str) -> Tensor:
    old, new = _first_columns(env), TASKS[find_row(env).task].observer.columns
    zeros = torch.zeros(len(matrix))
    return torch.stack([matrix[:, old.index(name)] if name in old else zeros for name in new], 1)


def _first_columns(env: str) -> tuple[str, ...]:
    task = find_row(env).task
    if task not in FIRST_COLUMNS:
        return TASKS[task].observer.columns
    return (*COMMON, *FIRST_COLUMNS[task])
