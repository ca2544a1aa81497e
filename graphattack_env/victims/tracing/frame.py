"""Working out values on some nodes and arcs."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.victims.median import weighted_median
from graphattack_env.victims.tracing import values as kinds
from graphattack_env.victims.tracing.values import By, Space, Value, in_order


class Schedule:
    """The steps to some outputs. A frame must be able to look up the values that `known` marks."""

    def __init__(
        self, outputs: Iterable[Value], known: Callable[[Value], bool] | None = None
    ) -> None:
        self.outputs = list(outputs)
        self.steps = in_order(self.outputs, known)
        last_user = {part: step for step in self.steps for part in step.inputs}
        self.spent: dict[Value, list[Value]] = {step: [] for step in self.steps}
        for part, step in last_user.items():
            if part not in self.outputs:
                self.spent[step].append(part)


class Nodes(NamedTuple):
    ids: Tensor | None  # their numbers in the whole graph, unless they are all of it in order
    size: int
    x: Tensor | None = None  # their features, if values are made from those
    graphs: Tensor | None = None  # the ascending number of each one's graph
    pairs: Tensor | None = None  # (pairs, 2): those whose links are predicted


class Frame:
    """Arcs are listed by their sinks: those that enter node v start at `offsets[v]`."""

    def __init__(
        self,
        nodes: Nodes,
        sources: Tensor,
        offsets: Tensor,
        given: Callable[[kinds.Given], Tensor] | None = None,
    ) -> None:
        self.nodes, self.sources, self.offsets, self.given = nodes, sources, offsets, given
        self.results: dict[Value, Tensor] = {}

    def run(self, schedule: Schedule) -> list[Tensor]:
        for step in schedule.steps:
            self.results[step] = self.compute(step)
            for value in schedule.spent[step]:
                self.results.pop(value, None)
        return [self[value] for value in schedule.outputs]

    def __getitem__(self, value: Value) -> Tensor:
        return self.results[value]

    def compute(self, value: Value) -> Tensor:
        match value:
            case kinds.Apply():
                return self.apply(value)
            case kinds.Constant():
                return self.constant(value)
            case kinds.Fill():
                return value.example.expand(self.count(value.space), *value.example.shape[1:])
            case kinds.Gather(by=By.SOURCE):
                rows, index = self.at_sources(value.inputs[0])
                return rows.index_select(0, index)
            case kinds.Gather():
                return self[value.inputs[0]].index_select(0, self.groups(value.space))
            case kinds.Sum():
                return self.sum(self[value.inputs[0]], value.inputs[0].space)
            case kinds.MaskedSum():
                return self.masked_sum(*value.inputs)
            case kinds.NeighbourSum():
                return self.neighbour_sum(*value.inputs)
            case kinds.Degree():
                return self.degrees(value.example)
            case kinds.NoArcs():
                return self.no_arcs(value.example, *value.inputs)
            case kinds.Maximum():
                return self.maximum(value)
            case kinds.Median():
                return self.median(*(self[part] for part in value.inputs))
            case kinds.Entries():
                return self[value.inputs[0]][self.arc_ids()]
            case kinds.Dense():
                return self.dense(*(self[part] for part in value.inputs))
            case kinds.AtEnd():
                return self[value.inputs[0]][self.pairs[:, value.end]]
            case kinds.Pairs():
                return self.pairs
            case kinds.Given() if self.given is not None:
                return self.given(value)
        given = self.nodes.x if isinstance(value, kinds.Features) else self.nodes.graphs
        assert given is not None
        return given

    @property
    def pairs(self) -> Tensor:
        assert self.nodes.pairs is not None
        return self.nodes.pairs

    @cached_property
    def sinks(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff().long(), output_size=len(self.sources))

    def count(self, space: Space) -> int:
        if space == Space.GRAPHS:
            return int(self.groups(Space.NODES)[-1]) + 1
        if space == Space.PAIRS:
            return len(self.pairs)
        return len(self.sources) if space == Space.ARCS else self.nodes.size

    def groups(self, space: Space) -> Tensor:
        """Each arc's sink, or each node's graph."""
        groups = self.sinks if space == Space.ARCS else self.nodes.graphs
        assert groups is not None
        return groups

    def arc_ids(self) -> tuple[Tensor, Tensor]:
        """Each arc's sink and source, as numbered in the whole graph."""
        ids = self.nodes.ids
        return (self.sinks, self.sources) if ids is None else (ids[self.sinks], ids[self.sources])

    def apply(self, value: kinds.Apply) -> Tensor:
        return value.function(*(self[part] for part in value.inputs))

    def constant(self, value: kinds.Constant) -> Tensor:
        if value.space == Space.WHOLE or self.nodes.ids is None:
            return value.tensor
        return value.tensor.index_select(0, self.nodes.ids)

    def at_sources(self, value: Value) -> tuple[Tensor, Tensor]:
        """Rows of a value of nodes, and the place among them of each arc's source."""
        return self[value], self.sources

    def sum(self, rows: Tensor, space: Space) -> Tensor:
        if space == Space.ARCS:
            return self._bag(rows, torch.arange(len(rows), device=rows.device))
        totals = rows.new_zeros(self.count(Space.GRAPHS), *rows.shape[1:])
        return totals.index_add(0, self.groups(space), rows)

    def neighbour_sum(self, value: Value, scale: Value | None = None) -> Tensor:
        return self._bag(*self.at_sources(value), None if scale is None else self[scale])

    def masked_sum(self, value: Value, kept: Value, scale: Value | None = None) -> Tensor:
        (rows, index), mask = self.at_sources(value), self[kept]
        offsets = F.pad(mask.cumsum(0), (1, 0))[self.offsets].to(self.offsets.dtype)
        places = mask.nonzero()[:, 0]
        fewer = Frame(self.nodes, index.index_select(0, places), offsets)
        return fewer._bag(
            rows, fewer.sources, None if scale is None else self[scale].index_select(0, places)
        )

    def degrees(self, like: Tensor) -> Tensor:
        return self.offsets.diff().to(like.dtype)

    def no_arcs(self, like: Tensor, kept: Value | None = None) -> Tensor:
        assert kept is None  # only relaxed programs have one
        return (self.offsets.diff() == 0).to(like.dtype)

    def maximum(self, value: kinds.Maximum) -> Tensor:
        rows, kept, default = (self[part] for part in value.inputs)
        groups = self.groups(value.inputs[0].space)
        if not isinstance(value.inputs[1], kinds.Fill):
            rows, groups = rows[kept], groups[kept]
        index = column(groups, rows).expand_as(rows)
        return default.scatter_reduce(0, index, rows, "amax", include_self=value.with_default)

    def median(self, arcs: Tensor, weights: Tensor, loops: Tensor, loop_weights: Tensor) -> Tensor:
        messages = torch.cat([arcs, loops])
        numbers = torch.arange(len(messages), device=messages.device)
        edges = torch.stack([numbers, torch.cat([self.sinks, numbers[: len(loops)]])])
        return weighted_median(messages, edges, torch.cat([weights, loop_weights]), len(loops))

    def dense(self, arcs: Tensor, diagonal: Tensor, background: Tensor) -> Tensor:
        matrix = background.expand(len(diagonal), len(diagonal)).diagonal_scatter(diagonal)
        return matrix.index_put((self.sinks, self.sources), arcs)

    def _bag(self, rows: Tensor, index: Tensor, scale: Tensor | None = None) -> Tensor:
        """Each node's sum of the indexed rows. On 16 columns, a scatter takes 8 times as long."""
        if not rows.is_floating_point() or not len(rows):
            totals = rows.new_zeros(self.nodes.size, *rows.shape[1:])
            return totals.index_add(0, self.sinks, rows[index])
        flat = rows.reshape(len(rows), -1).contiguous()
        scale = None if scale is None else scale.contiguous()
        totals = F.embedding_bag(
            index,
            flat,
            self.offsets,
            mode="sum",
            per_sample_weights=scale,
            include_last_offset=True,
        )
        return totals.view(len(totals), *rows.shape[1:])


def column(numbers: Tensor, like: Tensor) -> Tensor:
    """One number a row, shaped to broadcast against other rows."""
    return numbers.view(len(numbers), *[1] * (like.ndim - 1))
