"""The one module behind every built-in victim."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GINConv
from torch_geometric.utils import scatter

from graphattack_env.victims.layers import weighted
from graphattack_env.victims.operators import EdgeOperator, GraphModel


class Network(GraphModel):
    """PyG layers in a row, then an optional pooling and an optional head.

    Args:
        convs: The message-passing layers. `act` follows each, but for a last one with no head.
        head: Linear layers with `act` between them.
        pool: "sum", "mean" or "max" for graph labels.
        stem: structure2vec's map from features to `m`, which is added again after each layer.
        degree_input: Append `log(1 + degree)` to the features. Layers that average are otherwise
            blind on graphs with constant features.
    """

    stackable = True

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
        self.first_hidden = nn.Identity()  # a place for hooks
        self.depth = len(self.convs) if pool is None else None
        self.taped = pool is None
        self.linear = not any(isinstance(conv, GATConv) for conv in self.convs)

    @property
    def outputs(self) -> int:
        """The width of the last layer."""
        last: Any = self.head[-1] if len(self.head) else self.convs[-1]
        if isinstance(last, nn.Linear):
            return last.out_features
        if isinstance(last, GATConv):
            return last.out_channels * (last.heads if last.concat else 1)
        return last.nn.out_channels if isinstance(last, GINConv) else last.out_channels

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        h, adjacency = self.scaled(x), adjacency.weighed()
        if self.degree_input:
            h = torch.cat([h, adjacency.degrees(x).log1p()], dim=1)
        if self.stem is not None:
            m = self.stem(h)
            h = self.act(m)
        for depth, conv in enumerate(self.convs, 1):
            # PyG's layers may aggregate before they project, which sparse features do not allow.
            plain = adjacency.plain and h.layout == torch.strided
            h = conv(h, adjacency.edge_index) if plain else weighted(conv, h, adjacency)
            if self.stem is not None:
                h = h + m
            if depth < len(self.convs) or len(self.head):
                h = self.first_hidden(self.act(h)) if depth == 1 else self.act(h)
                h = F.dropout(h, self.dropout, self.training)
        if self.pool is not None:
            batch = adjacency.edge_index.new_zeros(len(h)) if batch is None else batch
            h = scatter(h, batch, reduce=self.pool)
        for depth, linear in enumerate(self.head):
            h = linear(self.act(h) if depth else h)
        return F.pad(h, (1, 0)) if h.shape[1] == 1 else h  # one logit scores the second class
