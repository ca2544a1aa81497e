"""Message passing with edge weights, where weight 0 is the same as no edge.

PyG's SAGE, GIN and GAT layers take no weights. These functions apply such a layer's parameters to a
weighted graph, which gives every edge, present or absent, a gradient.
"""

from functools import singledispatch

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv
from torch_geometric.utils import scatter


class S2VConv(nn.Module):
    """The `W·A·h` of a structure2vec round."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lin = nn.Linear(width, width)

    def forward(self, h: Tensor, edge_index: Tensor) -> Tensor:
        return self.lin(neighbour_sum(h, edge_index))


def neighbour_sum(h: Tensor, edge_index: Tensor, weight: Tensor | None = None) -> Tensor:
    messages = h.index_select(0, edge_index[0])
    if weight is not None:
        messages = messages * weight.unsqueeze(-1)
    return torch.zeros_like(h).index_add_(0, edge_index[1], messages)


@singledispatch
def weighted(conv: nn.Module, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    raise NotImplementedError(f"{type(conv).__name__} has no weighted form")


@weighted.register(GCNConv)
def _gcn(conv: GCNConv, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    return conv(h, edge_index, weight)


@weighted.register(S2VConv)
def _s2v(conv: S2VConv, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    return conv.lin(neighbour_sum(h, edge_index, weight))


@weighted.register(SAGEConv)
def _sage(conv: SAGEConv, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    total = neighbour_sum(F.linear(h, conv.lin_l.weight), edge_index, weight)
    degree = scatter(weight, edge_index[1], dim_size=len(h)).unsqueeze(-1)
    # The mean of one neighbour does not depend on its weight, which would hide that edge.
    out = total / torch.where(degree > 1, degree, 1) + conv.lin_r(h)
    return out if conv.lin_l.bias is None else out + conv.lin_l.bias


@weighted.register(GINConv)
def _gin(conv: GINConv, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    first, second = conv.nn.lins
    z = F.linear(h, first.weight)
    total = (1 + conv.eps) * z + neighbour_sum(z, edge_index, weight) + first.bias
    return second(conv.nn.act(total))


@weighted.register(GATConv)
def _gat(conv: GATConv, h: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    nodes = torch.arange(len(h), device=h.device)
    edge_index = torch.cat([edge_index, nodes.expand(2, -1)], dim=1)
    weight = torch.cat([weight, weight.new_ones(len(h))]).unsqueeze(-1)
    source, sink = edge_index
    z = conv.lin(h).view(len(h), conv.heads, -1)
    score = (z * conv.att_src).sum(-1)[source] + (z * conv.att_dst).sum(-1)[sink]
    score = F.leaky_relu(score, conv.negative_slope)
    present = score.detach().masked_fill(weight == 0, -torch.inf)
    peak = scatter(present, sink, dim_size=len(h), reduce="max")
    attention = weight * (score - peak[sink]).clamp(max=20).exp()
    attention = attention / scatter(attention, sink, dim_size=len(h))[sink]
    out = neighbour_sum(z, edge_index, attention)
    out = out.flatten(1) if conv.concat else out.mean(1)
    return out if conv.bias is None else out + conv.bias
