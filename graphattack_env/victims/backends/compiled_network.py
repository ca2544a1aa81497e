"""Kernels that run a `Network` from stored rows of the clean graph."""

import threading

import numpy as np

from graphattack_env.core.flips import EDGE, KIND, no_flips
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.threads import Entries, threads_for
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import (
    Backend,
    EdgeFilter,
    Forms,
    filtered,
    through_filter,
)
from graphattack_env.victims.backends.compiled.lanes import aligned_zeros, padded
from graphattack_env.victims.backends.compiled.program import SYMMETRIC, compile_network
from graphattack_env.victims.backends.compiled.queries import (
    Compiled,
    Scratch,
    fill_layer,
    graph_queries,
    node_queries,
)
from graphattack_env.victims.network import Network


class _ScratchSpace(threading.local):
    """For one caller's threads. Pages that no query touches take no memory."""

    def __init__(self, nodes: int, rows: int, width: int, buffer: int) -> None:
        self.sizes, self.threads = (nodes, rows, width, buffer), 0

    def __reduce__(self) -> tuple[type, tuple[int, ...]]:
        return _ScratchSpace, self.sizes

    def take(self, threads: int) -> Scratch:
        nodes, rows, width, buffer = self.sizes
        if threads > self.threads:
            self.threads = threads
            self.arrays = aligned_zeros(threads, rows, width), aligned_zeros(threads, 3, buffer)
        return Scratch(*self.arrays, workspace(nodes, threads))


class CompiledNetwork(Backend):
    """A network that pools is run whole on each small graph. Any other is updated incrementally."""

    def __init__(
        self, network: Network, dataset: Dataset, edge_filter: EdgeFilter | None = None
    ) -> None:
        self.edge_filter, self.outputs, self._entries = edge_filter, network.outputs, Entries()
        graph, self.pools = filtered(dataset, edge_filter).graph, network.pool is not None
        program, first = compile_network(network, dataset.x)
        degrees = graph.degrees[:, None].astype(np.float32)
        if len(program.per_degree):
            first += np.log1p(degrees) * program.per_degree
        if program.layers[0]["kind"] == SYMMETRIC:
            first /= np.sqrt(degrees + 1)

        buffer = max(program.widest, padded(len(program.layers)))
        largest = int(np.diff(graph.parts).max())
        self.scratch = _ScratchSpace(graph.num_nodes, largest, program.width, buffer)
        rows = aligned_zeros(graph.num_nodes, first.shape[1] if self.pools else program.width)
        rows[:, : first.shape[1]] = first
        self.compiled = Compiled(program, graph.adjacency, graph.parts, rows)
        if self.pools:
            self.search_limit = 500_000_000 // (graph.num_nodes // graph.num_parts)
            return
        self.search_limit, threads = 200_000_000, threads_for(graph.num_nodes, 2048)
        for depth in range(len(program.layers)):
            scratch = self.scratch.take(threads)
            fill_layer(threads, graph.num_nodes, self.compiled, scratch, no_flips(), depth)

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "CompiledNetwork | None":
        if not isinstance(forms.layers, Network) or not dataset.graph.is_simple:
            return None
        return cls(forms.layers, dataset, forms.edge_filter)

    def __str__(self) -> str:
        return "compiled kernels"

    def serves(self, batch: np.ndarray) -> bool:
        """The stored rows hold the clean features."""
        return batch[..., KIND].max(initial=EDGE) == EDGE

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        batch = through_filter(batch, self.edge_filter)
        kernel, worth_a_thread = (graph_queries, 4) if self.pools else (node_queries, 32)
        threads = threads_for(len(targets), worth_a_thread)
        logits = np.empty((len(targets), self.outputs), np.float32)
        arguments = (self.compiled, self.scratch.take(threads), targets, batch, logits)
        kernel(threads, len(targets), *arguments, entries=self._entries)
        return logits if self.outputs > 1 else np.pad(logits, ((0, 0), (1, 0)))
