"""The graph on which a model is watched."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.operation import name_of
from graphattack_env.victims.tracing.values import (
    STATIC,
    Entries,
    Gather,
    Space,
    Value,
    constant,
    in_order,
)

SEPARATE = ("add", "cat", "stack", "sub")  # operations after which two ends can still be told apart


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
    FIRST = "each pair's first node"
    SECOND = "each pair's second node"
    ENTRY = "each arc's place in a flattened matrix, in the row of its sink"
    TRANSPOSED_ENTRY = "the same in the row of its source"
    DIAGONAL_ENTRY = "the same for each node's loop"


@dataclass
class Scene:
    nodes: Nodes
    device: torch.device
    has_repeats: bool = False  # whether two arcs may join the same nodes in the same direction
    guards: list[Guard] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why the values may hold for this graph alone
    _meanings: dict[Value, Meaning | None] = field(default_factory=dict)

    @cached_property
    def ids(self) -> Value:
        return constant(torch.arange(self.nodes.size, device=self.device), Space.NODES)

    def count(self, space: Space) -> int:
        return self._probes[0].count(space)

    def static_rows(self, value: Value) -> Tensor | None:
        """Of a value of nodes, if no edit changes it."""
        return self._probes[0].run(Schedule([value]))[0] if value.reach == STATIC else None

    def meaning(self, value: Value) -> Meaning | None:
        if value not in self._meanings:
            self._meanings[value] = self._find_meaning(value)
        return self._meanings[value]

    def by_one_end(self, value: Value) -> tuple[Meaning, Tensor] | None:
        """For an index of arcs that follows from one of their ends, which, and each node's."""
        if value.space != Space.ARCS or (found := self._numbers(value)) is None:
            return None
        (first, second), sources = found, self._probes[0].sources
        if torch.equal(first, second):
            return Meaning.SINK, first
        is_by_source = torch.equal(first[sources], second)
        return (Meaning.SOURCE, first[sources.argsort()]) if is_by_source else None

    def _find_meaning(self, value: Value) -> Meaning | None:
        if (found := self._numbers(value)) is None:
            return None
        size, sinks = self.nodes.size, self._probes[0].sinks
        sources = torch.stack([probe.sources for probe in self._probes])
        known: dict[Meaning, Tensor | None] = {
            Meaning.NODE: sinks,
            Meaning.GRAPH: self.nodes.graphs,
            Meaning.DIAGONAL_ENTRY: sinks * (size + 1),
        }
        if value.space == Space.ARCS:
            known = {
                Meaning.SOURCE: sources,
                Meaning.SINK: sinks,
                Meaning.ENTRY: sinks * size + sources,
                Meaning.TRANSPOSED_ENTRY: sources * size + sinks,
            }
        if value.space == Space.PAIRS:
            known = {Meaning.FIRST: sources, Meaning.SECOND: sinks}
        fitting = (
            m for m, numbers in known.items() if numbers is not None and (found == numbers).all()
        )
        return next(fitting, None)

    def _numbers(self, value: Value) -> Tensor | None:
        """On each probe, the one integer in each row of a static value."""
        is_an_index = value.example.dtype in (torch.int32, torch.int64) and value.reach == STATIC
        if not is_an_index or value.space == Space.GRAPHS or _mixes_ends(value):
            return None
        numbers = []
        for probe in self._probes:
            rows = probe.run(Schedule([value]))[0]
            columns = rows.movedim(0, -1)
            numbers.append(columns[(0,) * (rows.ndim - 1)])
            if not (columns == numbers[-1]).all():
                return None
        return torch.stack(numbers)

    @cached_property
    def _probes(self) -> list[Frame]:
        """Arcs that leave and enter every node once: one step along a random cycle, and two.

        They serve as the pairs too.
        """
        cycle = torch.randperm(self.nodes.size, generator=torch.Generator().manual_seed(0))
        sources = torch.empty_like(cycle).index_put((cycle,), cycle.roll(1)).to(self.device)
        offsets = torch.arange(self.nodes.size + 1, device=self.device)
        return [
            Frame(
                self.nodes._replace(pairs=torch.stack([others, offsets[:-1]], 1)), others, offsets
            )
            for others in (sources, sources[sources])
        ]


def _mixes_ends(value: Value) -> bool:
    """Whether it might treat some pair of nodes in a way of its own, which few arcs would show."""
    for step in in_order([value], lambda part: part.space != Space.ARCS):
        varying = [
            part for part in step.inputs if any(isinstance(v, Gather) for v in in_order([part]))
        ]
        if isinstance(step, Entries) or (len(varying) > 1 and name_of(step) not in SEPARATE):
            return True
    return False
