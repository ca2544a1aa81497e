"""The keyword `new_edge`: the values of an added edge, as a dict or as a function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphattack_env.core.arcs import WEIGHT, Values
from graphattack_env.core.naming import unknown
from graphattack_env.core.new_edge import NewEdge
from graphattack_env.data.arrays import as_array
from graphattack_env.data.as_given import unit_weight
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.export import bare_graph

MOST_REMEMBERED = 200_000  # arcs


def with_new_edge(dataset: Dataset, given: Mapping[str, Any] | Callable[..., Any]) -> Dataset:
    """A graph without weights gets weights of 1, if a new edge is to have another."""
    if not (callable(given) or isinstance(given, Mapping)):
        raise TypeError(
            f"new_edge must be a dict such as {{'edge_weight': 1}}, or a function, not {given!r}"
        )
    if dataset.task.takes_no_values:
        raise ValueError("the snapshots of a history have no weights or attributes for new_edge")
    graph = dataset.graph
    example = _Caller(given, dataset).example() if callable(given) else given
    if WEIGHT in example and WEIGHT not in graph.value_keys:
        ones = np.ones(graph.arcs.ends.shape[1], np.float32)
        graph = graph.listing(replace(graph.arcs, values=graph.arcs.values | {WEIGHT: ones}))
    row = unit_weight(graph.arcs.values) | _checked(example, graph.arcs.values)
    new_edge = _Computed(row, _Caller(given, dataset)) if callable(given) else NewEdge(row)
    return dataset.on(replace(graph, new_edge=replace(new_edge, given=given)))


class _Caller:
    """Calls `f(u, v)` or `f(graph, u, v)`, with the numbers that the nodes have in their graph."""

    def __init__(self, function: Callable[..., Any], dataset: Dataset) -> None:
        self.function, self.dataset = function, dataset.without_labels()
        parameters = inspect.signature(function).parameters.values()
        self.takes_graph = sum(p.default is p.empty for p in parameters) != 2
        self._latest: dict[int, Any] = {}

    def example(self) -> Mapping[str, Any]:
        """For some two nodes of one graph."""
        first = int(self.dataset.graph.parts[np.diff(self.dataset.graph.parts).argmax()])
        return self(first, first + 1)

    def __call__(self, source: int, sink: int) -> Mapping[str, Any]:
        graph = self.dataset.graph
        part = int(graph.part_of(source))
        arguments = [source - int(graph.parts[part]), sink - int(graph.parts[part])]
        if self.takes_graph:
            latest = self._latest
            if part not in latest:
                latest = self._latest = {part: bare_graph(self.dataset, part)}
            arguments.insert(0, latest[part])
        values = self.function(*arguments)
        if not isinstance(values, Mapping):
            raise TypeError(f"the function new_edge must return a dict of values, not {values!r}")
        return values


@dataclass(frozen=True, eq=False)
class _Computed(NewEdge):
    """`row` has the shape and the type of each value."""

    caller: Any = None
    _known: dict[tuple[int, int], Values] = field(default_factory=dict)

    def values(self, ends: np.ndarray) -> Values:
        rows = [self._row(arc) for arc in zip(*ends.tolist(), strict=True)]
        return {
            key: np.array([row[key] for row in rows], like.dtype).reshape(-1, *like.shape)
            for key, like in self.row.items()
        }

    def _row(self, arc: tuple[int, int]) -> Values:
        if (row := self._known.get(arc)) is None:
            like = {key: value[None] for key, value in self.row.items()}
            row = unit_weight(like) | _checked(self.caller(*arc), like)
            if missing := self.row.keys() - row.keys():
                raise ValueError(f"the function new_edge gives {min(missing)} for some edges only")
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
            self._known[arc] = row
        return row


def _checked(given: Mapping[str, Any], values: Values) -> Values:
    """One row for each key, in the shape and the type of the other arcs' rows."""
    row = {}
    for key, value in given.items():
        if key not in values:
            raise ValueError(unknown("key of the edges in new_edge", key, {*values, WEIGHT}))
        numbers, like = as_array(value), values[key]
        if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
            raise ValueError(f"new_edge's {key} must be finite numbers, not {value!r}")
        if numbers.size != np.prod(like.shape[1:]):
            raise ValueError(
                f"new_edge's {key} has shape {numbers.shape}, and each edge's has {like.shape[1:]}"
            )
        row[key] = numbers.reshape(like.shape[1:]).astype(like.dtype)
        if like.dtype.kind != "f" and (row[key].ravel() != numbers.ravel()).any():
            raise ValueError(f"new_edge's {key} is {value!r}, and the edges hold {like.dtype}")
    return row
