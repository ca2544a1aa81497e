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

from graphattack_env.victims.operators import EdgeOperator, neighbour_sum
from graphattack_env.victims.tape import Attention


class S2VConv(nn.Module):
    """The `W·A·h` of a structure2vec round."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lin = nn.Linear(width, width)

    def forward(self, h: Tensor, edge_index: Tensor) -> Tensor:
        return self.lin(neighbour_sum(h, edge_index))


@singledispatch
def weighted(conv: nn.Module, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    raise NotImplementedError(f"{type(conv).__name__} has no weighted form")


@weighted.register(GCNConv)
def _gcn(conv: GCNConv, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    z = conv.lin(h)
    out = adjacency.smooth(z, (adjacency.degrees(z) + 1).rsqrt())
    return out if conv.bias is None else out + conv.bias


@weighted.register(S2VConv)
def _s2v(conv: S2VConv, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    return conv.lin(adjacency.sum(h))


@weighted.register(SAGEConv)
def _sage(conv: SAGEConv, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    total = adjacency.sum(F.linear(h, conv.lin_l.weight))
    degree = adjacency.degrees(total)
    # The mean of one neighbour does not depend on its weight, which would hide that edge.
    out = total / torch.where(degree > 1, degree, 1) + conv.lin_r(h)
    return out if conv.lin_l.bias is None else out + conv.lin_l.bias


@weighted.register(GINConv)
def _gin(conv: GINConv, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    first, second = conv.nn.lins
    z = F.linear(h, first.weight)
    return second(conv.nn.act((1 + conv.eps) * z + adjacency.sum(z) + first.bias))


@weighted.register(GATConv)
def _gat(conv: GATConv, h: Tensor, adjacency: EdgeOperator) -> Tensor:
    return attend(conv, h, adjacency)[0]


def attend(conv: GATConv, h: Tensor, adjacency: EdgeOperator) -> tuple[Tensor, Tensor]:
    """A GAT layer's output, and the scores before the softmax: each entry's, then each loop's."""
    z = conv.lin(h).view(len(h), conv.heads, -1)
    nodes = torch.arange(len(h), device=h.device)
    source, sink = edge_index = torch.cat([adjacency.edge_index, nodes.expand(2, -1)], dim=1)
    weight = torch.cat([adjacency.weights(z), z.new_ones(len(h))]).unsqueeze(-1)
    sent, received = (z * conv.att_src).sum(-1), (z * conv.att_dst).sum(-1)
    score = sent.index_select(0, source) + received.index_select(0, sink)
    score = F.leaky_relu(score, conv.negative_slope)
    present = score.detach().masked_fill(weight == 0, -torch.inf)
    peak = scatter(present, sink, dim_size=len(h), reduce="max")
    attention = weight * (score - peak[sink]).clamp(max=20).exp()
    total = scatter(attention, sink, dim_size=len(h))
    attention = F.dropout(attention, conv.dropout, conv.training)
    out = neighbour_sum(z, edge_index, attention) / total.unsqueeze(-1)

    @torch.no_grad()
    def share(v: Tensor, u: Tensor, head: int) -> Tensor:
        raw = F.leaky_relu_(received[v, head] + sent[u, head], conv.negative_slope)
        return raw.sub_(peak[v, head]).clamp_(max=20).exp_().div_(total[v, head])

    if adjacency.tape is not None:
        adjacency.tape.attentions.append(Attention(out, z.detach(), share))
    merged = out.flatten(1) if conv.concat else out.mean(1)
    return merged if conv.bias is None else merged + conv.bias, score
