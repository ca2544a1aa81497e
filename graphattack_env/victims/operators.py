"""A weighted graph as an operator, and the kind of model that reads its graph only through one."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.features import Features
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import in_layout
from graphattack_env.tasks.task import Task
from graphattack_env.victims.inputs import FeatureForm, ValueForm, value_forms
from graphattack_env.victims.tape import Tape


def neighbour_sum(h: Tensor, edge_index: Tensor, weight: Tensor | None = None) -> Tensor:
    messages = h.index_select(0, edge_index[0])
    if weight is not None:
        messages = messages * weight.unsqueeze(-1)
    return torch.zeros_like(h).index_add_(0, edge_index[1], messages)


def compact(x: Tensor) -> Tensor:
    """Features in CSR form if they are nearly all zero, as bags of words are."""
    if x.layout == torch.strided and 20 * x.count_nonzero() > x.numel():
        return x
    return in_layout(x, torch.sparse_csr)


def mirrored(pairs: Tensor) -> Tensor:
    """Entries of shape (2, k), followed by the same in the other direction."""
    return torch.cat([pairs, pairs.flip(0)], dim=1)


@dataclass(frozen=True)
class EdgeOperator:
    """A list of arcs, in which an undirected edge comes twice. Weight 0 is the same as no arc."""

    edge_index: Tensor
    weight: Tensor | None = None
    tape: Tape | None = None
    values: dict[str, Tensor] = field(default_factory=dict)  # the user's, of each arc

    def keeping(self, arcs: Tensor | slice) -> "EdgeOperator":
        """Some of its arcs, given as a mask or as numbers."""
        weight = None if self.weight is None else self.weight[arcs]
        values = {key: rows[arcs] for key, rows in self.values.items()}
        return replace(self, edge_index=self.edge_index[:, arcs], weight=weight, values=values)

    def weighed(self) -> "EdgeOperator":
        """With the user's weights, if there are any, as a factor of its own."""
        if WEIGHT not in self.values:
            return self
        given = self.values[WEIGHT].flatten()
        return EdgeOperator(self.edge_index, given if self.weight is None else given * self.weight)

    @property
    def plain(self) -> bool:
        """Whether PyG's own layers can take these edges."""
        return self.weight is None

    def weights(self, like: Tensor) -> Tensor:
        if self.weight is not None:
            return self.weight
        return torch.ones(self.edge_index.shape[1], dtype=like.dtype, device=like.device)

    def sum(self, h: Tensor) -> Tensor:
        """`A·h`."""
        return self.recorded(neighbour_sum(h, self.edge_index, self.weight), h)

    def recorded(self, out: Tensor, h: Tensor) -> Tensor:
        if self.tape is not None:
            self.tape.sums.append((out, h.detach()))
        return out

    def degrees(self, like: Tensor) -> Tensor:
        """A column with the degree of each row of `like`."""
        return self.sum(torch.ones(len(like), 1, dtype=like.dtype, device=like.device))

    def smooth(self, h: Tensor, scale: Tensor) -> Tensor:
        """`scale·(A + I)·scale·h`, which is a GCN's `Â·h` for `scale = (degrees + 1) ** -0.5`."""
        h = scale * h
        return scale * (self.sum(h) + h)


class CaseView(NamedTuple):
    """What a model is about to be run on."""

    task: Task
    target: int
    nodes: np.ndarray  # ascending, as numbered in the whole graph
    pairs: np.ndarray | None = None  # see `Subgraph`


class GraphModel(nn.Module):
    """A model whose output is differentiable in the weight of every edge, present or absent."""

    depth: int | None = None  # the hops on which a node's output depends, if they are bounded
    takes_history = False  # whether it is called as f(xs, edge_indices, pairs)
    stackable = False  # whether copies of a graph may go through it side by side
    taped = True  # a `Tape` sees every use of the weights
    linear = True  # it needs only `sum` and `degrees`, and no list of edges
    sparse_input = True  # it accepts features in CSR form
    pairs_a_pass = 200_000  # how many absent edges it takes at once
    units: Tensor | None  # a divisor for each feature, where some are too large to train on

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("units", None)

    def for_features(self) -> "GraphModel | None":
        """The model with gradients for its features too, if it can have them."""
        return self

    def for_more_nodes(self, count: int) -> "GraphModel":
        """The model for a graph with so many new nodes after its own."""
        return self

    def for_case(self, case: CaseView) -> "GraphModel":
        """The model to run on the nodes of one case."""
        return self

    def scaled(self, x: Tensor) -> Tensor:
        if self.units is None:
            return x
        return x * (1 / self.units) if x.is_sparse else x / self.units

    def feature_form(self, x: Features) -> FeatureForm:
        return FeatureForm.for_parameters(self.modules(), x)

    def value_form(self, dataset: Dataset, features: FeatureForm) -> ValueForm:
        return value_forms(dataset, features)[-1]

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        values: dict[str, Tensor] | None = None,
    ) -> Tensor:
        return self.propagate(x, EdgeOperator(edge_index, edge_weight, None, values or {}), batch)

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        raise NotImplementedError
