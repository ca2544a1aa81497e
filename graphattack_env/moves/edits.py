"""Flips of edges and of features as users read them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from graphattack_env.core.flips import FEATURE, WIDTH
from graphattack_env.core.naming import unknown
from graphattack_env.tasks.task import Task

Edit = tuple[str, Any, Any]
"""In the user's own ids: `("add" | "remove", u, v)` or `("feature", node, column)`. For a new node,
`("inject", node, features)` and perhaps `("label", node, label)` come before its edges."""

EDGE_WORDS = ("add", "remove")


def to_edits(task: Task, target: int, flips: np.ndarray) -> list[Edit]:
    return [_to_edit(task, target, *flip) for flip in flips.tolist()]


def from_edits(task: Task, target: int, edits: Iterable[Edit]) -> np.ndarray:
    flips = [_from_edit(task, target, *edit) for edit in edits]
    return np.array(flips, np.int32).reshape(-1, WIDTH)


def _to_edit(task: Task, target: int, u: int, v: int, kind: int) -> Edit:
    if kind == FEATURE:
        return "feature", task.node_id(target, u), v
    return _word(task, u, v), task.node_id(target, u), task.node_id(target, v)


def _from_edit(task: Task, target: int, word: str, a: Any, b: Any) -> tuple[int, int, int]:
    if word == "feature":
        if not isinstance(b, Integral) or not 0 <= int(b) < 2**30:
            raise ValueError(f"{b!r} is not the number of a feature column")
        return task.node_number(target, a), int(b), FEATURE
    if word == "inject":
        raise ValueError("a new node needs NodeInject-v0 or GlobalInject-v0")
    if word not in EDGE_WORDS:
        raise ValueError(unknown("edit", word, [*EDGE_WORDS, "feature"]))
    u, v = task.node_number(target, a), task.node_number(target, b)
    if word != _word(task, u, v):
        raise ValueError(f"cannot {word} the edge ({a!r}, {b!r}) in this graph")
    return u, v, task.graph.flip_kind


def _word(task: Task, u: int, v: int) -> str:
    return "remove" if task.graph.has_edge(u, v) else "add"
