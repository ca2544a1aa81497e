"""The label of one node of one graph."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.cases import Cases
from graphattack_env.core.storage import content_hash
from graphattack_env.core.traits import Trait
from graphattack_env.observations.nodes import NodeObserver
from graphattack_env.observations.observer import Observer
from graphattack_env.tasks.display import Display
from graphattack_env.tasks.task import Task, listed


class NodeTask(Task):
    """Case v is node v, which is its own centre."""

    name = labels = "node"
    traits = frozenset({Trait.NODE_LABELS, Trait.ONE_GRAPH_A_CASE, Trait.ONE_TARGET, Trait.CENTRES})
    observer: ClassVar[type[Observer]] = NodeObserver
    display = Display

    @cached_property
    def cases(self) -> Cases:
        nodes = np.arange(self.graph.parts[-1])
        return Cases.of(np.zeros_like(nodes), np.full_like(nodes, len(nodes)), nodes[:, None])

    @cached_property
    def digest(self) -> str:
        return content_hash(*self.graph.adjacency, np.zeros(0, np.int64))

    def case_id(self, target: int) -> Any:
        return int(target) if self.graph.ids is None else self.graph.ids[target]

    def case_ids(self, targets: np.ndarray) -> np.ndarray:
        return targets if self.graph.ids is None else self.graph.ids[targets]

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        if self.graph.ids is None:
            return super().case_numbers(ids)
        return np.array([self.node_number(0, name) for name in listed(ids)], np.int64)

    def output_rows(self, cases: np.ndarray) -> np.ndarray:
        return cases
