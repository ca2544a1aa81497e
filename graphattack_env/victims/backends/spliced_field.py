"""A model that is seen to be local, run as it is on the part of one graph that a target needs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from graphattack_env.core.flips import flipped_features, touched_nodes
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.spliced import Spliced
from graphattack_env.victims.backends.whole_model import WholeModel
from graphattack_env.victims.model import Model
from graphattack_env.victims.probe import same
from graphattack_env.victims.subgraphs import arcs_at, edited_rows, is_huge, renumber
from graphattack_env.victims.tracing.recorder import is_scatter
from graphattack_env.victims.tracing.roles import Rowed

SMALL = 500_000  # edges times features. Up to here, a whole pass takes no longer
MOST_ARCS = 50_000  # of the outermost nodes. With more, those nodes get stored rows instead


class SplicedField(WholeModel):
    """The model may count its nodes, so an answer stands only if the backend's is the same."""

    def __init__(self, model: Model, dataset: Dataset, backend: Spliced) -> None:
        super().__init__(model, dataset)
        self.backend, self.is_huge = backend, is_huge(dataset.graph)
        work = dataset.graph.num_edges * max(32, dataset.x.shape[1])
        self.is_worth_it = self.is_huge or work > SMALL

    def __reduce__(self) -> tuple[Any, ...]:
        return SplicedField, (self.model, self.dataset, self.backend)

    def one(self, target: int, flips: np.ndarray) -> np.ndarray:
        is_served = self.is_worth_it and self.backend.serves(flips[None])
        for field, rim in self._fields(target, flips) if is_served else ():
            with suppress(Exception):  # such as a table that must have a row for each node
                logits = self._run(target, flips, field, rim)
                if same(logits[None], self.backend.scores(np.array([target]), flips[None])):
                    return logits
        return super().one(target, flips)

    def _fields(self, target: int, flips: np.ndarray) -> Iterator[tuple[Subgraph, np.ndarray]]:
        """Inputs to try, each with its rim: the nodes that matter and lack some of their arcs."""
        graph = self.dataset.graph
        if not graph.is_simple:
            yield self._with_all_arcs(target, flips), np.zeros(0, np.int64)
            return
        inner = nodes = np.array([target])
        for _ in range(self.backend.splicer.depth):
            inner, nodes = nodes, np.union1d(nodes, edited_rows(graph, nodes, flips)[1])
            if 2 * len(nodes) > graph.num_nodes and not self.is_huge:
                return
        rim = np.setdiff1d(nodes, np.append(inner, touched_nodes(flips)))
        if self.model.convention.matrix is not None or graph.degrees[rim].sum() <= MOST_ARCS:
            rim = rim[:0]
        complete = np.setdiff1d(nodes, rim)
        entries = edited_rows(graph, complete, flips)
        entries = np.hstack([entries, entries[::-1, ~np.isin(entries[1], complete)]])
        shown = np.union1d(nodes, entries[1])
        yield Subgraph(shown, shown.searchsorted(entries)), rim
        if self.is_huge:
            yield Subgraph(np.arange(graph.num_nodes), entries), rim

    def _with_all_arcs(self, target: int, flips: np.ndarray) -> Subgraph:
        graph, nodes = self.dataset.graph, np.union1d(target, touched_nodes(flips))
        for _ in range(self.backend.splicer.depth):
            nodes = np.union1d(nodes, graph.rows(nodes)[1])
        field = arcs_at(graph, nodes, flips)
        return field._replace(edge_index=renumber(field, field.edge_index))

    def _run(self, target: int, flips: np.ndarray, field: Subgraph, rim: np.ndarray) -> np.ndarray:
        if len(flipped_features(flips)):
            field = field._replace(x=self.dataset.edited_x(flips, field.nodes))
        splice: AbstractContextManager[Any] = nullcontext()
        if len(rim):
            splice = _Splice(self._first_sums, rim, field.nodes.searchsorted(rim))
        inputs = self.model.inputs(field)
        with splice:
            output = self.model.output(inputs)
        row = int(field.nodes.searchsorted(target))
        scores = output if self.model.form.part is None else output[self.model.form.part]
        own = scores.reshape(len(field.nodes), -1)[[row]]
        return self.model.form.of_scores.logits(own, 1)[0].cpu().numpy()

    @cached_property
    @torch.no_grad()
    def _first_sums(self) -> list[tuple[Tensor, int] | None]:
        """For each of the model's scatters that needs a node's own arcs alone, its clean rows."""
        backend = self.backend
        tables: list[tuple[Tensor, int] | None] = []
        for role in backend.program.scatters:
            if not isinstance(role, Rowed) or role.values[0].reach != 0:
                tables.append(None)
                continue
            (value,) = backend.program.ready([role.values[0]])
            rows = backend.splicer_of(value).clean(value)
            tables.append((rows, role.layout.axis))
        return tables


class _Splice(TorchDispatchMode):
    """After each scatter, gives the nodes that lack some of their arcs their clean rows."""

    def __init__(self, tables: list[Any], nodes: np.ndarray, places: np.ndarray) -> None:
        super().__init__()
        self.tables, self.nodes, self.places = iter(tables), nodes, places

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if is_scatter(op) and (table := next(self.tables)) is not None:
            rows, axis = table
            result.movedim(axis, 0)[self.places] = rows[self.nodes]
        return result
