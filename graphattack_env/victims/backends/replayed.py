"""A model's own operations on whole graphs, without the work that no edit changes."""

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.flips import is_edge, is_feature, keep_in_batch, unpad
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import in_layout, rows_of
from graphattack_env.victims.backends.backend import EdgeFilter, Forms
from graphattack_env.victims.backends.recorded import Recorded, compared_to_peak
from graphattack_env.victims.backends.splicing.given import (
    ListedArcs,
    Listing,
    flips_of_slots,
    slots_of,
)
from graphattack_env.victims.backends.splicing.lists import list_side_by_side
from graphattack_env.victims.probe import same
from graphattack_env.victims.subgraphs import is_huge, side_by_side
from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.tracer import ManyGraphsTracer, OneGraphTracer, Tracer

BATCH_NODES = 20_000


class _OnWholeGraphs(Recorded):
    def __init__(self, tracer: Tracer, edge_filter: EdgeFilter | None = None) -> None:
        super().__init__(tracer, edge_filter)
        guarded = (guard.value for guard in self.program.guards)
        self.schedule = Schedule([self.program.output, *guarded])

    def run(self, nodes: Nodes, parts: np.ndarray, batch: np.ndarray) -> list[Tensor]:
        """On some parts of the graph side by side, each under its row of flips."""
        graph, batch = self.graph, keep_in_batch(batch, is_edge(batch))
        adjacency, firsts, stops = slots_of(graph), graph.parts[parts], graph.parts[parts + 1]
        arcs = (adjacency.indptr[stops] - adjacency.indptr[firsts]).sum()
        sources, slots = np.empty((2, arcs + 2 * batch[..., 0].size), np.int64)
        offsets, flips = np.zeros(nodes.size + 1, np.int64), flips_of_slots(graph, batch)
        list_side_by_side(adjacency, firsts, stops, flips, sources, slots, offsets)
        sources, given = sources[: offsets[-1]], None
        if not graph.is_simple:
            ids, queries, _ = side_by_side(graph, parts)
            listing = Listing(ids, queries, offsets, ids[sources], slots[: len(sources)])
            given = ListedArcs(graph, self.model.convention.values, listing, batch)
        by_sink, starts = (torch.from_numpy(a).to(self.model.x.device) for a in (sources, offsets))
        return Frame(nodes, by_sink, starts, given).run(self.schedule)


class Replayed(_OnWholeGraphs):
    """For a model of one graph in which an edit can reach any node."""

    search_limit = 1_000_000

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Replayed | None":
        if (
            not isinstance(forms.tracer, OneGraphTracer)
            or (program := forms.tracer.program) is None
        ):
            return None
        return (
            None
            if program.doubt or is_huge(dataset.graph)
            else cls(forms.tracer, forms.edge_filter)
        )

    @property
    def queries_a_case(self) -> int:
        return 10_000_000 // (2000 + self.graph.num_nodes + self.graph.num_edges)

    def __str__(self) -> str:
        cause = self.program.global_step or f"its depth of {self.program.output.reach} hops"
        return f"the whole graph, because of {cause}"

    def outputs(self, targets: np.ndarray, batch: np.ndarray) -> tuple[Tensor, np.ndarray]:
        holds, rows = self.holds_for_counts(batch), []
        task = self.tracer.dataset.task
        for query, flips in enumerate(batch):
            pairs = task.pairs_of(targets[[query]])
            asked = None if pairs is None else torch.tensor(pairs.T, device=self.model.x.device)
            nodes = Nodes(None, self.graph.num_nodes, self._features(unpad(flips)), pairs=asked)
            output, *guarded = self.run(nodes, np.zeros(1, np.int64), flips[None])
            rows.append(output[task.output_rows(targets[[query]])[0]].clone())
            for guard, values in zip(self.program.guards, guarded, strict=True):
                reached, passed = compared_to_peak(values, guard.peak)
                holds[query] &= bool(reached.any(dim=0).all() and not passed.any())
        return torch.stack(rows), holds

    def _features(self, flips: np.ndarray) -> Tensor | None:
        if not self.tracer.varies_x:
            return None
        x, form = self.model.x, self.model.convention.features
        edited = form.tensor(self.tracer.dataset.edited_x(flips)) if is_feature(flips).any() else x
        return in_layout(edited, torch.strided)


class ReplayedBatches(_OnWholeGraphs):
    """For a model of many graphs whose operations keep them apart.

    Python code may branch on the size of a graph, unseen. So the first graph of each size goes
    through the plain model too.
    """

    search_limit = 10_000_000

    def __init__(self, tracer: Tracer, edge_filter: EdgeFilter | None = None) -> None:
        super().__init__(tracer, edge_filter)
        self.size = max(1, BATCH_NODES * self.graph.num_parts // self.graph.num_nodes)
        self._checked: dict[int, bool] = {}

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "ReplayedBatches | None":
        if not isinstance(forms.tracer, ManyGraphsTracer) or forms.tracer.program is None:
            return None
        return cls(forms.tracer, forms.edge_filter)

    def __str__(self) -> str:
        return "batches of graphs"

    def outputs(self, targets: np.ndarray, batch: np.ndarray) -> tuple[Tensor, np.ndarray]:
        chunks = [slice(start, start + self.size) for start in range(0, len(targets), self.size)]
        outputs = torch.cat([self._batch(targets[some], batch[some]) for some in chunks])
        return outputs, self._holds_for_sizes(targets, batch, outputs)

    def _batch(self, targets: np.ndarray, batch: np.ndarray) -> Tensor:
        ids, graphs, _ = side_by_side(self.graph, targets)
        x = in_layout(rows_of(self.model.x, ids), torch.strided)
        nodes = Nodes(None, len(ids), x, torch.as_tensor(graphs, device=x.device))
        return self.run(nodes, targets, batch)[0]

    def _holds_for_sizes(
        self, targets: np.ndarray, batch: np.ndarray, outputs: Tensor
    ) -> np.ndarray:
        parts = self.graph.parts
        arcs = np.diff(self.graph.arcs.starts)[targets]
        edges = arcs // (2 if self.graph.is_simple else 1) + self.gained_edges(batch)
        sizes = np.diff(parts)[targets] << 32 | edges
        distinct, firsts, places = np.unique(sizes, return_index=True, return_inverse=True)
        for size, query in zip(distinct.tolist(), firsts, strict=True):
            if size not in self._checked:
                plain = self.model.answers(
                    self.tracer.dataset, targets[[query]], unpad(batch[query])
                )
                row = outputs[[query]]
                self._checked[size] = bool(row.isfinite().all()) and same(self._logits(row), plain)
        return np.array([self._checked[size] for size in distinct.tolist()])[places]
