"""A function `f(window, adjacency)` behind the interface of our models."""

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.graph import Graph
from graphattack_env.victims.guard import inference
from graphattack_env.victims.operators import EdgeOperator, GraphModel
from graphattack_env.victims.series.calling import Call
from graphattack_env.victims.series.network import SeriesNetwork
from graphattack_env.victims.series.recurrent import PlainRecurrence

WINDOWS_AT_ONCE = 64


class OnWindows(GraphModel):
    """Its features are a window, with a row for each sensor.

    It returns a row for each sensor, with that sensor's typical error and then its value, or one
    row with 0 and a score. `row` says which step ahead of the function's table is attacked.
    """

    taped = linear = sparse_input = False
    errors: Tensor

    def __init__(self, call: Call, row: int, graph: Graph) -> None:
        super().__init__()
        self.call, self.row, self.parts = call, row, nn.ModuleList(call.modules)
        self.form = self.feature_form(np.zeros(0))
        matrix = np.zeros((graph.num_nodes,) * 2, np.float32)
        matrix[tuple(graph.arcs.ends)] = graph.arcs.values[WEIGHT].ravel()
        self.adjacency, self.errors = self.tensor(matrix), self.tensor(np.zeros(1))

    @property
    def network(self) -> SeriesNetwork | None:
        """The function, if it is built in."""
        return self.call.function if isinstance(self.call.function, SeriesNetwork) else None

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=self.form.dtype, device=self.form.device)

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        weights = adjacency.weighed().weights(x).to(x.dtype)
        matrix = x.new_zeros(len(x), len(x)).index_put(tuple(adjacency.edge_index), weights, True)
        values = self.values(x.T, matrix)
        return torch.stack([self.errors.expand_as(values), values], dim=1)

    def values(self, window: Tensor, adjacency: Tensor) -> Tensor:
        """The function gets copies, which it may change."""
        window = window.clone(memory_format=torch.contiguous_format)
        return self.call(window, adjacency.clone())[self.row]

    def side_by_side(self, windows: Tensor, matrices: Tensor) -> Tensor:
        """For many windows, many matrices or as many of each. Not every function allows it."""
        axes = tuple(0 if tensor.ndim == 3 else None for tensor in (windows, matrices))
        with inference(self.modules()), torch.no_grad(), PlainRecurrence():
            return torch.vmap(self.values, axes)(windows, matrices)

    def on_clean_graph(self, windows: np.ndarray) -> np.ndarray:
        """Shape (windows, sensors), or (windows, 1) for scores."""
        blocks = self.tensor(windows).split(WINDOWS_AT_ONCE)
        with inference(self.modules()), torch.no_grad():
            return torch.cat([self._of_block(block) for block in blocks]).cpu().double().numpy()

    def _of_block(self, windows: Tensor) -> Tensor:
        if (network := self.network) is None:
            return torch.stack([self.values(window, self.adjacency) for window in windows])
        outputs = network(windows, self.adjacency)
        return outputs[:, self.row] if outputs.ndim == 3 else outputs.reshape(len(windows), -1)

    @torch.enable_grad()
    def has_slopes(self, window: np.ndarray) -> bool:
        """Whether autograd finds some for the entries of the matrix."""
        matrix = self.adjacency.clone().requires_grad_()
        try:
            with inference(self.modules()):
                values = self.values(self.tensor(window), matrix)
            total = values @ torch.linspace(1, 2, len(values)).to(values)
            (slopes,) = torch.autograd.grad(total, matrix)
        except Exception:  # such as from NumPy, or from a result that needs no gradient
            return False
        return bool(slopes.isfinite().all() and slopes.any())
