"""Injections as flips of edges, in a graph that holds isolated copies of all its nodes.

A local model cannot tell that graph from the true one, so its usual backend answers.
"""

from dataclasses import replace

import numpy as np

from graphattack_env.core.features import stacked, stored_values
from graphattack_env.core.flips import is_injection, is_value
from graphattack_env.core.injections import ACCOUNT, as_edges
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Backend, EdgeFilter, Forms
from graphattack_env.victims.backends.compiled_network import CompiledNetwork
from graphattack_env.victims.backends.spliced import Spliced

MOST_CELLS = 100_000_000  # of the features of several copies. One copy is always made


class WithCopies(Backend):
    """More copies are made once a query needs them. Beyond those, the plain model answers."""

    def __init__(self, forms: Forms, dataset: Dataset, inner: Backend) -> None:
        self.forms, self.dataset, self.search_limit = forms, dataset, inner.search_limit
        self.most_copies = max(1, MOST_CELLS // max(1, stored_values(dataset.x).size))
        self._made = 1, inner

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "WithCopies | None":
        inner = _local_backend(forms, dataset, copies=1)
        return None if inner is None else cls(forms, dataset, inner)

    @property
    def queries_a_case(self) -> int:
        return self._made[1].queries_a_case

    def __str__(self) -> str:
        return str(self._made[1])

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        graph, accounts = self.dataset.graph, np.where(is_injection(batch), batch[..., ACCOUNT], 0)
        copies, inner = self._with_room_for(int(accounts.max(initial=0)) // graph.num_nodes + 1)
        is_foreign = (accounts < 0) | (accounts >= copies * graph.num_nodes) | is_value(batch)
        edges = as_edges(batch, graph.num_nodes + accounts, graph.flip_kind)
        if not is_foreign.any():
            return inner.scores(targets, edges)
        unanswered = is_foreign.any(axis=1)
        edges[unanswered] = -1
        logits = inner.scores(targets, edges)
        logits[unanswered] = np.nan
        return logits

    def _with_room_for(self, needed: int) -> tuple[int, Backend]:
        copies = min(2 ** (needed - 1).bit_length(), self.most_copies)
        if copies > self._made[0]:
            if (inner := _local_backend(self.forms, self.dataset, copies)) is None:
                self.most_copies = self._made[0]
            else:
                self._made = copies, inner
        return self._made


def _local_backend(forms: Forms, dataset: Dataset, copies: int) -> Backend | None:
    def widened(data: Dataset) -> Dataset:
        return data.with_more_nodes(stacked([data.x] * copies))

    wide, nodes = widened(dataset), dataset.graph.num_nodes
    if forms.edge_filter is not None:
        forms = replace(forms, edge_filter=_BySources(forms.edge_filter, nodes))
    if (backend := CompiledNetwork.of(forms, wide)) is not None or forms.tracer is None:
        return backend
    traced = wide if forms.tracer.dataset is dataset else widened(forms.tracer.dataset)
    tracer = replace(forms.tracer, model=forms.tracer.model.on(traced), dataset=traced)
    return Spliced.of(replace(forms, tracer=tracer), wide)


class _BySources:
    """A filter takes each copy for the node that it copies."""

    def __init__(self, edge_filter: EdgeFilter, nodes: int) -> None:
        self.edge_filter, self.nodes = edge_filter, nodes

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        return self.edge_filter(pairs % self.nodes)
