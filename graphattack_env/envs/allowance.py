"""The keyword `allow`: the user's own test of an edited graph."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch_geometric.data import Data

from graphattack_env.core.flips import flip_set, is_feature, is_injection
from graphattack_env.core.graph import Graph
from graphattack_env.core.references import name_of
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.export import bare_graph, edge_tensors

MOST_ANSWERS, MOST_GRAPHS = 500_000, 2048  # that are remembered


class Allowance:
    """Asks once about each edited graph. In a history, that is each snapshot with an edit."""

    def __init__(self, function: Callable[[Data], Any], dataset: Dataset) -> None:
        self.function, self.name = function, name_of(function)
        self._dataset, self._graph = dataset.without_labels(), dataset.graph
        self._answers: dict[tuple[int, bytes], bool] = {}
        self._clean: dict[int, Data] = {}

    def __call__(self, target: int, flips: np.ndarray) -> bool:
        """Without flips, it asks about the clean graph."""
        parts = self._graph.parts_in(self._dataset.task.nodes_of(target))
        if len(parts) == 1 or not len(flips):
            return all(self._answer(part, flips) for part in parts)
        edited = self._graph.part_of(flips[:, 0])
        return all(self._answer(part, flips[edited == part]) for part in set(edited.tolist()))

    def _answer(self, part: int, flips: np.ndarray) -> bool:
        key = part, flip_set(flips)
        if (answer := self._answers.get(key)) is None:
            if len(self._answers) >= MOST_ANSWERS:
                self._answers.clear()
            answer = self._answers[key] = self._ask(self._edited(part, flips))
        return answer

    def _ask(self, data: Data) -> bool:
        missing = [key for key in self._graph.unknown_keys if key not in data]
        x, version = data.x, data.x._version
        try:
            answer = self.function(data)
        except Exception as error:
            if not missing:
                raise
            raise ValueError(
                f"allow fails on a graph with a new edge, which has no {missing[0]}. Give it one "
                f"with new_edge={{{missing[0]!r}: ...}}"
            ) from error
        if x._version != version:
            raise ValueError("allow has changed the features that it was given; copy them first")
        if answer is None or math.prod(np.shape(answer)) != 1:
            raise TypeError(f"allow must return True or False, not {answer!r}")
        return bool(answer)

    def _edited(self, part: int, flips: np.ndarray) -> Data:
        """It shares all but its edges with the clean graph, which is far quicker than a copy."""
        if is_injection(flips).any():
            wide, edges = self._dataset.with_new_nodes(flips)
            return _with_ids(bare_graph(wide, part, edges), wide.graph, part)
        if (clean := self._clean.get(part)) is None:
            if len(self._clean) >= MOST_GRAPHS:
                self._clean.clear()
            clean = self._clean[part] = self._without_edges(part, flips[:0])
        data = self._without_edges(part, flips) if is_feature(flips).any() else copy.copy(clean)
        for key, tensor in edge_tensors(self._dataset, self._graph.nodes_in(part), flips).items():
            data[key] = tensor
        return data

    def _without_edges(self, part: int, flips: np.ndarray) -> Data:
        data = bare_graph(self._dataset, part, flips)
        for key in self._graph.value_keys:
            del data[key]
        return _with_ids(data, self._graph, part)


def _with_ids(data: Data, graph: Graph, part: int) -> Data:
    if graph.ids is not None:
        nodes = graph.nodes_in(part)
        data.node_ids = graph.ids[nodes.start : nodes.stop].tolist()
    return data
