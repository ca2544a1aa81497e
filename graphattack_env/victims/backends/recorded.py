"""What the backends that run a model's recorded operations have in common."""

import threading
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.flips import WIDTH, arc_keys, is_edge, is_feature, is_injection, pair_keys
from graphattack_env.victims.backends.backend import Backend, EdgeFilter, through_filter
from graphattack_env.victims.backends.splicing.splicer import Splicer
from graphattack_env.victims.tracing.tracer import OneGraphTracer, Tracer
from graphattack_env.victims.tracing.values import Value

ROUNDING = 1e-6  # by which a guarded maximum may differ, relative to its size


class Recorded(Backend):
    """A query that its program may not hold for gets NaN, which leaves it to the plain model."""

    def __init__(self, tracer: Tracer, edge_filter: EdgeFilter | None) -> None:
        assert tracer.program is not None
        self.tracer, self.edge_filter, self.program = tracer, edge_filter, tracer.program
        self.graph, self.model = tracer.dataset.graph, tracer.model
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tracer, self.edge_filter)

    def serves(self, batch: np.ndarray) -> bool:
        takes_features = self.tracer.varies_x or not is_feature(batch).any()
        return takes_features and not is_injection(batch).any()

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        batch = through_filter(batch, self.edge_filter)
        with self._lock, torch.no_grad():
            try:
                outputs, holds = self.outputs(targets, batch)
            except (IndexError, RuntimeError):  # as from a degree past the end of a table
                like = self.program.output.example
                outputs = like.new_zeros(len(targets), like.shape[1])
                holds = np.zeros(len(targets), bool)
        return self.as_scores(outputs, holds)

    def as_scores(self, outputs: Tensor, holds: np.ndarray) -> np.ndarray:
        if outputs.is_floating_point():
            holds &= (outputs < torch.inf).all(dim=1).cpu().numpy()
        if holds.all():
            return self._logits(outputs)
        logits = self._logits(
            torch.where(torch.tensor(holds[:, None]).to(outputs.device), outputs, 0)
        )
        logits[~holds] = np.nan
        return logits

    @abstractmethod
    def outputs(self, targets: np.ndarray, batch: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """A row of the model's output for each query, and whether the program holds for it."""

    def _logits(self, outputs: Tensor) -> np.ndarray:
        return self.model.form.of_scores.logits(outputs, len(outputs)).cpu().numpy()

    def gained_edges(self, batch: np.ndarray) -> np.ndarray:
        """How many edges each edited graph has gained, or arcs if the graph is not simple."""
        graph, are_edges = self.graph, is_edge(batch)
        flips, gains = batch[are_edges].reshape(-1, WIDTH), np.zeros(are_edges.shape, np.int64)
        if graph.is_simple:
            gains[are_edges] = 1 - 2 * graph.has_edges(flips)
        else:
            keys = arc_keys(flips) if graph.directed else pair_keys(flips)
            lost = self._keys.searchsorted(keys, "right") - self._keys.searchsorted(keys)
            gains[are_edges] = np.where(lost, -lost, 1 if graph.directed else 2)
        return gains.sum(axis=1)

    @cached_property
    def _keys(self) -> np.ndarray:
        """Of the flip that would remove each arc, in order."""
        return np.sort((arc_keys if self.graph.directed else pair_keys)(self.graph.arcs.ends.T))

    def splicer_of(self, value: Value) -> Splicer:
        return Splicer([value], self.graph, self.model.x, self.model.convention.values)

    def holds_for_counts(self, batch: np.ndarray) -> np.ndarray:
        assert isinstance(self.tracer, OneGraphTracer)
        gained = self.gained_edges(batch)
        most = int(np.abs(gained).max(initial=0))
        holds = np.zeros(2 * most + 1, bool)
        for place in np.flatnonzero(np.bincount(gained + most)):
            holds[place] = self.tracer.holds_for(int(place) - most)
        return holds[gained + most]


def compared_to_peak(rows: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    """Which numbers reach a guarded maximum, and which pass it or are NaN."""
    slack = ROUNDING * peak.abs().nan_to_num(posinf=0)
    return rows >= peak - slack, ~(rows <= peak + slack)
