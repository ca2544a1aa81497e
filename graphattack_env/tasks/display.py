"""How a task's cases read in reports, exports and pictures."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from graphattack_env.core.cases import NO_NODE, Cases
from graphattack_env.core.graph import Graph

EDIT_COLUMNS = ["target", "fooled", "step", "edit", "u", "v"]


class Focus(NamedTuple):
    """What a picture of a case is about."""

    starred: list[int]
    flips: np.ndarray  # those whose nodes must be shown
    others: list[int]  # more nodes to show
    hops: int  # how far around all those to look


class Display:
    """The defaults suit cases that are nodes of one graph."""

    aim: ClassVar[str] = "the label of one {split}node at a time"
    unit: ClassVar[str] = "cases"
    whole_is_list: ClassVar[bool] = False  # whether a data set exports as a list of graphs
    case_is_list: ClassVar[bool] = False  # whether one case does
    most_nodes: ClassVar[int] = 40  # in a picture
    ranks_edits: ClassVar[bool] = False  # whether a page ranks those that break most cases

    def __init__(self, graph: Graph, cases: Cases) -> None:
        self.graph, self.cases = graph, cases

    @staticmethod
    def edit_rows(rows: list[tuple[Any, ...]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns and rows of a table of edits, from rows in `EDIT_COLUMNS`."""
        return EDIT_COLUMNS, rows

    @staticmethod
    def edge_rows(rows: list[tuple[Any, Any]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The same for a table of edges, from pairs of ids."""
        return ["source", "target"], rows

    @staticmethod
    def typed(case_id: Any) -> str:
        """A case's id as it is typed on the command line."""
        return str(case_id)

    @staticmethod
    def case_title(labels: str, case_id: Any, text: Callable[[Any], str]) -> str:
        return f"{labels.title()} {text(case_id)}"

    def attributes(
        self, part: int, y: np.ndarray | None, masks: dict[str, Any], target: int | None
    ) -> dict[str, Any]:
        """What a PyG `Data` of one part holds beside its graph, for one case or for all."""
        return self._node_ids(part) | ({} if y is None else {"y": y}) | masks

    def node_labels(self, target: int, known: np.ndarray) -> dict[int, int]:
        """For a case's nodes that have a known label, the cases that hold it."""
        return {v: v for v in np.flatnonzero(known).tolist()}

    def graph_labels(self, target: int, known: np.ndarray) -> dict[str, int]:
        return {}

    def focus(self, target: int, flips: np.ndarray) -> Focus:
        centres = np.setdiff1d(self.cases.centres[target], NO_NODE)
        return Focus(centres.tolist(), flips, [], hops=2)

    def colours(self, target: int, nodes: list[int], predictions: np.ndarray) -> np.ndarray | None:
        """The group of each shown node, if they have any."""
        return predictions[nodes]

    def colour_name(self, group: int, class_name: Callable[[int], str]) -> str:
        return f"predicted {class_name(group)}"

    def node_name(self, node_id: Any) -> Any:
        return node_id

    def title(self, story: Callable[[], str], flips: np.ndarray) -> str:
        """`story` tells the case's predictions before and after the flips."""
        return story()

    def _node_ids(self, part: int) -> dict[str, Any]:
        ids, nodes = self.graph.ids, self.graph.nodes_in(part)
        return {} if ids is None else {"node_ids": ids[nodes.start : nodes.stop].tolist()}
