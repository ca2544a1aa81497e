"""The tuned path: a compiled network with its clean rows."""

import threading

import numpy as np

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.threads import Entries, threads_for
from graphattack_env.victims.fast.lanes import aligned_zeros, padded
from graphattack_env.victims.fast.program import SYMMETRIC, compile_network
from graphattack_env.victims.fast.queries import (
    Compiled,
    Scratch,
    fill_layer,
    graph_queries,
    node_queries,
)
from graphattack_env.victims.network import Network


class _Room(threading.local):
    """Scratch space for one caller's threads. Pages that no query touches take no memory."""

    def __init__(self, nodes: int, rows: int, width: int, buffer: int) -> None:
        self.sizes, self.threads = (nodes, rows, width, buffer), 0

    def __reduce__(self) -> tuple[type, tuple[int, ...]]:
        return _Room, self.sizes

    def scratch(self, threads: int) -> Scratch:
        nodes, rows, width, buffer = self.sizes
        if threads > self.threads:
            self.threads = threads
            self.arrays = aligned_zeros(threads, rows, width), aligned_zeros(threads, 3, buffer)
        return Scratch(*self.arrays, workspace(nodes, threads))


class Engine:
    def __init__(self, network: Network, dataset: Dataset) -> None:
        graph, self.outputs, self._entries = dataset.graph, network.outputs, Entries()
        program, first = compile_network(network, dataset.x)
        degrees = graph.degrees[:, None].astype(np.float32)
        if len(program.per_degree):
            first += np.log1p(degrees) * program.per_degree
        if program.layers[0]["kind"] == SYMMETRIC:
            first /= np.sqrt(degrees + 1)

        self.nodes = graph.task == "node"
        sizes = [graph.num_nodes] if self.nodes else np.diff(graph.adjacency.parts)
        buffer = max(program.widest, padded(len(program.layers)))
        self.room = _Room(graph.num_nodes, int(max(sizes)), program.width, buffer)
        self.grain = 32 if self.nodes else 4  # queries that are worth another thread
        rows = aligned_zeros(graph.num_nodes, program.width if self.nodes else first.shape[1])
        rows[:, : first.shape[1]] = first
        self.model = Compiled(program, graph.adjacency, rows)
        threads = threads_for(graph.num_nodes, 2048)
        for depth in range(len(program.layers) if self.nodes else 0):
            fill_layer(
                threads, graph.num_nodes, self.model, self.room.scratch(threads), as_flips(), depth
            )

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits for flips that have passed the threat's check, which kernels rely on."""
        logits = np.empty((len(targets), self.outputs), np.float32)
        queries, threads = (
            node_queries if self.nodes else graph_queries,
            threads_for(len(targets), self.grain),
        )
        arguments = (self.model, self.room.scratch(threads), targets, batch, logits)
        queries(threads, len(targets), *arguments, entries=self._entries)
        return logits if self.outputs > 1 else np.pad(logits, ((0, 0), (1, 0)))
