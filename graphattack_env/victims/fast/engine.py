"""The tuned path: a compiled network with its clean rows."""

import threading

import numpy as np

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.jit import spread
from graphattack_env.core.nodeset import workspace
from graphattack_env.victims.fast.lanes import aligned_zeros, padded
from graphattack_env.victims.fast.program import SYMMETRIC, compile_network
from graphattack_env.victims.fast.queries import fill_layer, graph_queries, node_queries
from graphattack_env.victims.network import Network


class _Scratch(threading.local):
    """Each thread's own rows and buffers. Pages that no query touches take no memory."""

    def __init__(self, rows: int, width: int, buffer: int) -> None:
        self.shape = (rows, width, buffer)
        self.fresh, self.buffers = aligned_zeros(rows, width), aligned_zeros(3, buffer)

    def __reduce__(self) -> tuple[type, tuple[int, int, int]]:
        return _Scratch, self.shape


class Engine:
    def __init__(self, network: Network, dataset: Dataset, classes: int) -> None:
        self.graph, self.classes = dataset.graph, classes
        self.program, first = compile_network(network, dataset.x)
        graph, program = self.graph, self.program
        degrees = graph.degrees[:, None].astype(np.float32)
        if len(program.per_degree):
            first += np.log1p(degrees) * program.per_degree
        if program.layers[0]["kind"] == SYMMETRIC:
            first /= np.sqrt(degrees + 1)

        self.nodes = graph.task == "node"
        sizes = [graph.num_nodes] if self.nodes else np.diff(graph.adjacency.parts)
        buffer = max(program.widest, padded(len(program.layers)))
        self.scratch = _Scratch(int(max(sizes)), program.width, buffer)
        # A thread should get about 100 microseconds of work, or handing it over costs more.
        self.grain = 128 if self.nodes else max(1, 400 // int(np.mean(sizes)))
        self.rows = aligned_zeros(graph.num_nodes, program.width if self.nodes else first.shape[1])
        self.rows[:, : first.shape[1]] = first
        for depth in range(len(program.layers) if self.nodes else 0):
            self._fill(depth)

    def _fill(self, depth: int) -> None:
        def job(start: int, stop: int) -> None:
            empty, buffers = workspace(self.graph.num_nodes)[0], self.scratch.buffers
            model = (self.program, self.graph.adjacency, self.rows)
            fill_layer(*model, buffers, empty, as_flips(), depth, start, stop)

        spread(job, self.graph.num_nodes, grain=2048)

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits for flips that have passed the threat's check, which kernels rely on."""
        logits = np.empty((len(targets), self.classes), np.float32)
        queries = node_queries if self.nodes else graph_queries

        def job(start: int, stop: int) -> None:
            queries(
                self.program,
                self.graph.adjacency,
                self.rows,
                self.scratch.fresh,
                self.scratch.buffers,
                workspace(len(self.rows)),
                targets[start:stop],
                batch[start:stop],
                logits[start:stop],
            )

        spread(job, len(targets), self.grain)
        return logits
