"""The label of one graph among many."""

from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.cases import Cases
from graphattack_env.core.storage import content_hash
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Trait
from graphattack_env.observations.graphs import GraphObserver
from graphattack_env.tasks.display import Display, Focus
from graphattack_env.tasks.task import Task

SHOWN_WHOLE = 40  # nodes


class GraphDisplay(Display):
    aim = "the label of one {split}graph at a time"
    whole_is_list = True

    def attributes(
        self, part: int, y: np.ndarray | None, masks: dict[str, Any], target: int | None
    ) -> dict[str, Any]:
        return self._node_ids(part) | ({} if y is None else {"y": y[[part]]})

    def node_labels(self, target: int, known: np.ndarray) -> dict[int, int]:
        return {}

    def graph_labels(self, target: int, known: np.ndarray) -> dict[str, int]:
        return {"y": target} if known[target] else {}

    def focus(self, target: int, flips: np.ndarray) -> Focus:
        nodes = list(self.graph.nodes_in(target))
        if len(nodes) > SHOWN_WHOLE:
            nodes = [] if len(flips) else nodes[:1]
        return Focus([], flips, nodes, hops=SHOWN_WHOLE)

    def colours(self, target: int, nodes: list[int], predictions: np.ndarray) -> np.ndarray:
        return np.full(len(nodes), predictions[target])


class GraphTask(Task):
    """Case i is part i of the graph, and has no centre."""

    name = labels = "graph"
    traits = frozenset({Trait.ONE_GRAPH_A_CASE, Trait.ONE_TARGET})
    observer = GraphObserver
    display = GraphDisplay

    @cached_property
    def cases(self) -> Cases:
        return Cases.of(self.graph.parts[:-1], self.graph.parts[1:])

    @cached_property
    def digest(self) -> str:
        return content_hash(*self.graph.adjacency, self.graph.parts)

    def subgraph(self, cases: np.ndarray, flips: np.ndarray) -> Subgraph:
        subgraph = super().subgraph(cases, flips)
        return subgraph._replace(batch=np.zeros(len(subgraph.nodes), np.int64))

    def watched_nodes(self, target: int) -> np.ndarray:
        return np.array(self.nodes_of(target))

    def _find_node(self, nodes: range, name: Any) -> int:
        """Two graphs may use one name."""
        assert self.graph.ids is not None
        return nodes[self.graph.ids[nodes.start : nodes.stop].tolist().index(name)]
