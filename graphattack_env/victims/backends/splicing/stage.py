"""The frame of one stage, which finds the values of earlier ones in tables."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import NEW
from graphattack_env.victims.backends.splicing.given import ListedArcs
from graphattack_env.victims.backends.splicing.lists import FAR, Places
from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.values import STATIC, Constant, Fill, Space, Value


class Stage(NamedTuple):
    """Some nodes and the arcs that enter them. See `StageLists`."""

    nodes: Places
    sources: Places
    arcs: np.ndarray
    offsets: np.ndarray


def unedited(ids: np.ndarray) -> Places:
    return Places(ids, ids, np.array([FAR]))


class _Lookup:
    """The rows of some nodes in any table. A query has its own within the table's reach."""

    def __init__(self, places: Places, device: torch.device) -> None:
        self.places, self.device = places, device
        self.known: dict[int, Tensor] = {}

    def index(self, reach: int) -> Tensor:
        if reach not in self.known:
            ids, slots, distances = self.places
            index = ids if reach == STATIC else np.where(distances <= reach, slots, ids)
            self.known[reach] = torch.from_numpy(index).to(self.device)
        return self.known[reach]


class StageFrame(Frame):
    def __init__(
        self,
        tables: dict[Value, Tensor],
        stage: Stage,
        device: torch.device,
        given: ListedArcs | None = None,
    ) -> None:
        self.tables, self.stage, self.device = tables, stage, device
        self.own, self.neighbours = _Lookup(stage.nodes, device), _Lookup(stage.sources, device)
        ids, offsets = self.own.index(STATIC), torch.from_numpy(stage.offsets).to(device)
        super().__init__(Nodes(ids, len(ids)), self.neighbours.index(STATIC), offsets, given)

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self.results and value.space == Space.ARCS:
            self.results[value] = self._of_arcs(value)
        elif value not in self.results:
            self.results[value] = self._table(value).index_select(0, self.own.index(value.reach))
        return self.results[value]

    def at_sources(self, value: Value) -> tuple[Tensor, Tensor]:
        if isinstance(value, Fill):
            return value.example, torch.zeros_like(self.sources)
        return self._table(value), self.neighbours.index(value.reach)

    def arc_ids(self) -> tuple[Tensor, Tensor]:
        return self.own.index(STATIC)[self.sinks], self.sources

    def _table(self, value: Value) -> Tensor:
        return value.tensor if isinstance(value, Constant) else self.tables[value]

    def _of_arcs(self, value: Value) -> Tensor:
        """A static value: looked up for the clean graph's arcs, and worked out for new ones."""
        rows = self.tables[value][torch.from_numpy(self.stage.arcs).to(self.device)]
        if len(new := np.flatnonzero(self.stage.arcs == NEW)):
            sinks = self.stage.nodes.ids[self.stage.offsets.searchsorted(new, "right") - 1]
            ends = unedited(sinks), unedited(self.stage.sources.ids[new])
            alone = Stage(*ends, self.stage.arcs[new], np.arange(len(new) + 1, dtype=np.int32))
            rows[new] = StageFrame({}, alone, self.device).run(from_constants(value))[0]
        return rows


def from_constants(value: Value) -> Schedule:
    """The steps to a static value of arcs."""
    return Schedule([value], lambda part: isinstance(part, Constant) and part.space == Space.NODES)
