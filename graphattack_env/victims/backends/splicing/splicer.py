"""A local value under edits: a few new rows, spliced into tables of the clean graph's."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.flips import is_edge, is_feature, keep_in_batch, no_flips, touched_nodes
from graphattack_env.core.graph import Graph
from graphattack_env.core.nodeset import workspace
from graphattack_env.data.tensors import in_layout, rows_of
from graphattack_env.victims.backends.splicing.given import (
    ListedArcs,
    Listing,
    flips_of_slots,
    slots_of,
)
from graphattack_env.victims.backends.splicing.lists import NODES, Places, StageLists, list_stages
from graphattack_env.victims.backends.splicing.stage import (
    Stage,
    StageFrame,
    from_constants,
    unedited,
)
from graphattack_env.victims.inputs import ValueForm
from graphattack_env.victims.tracing.frame import Schedule
from graphattack_env.victims.tracing.values import (
    STATIC,
    Features,
    Fill,
    Gather,
    NeighbourSum,
    Space,
    Value,
    in_order,
)

CELLS = 2**21  # of the widest value, in one run of a stage
SHRINKING = 8
MOST_ARCS = 2**21  # in one run of all stages


class Changed(NamedTuple):
    """Rows of the value, with the node and the query of each."""

    rows: Tensor
    nodes: np.ndarray
    queries: np.ndarray


class Splicer:
    """It keeps queries' rows in its tables, so only one thread at a time may use it."""

    def __init__(self, outputs: list[Value], graph: Graph, x: Tensor, form: ValueForm) -> None:
        self.outputs, self.graph, self.x, self.form = outputs, graph, x, form
        self.adjacency = slots_of(graph)
        self.depth, steps = max(value.reach for value in outputs), in_order(outputs)
        self.stored = list(dict.fromkeys([*_read_later(steps), *outputs]))
        self.of_arcs = dict.fromkeys(_worth_keeping(steps))
        self.stages = [self._schedule(stage) for stage in range(self.depth + 1)]
        self.reads_x = any(isinstance(step, Features) for step in steps)
        work = (step for schedule in self.stages for step in schedule.steps)
        self.room = min(_room_for(work), MOST_ARCS // len(self.stages) + 1)
        self.tables: dict[Value, Tensor] = {}
        self._make_room(self.room)
        self._fill_tables()

    def clean(self, value: Value) -> Tensor:
        return self.tables[value][: self.graph.num_nodes]

    def changed(self, targets: np.ndarray, batch: np.ndarray) -> Iterator[Changed]:
        """The last stage's output at each target, for as many queries at a time as fit."""
        edited = touched_nodes(batch).reshape(len(batch), -1)
        edges = (
            batch if (batch[is_feature(batch)].size == 0) else keep_in_batch(batch, is_edge(batch))
        )
        sets, counts = workspace(self.graph.num_nodes)[0], np.empty_like(self.lists.counts)
        start, of_slots = 0, flips_of_slots(self.graph, edges)
        while start < len(targets):
            rest = targets[start:], of_slots[start:], edited[start:]
            taken = list_stages(self.adjacency, *rest, self.lists, sets, counts)
            if not taken:
                self._make_room(2 * (self.lists.offsets.shape[1] - 1))
                continue
            rows = self._run(
                counts.tolist(), batch[start : start + taken], edges[start : start + taken]
            )
            nodes, owners = (
                self.lists.nodes.ids[-1, : len(rows)],
                self.lists.queries[-1, : len(rows)],
            )
            yield Changed(rows, nodes, start + owners)
            start += taken

    def coverage(self, targets: np.ndarray, batch: np.ndarray) -> float:
        """The share of all nodes that a stage of such a query works on, on average."""
        listed = 0
        for query in range(len(targets)):
            for _ in self.changed(targets[[query]], batch[[query]]):
                listed += self.lists.counts[:, NODES].sum()
        return listed / (len(targets) * len(self.stages) * self.graph.num_nodes)

    def _schedule(self, stage: int) -> Schedule:
        def is_in_a_table(value: Value) -> bool:
            is_of_nodes = value.space == Space.NODES and not isinstance(value, Fill)
            return (is_of_nodes and value.reach < stage) or value in self.of_arcs

        return Schedule([value for value in self.stored if value.reach == stage], is_in_a_table)

    def _make_room(self, room: int) -> None:
        nodes = self.graph.num_nodes
        self.lists = StageLists.with_room(len(self.stages), room, nodes)
        for value in self.stored:
            table = value.example.new_empty(nodes + room, *value.example.shape[1:])
            if value in self.tables:
                table[:nodes] = self.clean(value)
            self.tables[value] = table

    def _fill_tables(self) -> None:
        indptr = self.adjacency.indptr
        for value in self.of_arcs:
            self.tables[value] = value.example.new_empty(indptr[-1], *value.example.shape[1:])
            for start, stop, frame in self._clean_frames(_room_for(in_order([value]))):
                rows = frame.run(from_constants(value))[0]
                self.tables[value][indptr[start] : indptr[stop]] = rows
        for stage, schedule in enumerate(self.stages):
            for start, stop, frame in self._clean_frames(self.room):
                if self.reads_x and not stage:
                    frame.nodes = frame.nodes._replace(x=self._features(np.arange(start, stop)))
                for value, rows in zip(schedule.outputs, frame.run(schedule), strict=True):
                    self.tables[value][start:stop] = rows

    def _clean_frames(self, room: int) -> Iterator[tuple[int, int, StageFrame]]:
        """A range of nodes at a time, so that no message is ever held for all arcs."""
        indptr, indices = self.adjacency
        work = indptr + np.arange(len(indptr))
        cuts = np.unique([*np.searchsorted(work, np.arange(0, work[-1], room)), len(work) - 1])
        for start, stop in itertools.pairwise(cuts):
            nodes = np.arange(start, stop, dtype=np.int32)
            arcs = np.arange(indptr[start], indptr[stop], dtype=np.int32)
            offsets = (indptr[start : stop + 1] - indptr[start]).astype(np.int32)
            stage = Stage(unedited(nodes), unedited(indices[arcs]), arcs, offsets)
            yield start, stop, self._frame(stage, np.zeros_like(nodes), no_flips()[None])

    def _frame(self, stage: Stage, queries: np.ndarray, edges: np.ndarray) -> StageFrame:
        listing = Listing(stage.nodes.ids, queries, stage.offsets, stage.sources.ids, stage.arcs)
        given = ListedArcs(self.graph, self.form, listing, edges)
        return StageFrame(self.tables, stage, self.x.device, given)

    def _run(self, counts: list[list[int]], batch: np.ndarray, edges: np.ndarray) -> Tensor:
        """`edges` is the batch without its feature flips."""
        lists, results = self.lists, []
        for stage, (schedule, (count, arcs)) in enumerate(zip(self.stages, counts, strict=True)):
            if not count:
                continue
            nodes = Places(*(array[stage, :count] for array in lists.nodes))
            sources = Places(*(array[stage, :arcs] for array in lists.sources))
            listed = Stage(
                nodes, sources, lists.arcs[stage, :arcs], lists.offsets[stage, : count + 1]
            )
            frame = self._frame(listed, lists.queries[stage, :count], edges)
            if self.reads_x and not stage:
                x = self._edited_features(nodes.ids, lists.queries[0, :count], batch)
                frame.nodes = frame.nodes._replace(x=x)
            results = frame.run(schedule)
            if stage < self.depth:
                slots = torch.from_numpy(nodes.slots).to(self.x.device, torch.long)
                for value, rows in zip(schedule.outputs, results, strict=True):
                    self.tables[value].index_copy_(0, slots, rows)
        return results[-1] if counts[-1][0] else self.clean(self.outputs[-1])[:0]

    def _features(self, nodes: np.ndarray) -> Tensor:
        return in_layout(rows_of(self.x, nodes.astype(np.int64)), torch.strided)

    def _edited_features(self, nodes: np.ndarray, queries: np.ndarray, batch: np.ndarray) -> Tensor:
        x, flips = self._features(nodes), batch[queries]
        rows, places = np.nonzero(is_feature(flips) & (flips[..., 0] == nodes[:, None]))
        flat, columns = x.view(len(x), -1), flips[rows, places, 1].astype(np.int64)
        flat[rows, columns] = (flat[rows, columns] == 0).to(x.dtype)
        return x


def _room_for(steps: Iterable[Value]) -> int:
    """How many arcs to take at once. A node has several."""
    widths = (
        step.width // 4 if step.space == Space.NODES else step.width
        for step in steps
        if step.space != Space.WHOLE
    )
    return max(64, CELLS // max(16, *widths))


def _worth_keeping(steps: list[Value]) -> Iterator[Value]:
    """Static values of arcs that are far smaller than their inputs, as similarities are."""
    needed = (part for step in steps if step.reach != STATIC for part in step.inputs)
    for value in needed:
        if value.space == Space.ARCS and value.reach == STATIC:
            widest = max(part.width for part in in_order([value]) if part.space == Space.ARCS)
            if widest >= SHRINKING * value.width:
                yield value


def _read_later(steps: list[Value]) -> Iterator[Value]:
    """Values of nodes that neighbours need, or a later stage. Any stage may work on arcs."""
    for step in steps:
        for part in step.inputs:
            if part.space != Space.NODES or part.reach == STATIC:
                continue
            if step.reach > part.reach or isinstance(step, Gather | NeighbourSum):
                yield part
