"""Queries of the built-in GTS, by a kernel."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.threads import threads_for
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.backends.compiled.forecaster import (
    ROWS_AT_ONCE,
    Queries,
    Scratch,
    Weights,
    forecast_changes,
)
from graphattack_env.victims.backends.compiled.lanes import aligned_zeros, padded
from graphattack_env.victims.backends.windows import OnManyWindows
from graphattack_env.victims.series.gts import Cell, Forecaster
from graphattack_env.victims.series.network import Changes
from graphattack_env.victims.series.on_windows import OnWindows


class CompiledForecaster(OnManyWindows):
    queries_at_once = windows_at_once = 1024

    def __init__(self, module: OnWindows, network: Forecaster, dataset: Dataset) -> None:
        super().__init__(module, dataset)
        self.network, self.net = network, _weights_of(network)
        self.scale = network.scale.cpu().numpy()
        self.search_limit = 400_000_000 // len(self.scale)

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "CompiledForecaster | None":
        module = forms.model.function
        if isinstance(module, OnWindows) and isinstance(module.network, Forecaster):
            return cls(module, module.network, dataset)
        return None

    def __str__(self) -> str:
        return "compiled kernels"

    def values(self, targets: np.ndarray, changes: Changes) -> np.ndarray:
        cases, rows = np.unique(targets, return_inverse=True)
        windows = self.network.standardised(self.module.tensor(self.task.windows[cases]))
        sensors, threads = self.rows(targets), threads_for(len(targets), 4)
        queries = Queries(windows.cpu().numpy(), rows, sensors, *changes)
        moved = np.empty(len(targets), np.float32)
        forecast_changes(threads, len(targets), self.net, queries, self._scratch(threads), moved)
        return self.task.windows[targets, -1, sensors] + moved * self.scale[sensors]

    def _scratch(self, threads: int) -> Scratch:
        rows, width = -(-len(self.scale) // ROWS_AT_ONCE) * ROWS_AT_ONCE, padded(self.network.width)
        tables = (
            aligned_zeros(threads, rows, size) for size in (2 * width + 3, width, 2 * width, width)
        )
        return Scratch(*tables, aligned_zeros(threads, rows))  # type: ignore[call-arg]


def _weights_of(network: Forecaster) -> Weights:
    gates, new = zip(*map(_of_cell, (network.encoder, network.decoder)), strict=True)
    change = torch.cat([_widened(network.change.weight[0]), network.change.bias])
    gates_table, new_table, change_row = (
        np.ascontiguousarray(tensor.cpu())
        for tensor in (torch.stack(gates) / 2, torch.stack(new), change)
    )
    arcs = sp.csr_array(network.adjacency.T.cpu().numpy())
    starts, sources = arcs.indptr.astype(np.uint32), arcs.indices.astype(np.uint32)
    return Weights(gates_table, new_table, change_row, network.horizon, starts, sources, arcs.data)


def _of_cell(cell: Cell) -> tuple[Tensor, Tensor]:
    """A row for each of a sensor's inputs, to its two gates and to its new state."""
    of_state = torch.cat([cell.new.weight, cell.gates.weight])
    of_heard = torch.cat([cell.heard_new.weight, cell.heard_gates.weight])
    of_values = [cell.of_inputs.weight, cell.of_inputs.bias[:, None]]
    table = torch.cat([_widened(of_state), _widened(of_heard), *of_values], dim=1).T
    new, *gates = map(_widened, table.chunk(3, dim=1))
    return torch.cat(gates, dim=1), new


def _widened(table: Tensor) -> Tensor:
    return F.pad(table, (0, padded(table.shape[-1]) - table.shape[-1]))
