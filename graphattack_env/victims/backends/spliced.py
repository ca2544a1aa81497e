"""A local model's own operations, on just the nodes and arcs that an edit changes."""

import time
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.graph import Graph
from graphattack_env.core.progress import working
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import EdgeFilter, Forms
from graphattack_env.victims.backends.recorded import Recorded, compared_to_peak
from graphattack_env.victims.backends.splicing.lists import EVERY_NODE
from graphattack_env.victims.subgraphs import is_huge, typical_field
from graphattack_env.victims.tracing.scene import Guard
from graphattack_env.victims.tracing.tracer import OneGraphTracer, Tracer
from graphattack_env.victims.tracing.values import STATIC, Space

DEEP, SMALL = 8, 500  # hops and nodes
MOST_COVERAGE = 0.45  # a spliced row costs about twice as much as one of the whole graph


class Spliced(Recorded):
    search_limit = 50_000_000

    def __init__(self, tracer: Tracer, edge_filter: EdgeFilter | None = None) -> None:
        super().__init__(tracer, edge_filter)
        started = time.perf_counter()
        with working("Running the model on the clean graph"), torch.no_grad():
            self.splicer = self.splicer_of(self.program.output)
            self.watches = [Watch(guard, self) for guard in self.program.guards]
        self.pass_seconds = time.perf_counter() - started

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Spliced | None":
        if forms.tracer is None or not is_local(forms.tracer, Space.NODES):
            return None
        try:
            backend = cls(forms.tracer, forms.edge_filter)
        except (IndexError, RuntimeError):  # an operation fails on the rows of some chunk
            return None
        return None if backend._is_too_deep() else backend

    @cached_property
    def queries_a_case(self) -> int:
        return queries_for_depth(self.graph, self.splicer.depth)

    def __str__(self) -> str:
        return "spliced subgraphs"

    @torch.no_grad()
    def _is_too_deep(self) -> bool:
        """Whether its subgraphs are so large that the whole graph is quicker to work on."""
        if self.splicer.depth < DEEP or self.graph.num_nodes < SMALL or is_huge(self.graph):
            return False
        pairs = np.random.default_rng(0).choice(self.graph.pairs(), 8)
        targets, batch = pairs[:, 0].astype(np.int64), self.graph.flips(pairs)[:, None]
        return self.splicer.coverage(targets, batch) > MOST_COVERAGE

    def clean_scores(self) -> np.ndarray:
        """Of every node."""
        clean = self.splicer.clean(self.program.output).clone()
        return self.as_scores(clean, np.ones(len(clean), bool))

    def outputs(self, targets: np.ndarray, batch: np.ndarray) -> tuple[Tensor, np.ndarray]:
        holds = self.holds_for_counts(batch)
        for watch in self.watches:
            holds &= watch.holds(batch)
        return torch.cat([part.rows for part in self.splicer.changed(targets, batch)]), holds


def queries_for_depth(graph: Graph, depth: int) -> int:
    """How many are answered in a second or two."""
    return int(40_000_000 / max(400, typical_field(graph, depth)))


def is_local(tracer: Tracer, space: Space) -> bool:
    """Whether a model of one graph has a row for each of those, on which only nearby edits tell."""
    if not isinstance(tracer, OneGraphTracer) or (program := tracer.program) is None:
        return False
    is_unfit = program.doubt or program.global_step or program.output.reach == STATIC
    return not is_unfit and program.output.space == space


class Watch:
    """Tells which edits leave a maximum over the whole graph as it was."""

    def __init__(self, guard: Guard, backend: Recorded) -> None:
        self.peak, self.splicer = guard.peak, backend.splicer_of(guard.value)
        reached, passed = compared_to_peak(self.splicer.clean(guard.value), self.peak)
        self.at_peak = reached.cpu().numpy()
        self.count = self.at_peak.sum(axis=0)
        self.held_at_first = not passed.any()

    def holds(self, batch: np.ndarray) -> np.ndarray:
        at_peak, holds = (
            np.tile(self.count, (len(batch), 1)),
            np.full(len(batch), self.held_at_first),
        )
        for rows, nodes, queries in self.splicer.changed(np.full(len(batch), EVERY_NODE), batch):
            reached, passed = (marks.cpu().numpy() for marks in compared_to_peak(rows, self.peak))
            holds[queries[passed.any(axis=1)]] = False
            np.add.at(at_peak, queries, 1 * reached - self.at_peak[nodes])
        return holds & (at_peak > 0).all(axis=1)
