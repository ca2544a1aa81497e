"""The linear stand-in `Â²·X·W` that gray-box attacks fit to the training labels."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import feature_tensor
from graphattack_env.victims.builtin.fastgcn import normalised_adjacency
from graphattack_env.victims.operators import EdgeOperator, compact

WIDTH, STEPS, RATE, MOMENTUM = 16, 100, 0.1, 0.9
ROW_NORM = 2.0  # of the inputs, on average: the size for which the rate is meant
MOST_ROWS = 2000


def twice(adjacency: EdgeOperator, h: Tensor) -> Tensor:
    scale = (adjacency.degrees(h) + 1).rsqrt()
    return adjacency.smooth(adjacency.smooth(h, scale), scale)


def _sparse_rows(data: Dataset, nodes: np.ndarray) -> sp.csr_array:
    """Some rows of `Â²·X` for sparse features."""
    normalised = normalised_adjacency(data.graph)
    return normalised[nodes] @ normalised @ data.x


class Surrogate:
    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        self.train, self.classes = np.flatnonzero(data.y >= 0), len(data.classes)
        if len(np.unique(data.y[self.train])) < 2:
            raise Mismatch("a gray-box attack needs training labels of two classes; use gradient")
        self.train = np.sort(rng.permutation(self.train)[:MOST_ROWS])
        self.rng, self.y = rng, torch.as_tensor(data.y[self.train])
        x = feature_tensor(data.x).float()
        self.x, self._columns = compact(x), compact(feature_tensor(data.x.T).float())
        self.clean = EdgeOperator(torch.as_tensor(data.graph.rows(np.arange(data.graph.num_nodes))))
        if x.is_sparse:
            self.inputs = feature_tensor(_sparse_rows(data, self.train)).float()
        else:
            blocks = [twice(self.clean, block)[self.train] for block in x.split(64, dim=1)]
            self.inputs = torch.cat(blocks, dim=1)
        self.unit = float(self.inputs.square().sum(1).to_dense().mean().sqrt()) / ROW_NORM + 1e-12

    def inputs_on(self, adjacency: EdgeOperator) -> Tensor:
        """The training rows of `Â²·X`, which are all that training sees of a graph."""
        picked = F.one_hot(torch.as_tensor(self.train), len(self.x)).T.float()
        return (self._columns @ twice(adjacency, picked)).T

    def fit(self, inputs: Tensor) -> Tensor:
        """W after descent with momentum on two linear layers, differentiable in the inputs.

        The first layer only ever moves by `inputsᵀ·B`, so the loop runs on B and a Gram matrix.
        """
        inputs = inputs / self.unit
        first, second = self._drawn(inputs.shape[1], WIDTH), self._drawn(WIDTH, self.classes)
        gram, start = (inputs @ inputs.T).to_dense(), inputs @ first
        wanted = F.one_hot(self.y, self.classes)
        b, b_speed, speed = (torch.zeros_like(like) for like in (start, start, second))
        size = RATE / len(inputs)
        for _ in range(STEPS):
            hidden = torch.addmm(start, gram, b)
            error = (hidden @ second).softmax(1) - wanted
            b_speed = torch.addmm(b_speed, error, second.T, beta=MOMENTUM, alpha=size)
            speed = torch.addmm(speed, hidden.T, error, beta=MOMENTUM, alpha=size)
            b, second = b - b_speed, second - speed
        return (first @ second + inputs.T @ (b @ second)) / self.unit

    def _drawn(self, inputs: int, outputs: int) -> Tensor:
        values = self.rng.uniform(-1, 1, (inputs, outputs)) / np.sqrt(outputs)
        return torch.tensor(values, dtype=torch.float32)
