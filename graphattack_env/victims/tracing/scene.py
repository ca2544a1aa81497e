"""The graph on which a model is watched."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.values import STATIC, Space, Value, constant


class Guard(NamedTuple):
    """The model took a maximum over the whole graph, and went on as if that were `peak`."""

    value: Value  # of nodes
    peak: Tensor  # one row


class Meaning(Enum):
    """Of a value of integers."""

    SOURCE = "each arc's source"
    SINK = "each arc's sink"
    NODE = "each node itself"
    GRAPH = "each node's graph"
    ENTRY = "each arc's place in a flattened matrix, in the row of its sink"
    TRANSPOSED_ENTRY = "the same in the row of its source"
    DIAGONAL_ENTRY = "the same for each node's loop"


@dataclass
class Scene:
    nodes: Nodes
    device: torch.device
    guards: list[Guard] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why the values may hold for this graph alone
    _meanings: dict[Value, Meaning | None] = field(default_factory=dict)

    @cached_property
    def ids(self) -> Value:
        return constant(torch.arange(self.nodes.size, device=self.device), Space.NODES)

    def count(self, space: Space) -> int:
        return self._frame.count(space)

    def static_rows(self, value: Value) -> Tensor | None:
        """Of a value that no edit changes. The arcs here leave and enter every node once."""
        return self._frame.run(Schedule([value]))[0] if value.reach == STATIC else None

    def meaning(self, value: Value) -> Meaning | None:
        if value not in self._meanings:
            self._meanings[value] = self._find_meaning(value)
        return self._meanings[value]

    def _find_meaning(self, value: Value) -> Meaning | None:
        if value.example.dtype not in (torch.int32, torch.int64) or value.space == Space.GRAPHS:
            return None
        if (rows := self.static_rows(value)) is None:
            return None
        count, sources, sinks = self.nodes.size, self._frame.sources, self._frame.sinks
        known: dict[Meaning, Tensor | None] = {
            Meaning.NODE: sinks,
            Meaning.GRAPH: self.nodes.graphs,
            Meaning.DIAGONAL_ENTRY: sinks * (count + 1),
        }
        if value.space == Space.ARCS:
            known = {
                Meaning.SOURCE: sources,
                Meaning.SINK: sinks,
                Meaning.ENTRY: sinks * count + sources,
                Meaning.TRANSPOSED_ENTRY: sources * count + sinks,
            }
        for meaning, numbers in known.items():
            if numbers is not None and (rows.movedim(0, -1) == numbers).all():
                return meaning
        return None

    @cached_property
    def _frame(self) -> Frame:
        """One cycle through all nodes, in a random order."""
        cycle = torch.randperm(self.nodes.size, generator=torch.Generator().manual_seed(0))
        sources = torch.empty_like(cycle).index_put((cycle,), cycle.roll(1))
        offsets = torch.arange(self.nodes.size + 1, device=self.device)
        return Frame(self.nodes, sources.to(self.device), offsets)
