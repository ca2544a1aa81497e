"""The one module behind every built-in victim."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphattack_env.victims.layers import weighted


class Network(nn.Module):
    """PyG layers in a row, then an optional pooling and an optional head.

    Args:
        convs: The message-passing layers. `act` follows each, but for a last one with no head.
        head: Linear layers with `act` between them.
        pool: "sum", "mean" or "max" for graph labels.
        stem: structure2vec's map from features to `m`, which is added again after each layer.
        degree_input: Append `log(1 + degree)` to the features. Layers that average are otherwise
            blind on graphs with constant features.
    """

    def __init__(
        self,
        convs: Iterable[nn.Module],
        head: Iterable[nn.Module] = (),
        pool: str | None = None,
        stem: nn.Linear | None = None,
        degree_input: bool = False,
        act: nn.Module | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.head = nn.ModuleList(head)
        self.pool = pool
        self.stem = stem
        self.degree_input = degree_input
        self.act = act or nn.ReLU()
        self.dropout = dropout
        self.units: (
            Tensor | None
        )  # a divisor for each feature, where some are too large to train on
        self.register_buffer("units", None)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        h = x if self.units is None else x / self.units
        if self.degree_input:
            ones = x.new_ones(edge_index.shape[1]) if edge_weight is None else edge_weight
            degree = scatter(ones, edge_index[1], dim_size=len(x))
            h = torch.cat([h, degree.log1p().unsqueeze(-1)], dim=1)
        if self.stem is not None:
            m = self.stem(h)
            h = self.act(m)
        for depth, conv in enumerate(self.convs, 1):
            if edge_weight is None:
                h = conv(h, edge_index)
            else:
                h = weighted(conv, h, edge_index, edge_weight)
            if self.stem is not None:
                h = h + m
            if depth < len(self.convs) or len(self.head):
                h = F.dropout(self.act(h), self.dropout, self.training)
        if self.pool is not None:
            batch = edge_index.new_zeros(len(h)) if batch is None else batch
            h = scatter(h, batch, reduce=self.pool)
        for depth, linear in enumerate(self.head):
            h = linear(self.act(h) if depth else h)
        return h
