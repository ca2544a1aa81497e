"""One set of edits against the labels of many nodes: the global task."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from graphattack_env.core.flips import touched_nodes, unpad
from graphattack_env.core.traits import Trait
from graphattack_env.observations.all_nodes import AllNodesObserver
from graphattack_env.tasks.display import Display, Focus
from graphattack_env.tasks.node import NodeTask
from graphattack_env.tasks.task import Scorer, Task


class AllNodesDisplay(Display):
    aim = "as many labels of the {split}nodes as it can, with one set of edits"
    unit = "nodes"

    def focus(self, target: int, flips: np.ndarray) -> Focus:
        """On the node with the most edits."""
        nodes = touched_nodes(flips)
        busiest = int(np.bincount(nodes.ravel()).argmax()) if len(flips) else target
        return super().focus(busiest, flips[(nodes == busiest).any(axis=1)])

    def title(self, story: Callable[[], str], flips: np.ndarray) -> str:
        return f"{len(flips):,} edits: around the node with the most"


@dataclass(frozen=True, eq=False)
class AllNodesTask(NodeTask):
    """The whole `group` is at stake whichever node is the target, which only heads a window."""

    group: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    name = "global"
    traits = frozenset({Trait.NODE_LABELS, Trait.ONE_GRAPH_A_CASE, Trait.MANY_TARGETS})
    observer = AllNodesObserver
    display = AllNodesDisplay
    failure_reward = 0.0

    @classmethod
    def of(cls, task: Task) -> Task:
        return cls(task.graph)

    def about(self, judged: np.ndarray) -> Self:
        return replace(self, group=judged)

    def targets(self, judged: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        any_node = self.report_numbers(["all"])
        return any_node, any_node

    def at_stake(self, targets: Any) -> Any:
        return np.broadcast_to(self.group, (*np.shape(targets), len(self.group)))

    def outputs(self, scorer: Scorer, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        return np.array([scorer.everywhere(unpad(flips))[self.group] for flips in batch])

    def plain_outputs(self, scorer: Scorer, target: int, flips: np.ndarray) -> np.ndarray:
        return scorer.everywhere(flips)[self.group]

    def own_outputs(self, outputs: np.ndarray, clean: np.ndarray) -> np.ndarray:
        return clean

    def success(self, won: np.ndarray) -> np.ndarray:
        return won.mean(axis=-1)

    def damage(self, won: np.ndarray, margins: np.ndarray | None) -> np.ndarray:
        """The share that has fallen. Margins break ties, and count for less than one node."""
        tie_break = 0.0 if margins is None else -np.tanh(margins).mean(axis=-1) / 4
        return (won.sum(axis=-1) + tie_break) / len(self.group)

    def watched_nodes(self, target: int) -> np.ndarray:
        return np.sort(self.group)

    def report_id(self, target: int) -> Any:
        return "all"

    def report_numbers(self, ids: list[Any]) -> np.ndarray:
        return np.zeros(1, np.int64)

    def group_ids(self) -> list[Any] | None:
        return [self.case_id(v) for v in self.group]
