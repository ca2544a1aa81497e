"""Kernels that run an `EvolveGCN` from the weights that it reaches on the clean history."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.threads import threads_for
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Backend, Forms
from graphattack_env.victims.backends.compiled.history import Cell, History, Scratch, link_queries
from graphattack_env.victims.calling import as_snapshots
from graphattack_env.victims.evolvegcn import WIDTH, EvolveGCN, Layer, Snapshot
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import EdgeOperator


class CompiledHistory(Backend):
    @torch.no_grad()
    def __init__(self, network: EvolveGCN, model: Model, dataset: Dataset) -> None:
        self.network, task, graph = network, dataset.task, dataset.graph
        self.search_limit = 10_000_000 if network.evolves else 200_000_000
        times = graph.part_of(task.cases.stop)
        first_trails, second_trails = {}, {}
        for cases in task.passes(np.arange(task.num_cases)):
            xs, edges = as_snapshots(model.inputs(dataset.subgraph(cases)))
            _, trails = network.run(list(map(Snapshot, xs, map(EdgeOperator, edges))))
            first_trails[int(times[cases[0]])], second_trails[int(times[cases[0]])] = trails
        self.cells = (
            _cell(network.first, first_trails, graph.num_parts),
            _cell(network.second, second_trails, graph.num_parts),
        )
        x, ends = network.scaled(model.x).cpu().numpy(), task.cases.protected[:, 0].copy()
        self.history = History(graph.adjacency, graph.parts, x, times, ends)
        self.largest = int(np.diff(graph.parts).max())

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "CompiledHistory | None":
        if not isinstance(forms.layers, EvolveGCN) or not dataset.graph.is_simple:
            return None
        return cls(forms.layers, forms.model, dataset)

    def __str__(self) -> str:
        return "compiled kernels"

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        threads = threads_for(len(targets), 1 if self.network.evolves else 32)
        inputs = len(self.cells[0].scorer)
        scratch = Scratch(
            weights=np.empty((threads, 2, inputs, WIDTH)),
            gates=np.empty((threads, 4, inputs, WIDTH)),
            rows=np.empty((threads, self.largest, inputs)),
            scores=np.empty((threads, WIDTH)),
            best=np.empty((threads, WIDTH), np.int64),
            spare=np.empty((threads, 2, inputs)),
        )
        ends = np.empty((len(targets), 2, WIDTH))
        link_queries(threads, len(targets), self.history, self.cells, scratch, targets, batch, ends)
        u, v = torch.as_tensor(ends).to(self.network.first.start).unbind(1)
        return self.network.decode(u, v).cpu().numpy()


def _cell(layer: Layer, trails: dict[int, list[Tensor]], snapshots: int) -> Cell:
    """`trails` has the layer's weights and summaries on the way to each predicted snapshot."""
    stacked = torch.stack([torch.stack(trail) for trail in trails.values()])
    by_time = stacked.new_zeros(snapshots + 1, *stacked.shape[1:])
    by_time[list(trails)] = stacked
    scorer = F.normalize(layer.scorer, dim=0)
    tensors = (by_time, layer.on_input, layer.on_state, layer.bias, scorer)
    return Cell(*(tensor.cpu().numpy() for tensor in tensors))
