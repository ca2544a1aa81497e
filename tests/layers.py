"""Layers as users write them, each `f(h, edge_index)` on 4 columns, and stacks of them."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from kit import as_data, fitted
from torch import nn
from torch_geometric import EdgeIndex, utils
from torch_geometric import nn as gnn

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips, feature_flips
from graphattack_env.victims.binding import bind

WIDTH = 4


class Layer(nn.Module):
    """A function that also gets a module of its own."""

    def __init__(self, function, inner=None):
        super().__init__()
        self.function, self.inner = function, inner or gnn.GCNConv(WIDTH, WIDTH)

    def forward(self, h, edge_index):
        return self.function(self.inner, h, edge_index)


class Stack(nn.Module):
    def __init__(self, layers, features=3):
        super().__init__()
        self.embed, self.head = nn.Linear(features, WIDTH), nn.Linear(2 * WIDTH, 3)
        self.layers = nn.ModuleList(layers)

    def forward(self, x, edge_index):
        h = first = self.embed(x)
        for layer in self.layers:
            h = (h + layer(h, edge_index)).tanh()
        return self.head(torch.cat([first, h], dim=1))


def dense(edge_index, nodes):
    matrix = torch.zeros(nodes, nodes, device=edge_index.device)
    matrix[edge_index[0], edge_index[1]] = 1
    return matrix


def sparse(edge_index, nodes):
    ones = torch.ones(edge_index.size(1), device=edge_index.device)
    return torch.sparse_coo_tensor(edge_index, ones, (nodes, nodes), check_invariants=False)


def loops(h):
    return torch.eye(len(h), device=h.device)


def degrees(h, edge_index):
    return utils.degree(edge_index[0], len(h))[:, None]


def dense_gcn(_, h, edge_index):
    matrix = dense(edge_index, len(h)) + loops(h)
    scale = torch.diag(matrix.sum(1) ** -0.5)
    return scale @ matrix @ scale @ h


def dense_attention(_, h, edge_index):
    matrix, scores = dense(edge_index, len(h)) + loops(h), h[:, :1] + 2 * h[:, 1:2].T
    return torch.where(matrix > 0, F.leaky_relu(scores), -9e15).softmax(1) @ h


def dense_dot_attention(_, h, edge_index):
    is_apart = dense(edge_index, len(h)).fill_diagonal_(1) == 0
    return (h[:, :2] @ h[:, 2:].T).masked_fill(is_apart, -torch.inf).softmax(0).T @ h


def sparse_mean(_, h, edge_index):
    matrix = sparse(edge_index, len(h)).coalesce()
    ends, counts = matrix.indices(), torch.sparse.sum(matrix, 1).to_dense().clamp(min=1)
    values = matrix.values() / counts[ends[0]]
    return torch.sparse_coo_tensor(ends, values, matrix.shape, check_invariants=False) @ h


def outgoing(_, h, edge_index):
    """It sums at the sources, and its messages are not symmetric."""
    source, sink = edge_index
    return torch.zeros_like(h).index_add_(0, source, (h[source] - 2 * h[sink]).sin())


def pruning(conv, h, edge_index):
    """Its mask has a direction."""
    return conv(h, edge_index[:, h[edge_index[0], 0] > h[edge_index[1], 1] + 0.0137])


def in_slices(_, h, edge_index):
    out = torch.empty(len(h), 2, WIDTH, device=h.device)
    out[:, 0], out[:, 1] = h, 0
    out[:, 1].index_add_(0, edge_index[1], h[edge_index[0]])
    return out.prod(1)


def listed_attention(_, h, edge_index):
    """As pyGAT's sparse layer, which finds the edges in a dense matrix."""
    matrix = 2 * dense(edge_index, len(h)) + loops(h)
    rows, columns = matrix.nonzero().t()
    weights = (matrix[rows, columns] * -(h[rows, 0] + h[columns, 1]).abs()).exp()[:, None]
    return utils.scatter(weights * h[columns], rows, 0, len(h)) / utils.scatter(
        weights, rows, 0, len(h)
    )


def sparse_with_loops(conv, h, edge_index):
    matrix = (sparse(edge_index, len(h)) + 0.5 * loops(h).to_sparse()).coalesce()
    return conv(h, matrix.indices(), matrix.values())


def mended_mean(_, h, edge_index):
    means = utils.scatter(h[edge_index[0]], edge_index[1], 0, len(h)) / degrees(h, edge_index)
    means[means.isnan()] = 0
    return means


def degree_table(table, h, edge_index):
    return table(edge_index[1].bincount(minlength=len(h)).clamp(max=3))


def conv(kind, *arguments, **options):
    return lambda: kind(WIDTH, WIDTH, *arguments, **options)


def around(function, inner=lambda: None):
    return lambda: Layer(function, inner())


def mlp(inputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.GELU(), nn.Linear(5, WIDTH))


SMOOTH = {
    "gcn": conv(gnn.GCNConv),
    "gcn without loops": conv(gnn.GCNConv, add_self_loops=False),
    "sage": conv(gnn.SAGEConv, normalize=True),
    "gat": conv(gnn.GATConv, heads=2, concat=False),
    "gatv2": conv(gnn.GATv2Conv),
    "transformer": conv(gnn.TransformerConv, beta=True),
    "gin": lambda: gnn.GINConv(mlp(WIDTH)),
    "cheb": conv(gnn.ChebConv, 3),
    "tag": conv(gnn.TAGConv, 2),
    "gated": lambda: gnn.GatedGraphConv(WIDTH, 2),
    "gen": conv(gnn.GENConv, norm="layer"),
    "dense gcn": around(dense_gcn),
    "dense attention": around(dense_attention),
    "dense dot attention": around(dense_dot_attention),
    "dense sage": around(
        lambda c, h, e: c(h, utils.to_dense_adj(e, max_num_nodes=len(h)))[0],
        conv(gnn.DenseSAGEConv),
    ),
    "rows of a matrix": around(lambda _, h, e: F.normalize(dense(e, len(h)), p=1) @ h),
    "sparse mean": around(sparse_mean),
    "gcn on csr": around(lambda c, h, e: c(h, utils.to_torch_csr_tensor(e, size=len(h)))),
    "listed attention": around(listed_attention),
    "sparse with loops": around(sparse_with_loops),
    "inference mode": around(torch.inference_mode()(lambda c, h, e: c(h, e))),
    "outgoing": around(outgoing),
    "in slices": around(in_slices),
    "undirected": around(lambda c, h, e: c(h, utils.to_undirected(e, num_nodes=len(h)))),
    "sorted": around(lambda c, h, e: c(h, utils.sort_edge_index(e, num_nodes=len(h)))),
    "EdgeIndex": around(lambda c, h, e: c(h, EdgeIndex(e))),
    "lstm": around(
        lambda both, h, e: both[1]([h, both[0](h, e)]),
        lambda: nn.ModuleList([gnn.GCNConv(WIDTH, WIDTH), gnn.JumpingKnowledge("lstm", WIDTH, 2)]),
    ),
}
LOCAL = SMOOTH | {
    "max": conv(gnn.SAGEConv, "max"),
    "min and variance": conv(gnn.SAGEConv, ["min", "var"]),
    "edge conv": lambda: gnn.EdgeConv(mlp(2 * WIDTH)),
    "max with loops": conv(gnn.FeaStConv, aggr="max"),
    "mended mean": around(mended_mean),
    "length": around(lambda _, h, e: F.normalize(utils.scatter(h[e[0]], e[1], 0, len(h)))),
    "pruning": around(pruning),
    "degree table": around(degree_table, lambda: nn.Embedding(4, WIDTH)),
}
GRAPH_WIDE = {
    "GraphNorm": around(lambda norm, h, e: norm(h + degrees(h, e)), lambda: gnn.GraphNorm(WIDTH)),
    "mean of nodes": around(lambda c, h, e: c(h, e).mean(0) * h),
    "mean of edges": around(lambda _, h, e: (h[e[0]] * h[e[1]]).mean(0) + h),
    "largest degree": around(lambda _, h, e: h * degrees(h, e) / degrees(h, e).max().clamp(min=1)),
    "softmax over nodes": around(lambda c, h, e: 9 * c(h, e).softmax(0)),
    "running sum": around(lambda c, h, e: c(h, e).cumsum(0)),
    "rolled": around(lambda c, h, e: c(h, e).roll(1, 0)),
    "rows mixed by a view": around(lambda c, h, e: c(h, e).view(WIDTH, -1).T),
    "square of a matrix": around(lambda _, h, e: dense(e, len(h)) @ dense(e, len(h)) @ h),
    "batch statistics": around(lambda c, h, e: F.batch_norm(c(h, e), None, None, training=True)),
}


def dataset_of(graph):
    """With features of 0 and 1."""
    data = as_data(graph)
    data.x = (data.x > 0).float()
    return ga.load_dataset(data)


def stack_of(builders, seed=0):
    torch.manual_seed(seed)
    model = Stack([build() for build in builders])
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.6)
    return model.eval()


def trained(conv, data):
    torch.manual_seed(0)
    layers = [
        (conv(32, 8), "x, edge_index -> x"),
        torch.nn.ReLU(),
        (conv(8, 4), "x, edge_index -> x"),
    ]
    return fitted(gnn.Sequential("x, edge_index", layers), data)


def victim_of(builders, graph):
    return bind(stack_of(builders), dataset_of(graph))


def some_of(table, most=3):
    return st.lists(st.sampled_from(list(table)), min_size=1, max_size=most)


@st.composite
def flip_lists(draw, graph, features=False):
    pairs = st.sampled_from(list(itertools.combinations(graph, 2))) | st.sampled_from(
        [*graph.edges]
    )
    places = st.tuples(st.sampled_from(list(graph)), st.integers(0, 2))
    edges = draw(st.lists(pairs, min_size=1, max_size=4, unique_by=frozenset))
    cells = draw(st.lists(places, min_size=features, max_size=2 * features, unique=True))
    return np.vstack([feature_flips(cells), edge_flips(edges)])
