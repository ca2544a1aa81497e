"""Graphs with directions, loops, repeats and values, models that read them, and plain edits."""

import itertools

import numpy as np
import torch
from hypothesis import strategies as st
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

WIDTH, KINDS = 4, 3
NEW = {
    "edge_weight": torch.tensor(0.7),
    "edge_attr": torch.tensor([0.0, 1.0, 0.5]),
    "edge_type": torch.tensor(1),
}


def with_values(arcs, nodes, keys=tuple(NEW), seed=0):
    generator = torch.Generator().manual_seed(seed)
    values = {
        "edge_weight": 0.2 + torch.rand(len(arcs), generator=generator),
        "edge_attr": torch.randn(len(arcs), KINDS, generator=generator),
        "edge_type": torch.randint(KINDS, (len(arcs),), generator=generator),
    }
    x = torch.randn(nodes, WIDTH, generator=generator)
    edge_index = torch.tensor(arcs, dtype=torch.long).reshape(-1, 2).T.contiguous()
    return Data(x, edge_index, **{key: values[key] for key in keys})


def random_graph(nodes=30, arcs=70, loops=0, repeats=0, both_ways=False, keys=tuple(NEW), seed=0):
    rng = np.random.default_rng(seed)
    pairs = list(
        itertools.combinations(range(nodes), 2)
        if both_ways
        else itertools.permutations(range(nodes), 2)
    )
    listed = [pairs[i] for i in rng.choice(len(pairs), arcs, replace=False)]
    listed += listed[:repeats]
    listed += [(v, u) for u, v in listed] * both_ways + [(v, v) for v in range(0, 2 * loops, 2)]
    return with_values(rng.permutation(listed).tolist(), nodes, keys, seed)


@st.composite
def rich_graphs(draw, least=4, most=6):
    """Any arcs at all, of which a few join two nodes."""
    nodes = draw(st.integers(least, most))
    arcs = draw(st.lists(st.tuples(*[st.integers(0, nodes - 1)] * 2), max_size=2 * nodes))
    return with_values([(1, 0), (2, 1), (1, 2), *arcs], nodes, seed=draw(st.integers(0, 9)))


class Gated(gnn.MessagePassing):
    """Written by hand, and normalised by the weights that leave each node."""

    def __init__(self):
        super().__init__("add")
        self.gate, self.root = nn.Linear(KINDS, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, h, edge_index, edge_weight, edge_attr):
        leaving = torch.ones(len(h)).index_add(0, edge_index[0], edge_weight)
        share = (edge_weight / leaving[edge_index[0]])[:, None] * self.gate(edge_attr).sigmoid()
        return self.root(h) + self.propagate(edge_index, h=h, share=share)

    def message(self, h_j, share):
        return h_j * share


def linear():
    return nn.Linear(WIDTH, WIDTH)


READERS = {  # each layer, and the values that it is called with
    "sage": (lambda: gnn.SAGEConv(WIDTH, WIDTH), ()),
    "both directions": (lambda: gnn.DirGNNConv(gnn.SAGEConv(WIDTH, WIDTH)), ()),
    "gcn": (lambda: gnn.GCNConv(WIDTH, WIDTH), ("edge_weight",)),
    "gcn without loops": (
        lambda: gnn.GCNConv(WIDTH, WIDTH, add_self_loops=False),
        ("edge_weight",),
    ),
    "max": (lambda: gnn.GraphConv(WIDTH, WIDTH, "max"), ("edge_weight",)),
    "gine": (lambda: gnn.GINEConv(linear(), edge_dim=KINDS), ("edge_attr",)),
    "gat": (lambda: gnn.GATv2Conv(WIDTH, WIDTH, edge_dim=KINDS), ("edge_attr",)),
    "transformer": (lambda: gnn.TransformerConv(WIDTH, WIDTH, edge_dim=KINDS), ("edge_attr",)),
    "nnconv": (
        lambda: gnn.NNConv(WIDTH, WIDTH, nn.Linear(KINDS, WIDTH**2), "mean"),
        ("edge_attr",),
    ),
    "relations": (lambda: gnn.RGCNConv(WIDTH, WIDTH, KINDS), ("edge_type",)),
    "gated": (Gated, ("edge_weight", "edge_attr")),
}


class Reader(nn.Module):
    """`f(data)`, for nodes, or with a `pool` for graphs."""

    def __init__(self, names, outputs=3, pool=None, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.convs = nn.ModuleList(READERS[name][0]() for name in names)
        self.keys, self.pool = [READERS[name][1] for name in names], pool
        self.head = nn.Linear(WIDTH, outputs, bias=False)

    def forward(self, data):
        h = data.x
        for conv, keys in zip(self.convs, self.keys, strict=True):
            h = conv(h, data.edge_index, *(data[key] for key in keys)).tanh()
        return self.head(h if self.pool is None else self.pool(h, data.batch))


def edited(data, edits, directed, new=NEW):
    """A copy after some edits, made with nothing of the product. `new` may be `f(u, v)`."""
    keys = [key for key in NEW if key in data]
    rows = [
        (*arc, *values)
        for arc, *values in zip(data.edge_index.T.tolist(), *(data[k] for k in keys), strict=True)
    ]
    for word, u, v in edits:
        arcs = [(u, v)] if directed else [(u, v), (v, u)]
        assert any(row[:2] in arcs for row in rows) == (word == "remove")
        rows = [row for row in rows if row[:2] not in arcs]
        for arc in arcs if word == "add" else ():
            rows.append((*arc, *((new(*arc) if callable(new) else new)[key] for key in keys)))
    result = data.clone()
    result.edge_index = (
        torch.tensor([row[:2] for row in rows], dtype=torch.long).reshape(-1, 2).T.contiguous()
    )
    for place, key in enumerate(keys, 2):
        result[key] = torch.stack([row[place] for row in rows]) if rows else data[key][:0]
    return result


def all_edits(data, directed):
    """Each flip of two nodes, as an edit."""
    arcs = set(map(tuple, data.edge_index.T.tolist()))
    pairs = (itertools.permutations if directed else itertools.combinations)(
        range(data.num_nodes), 2
    )
    return [
        ("remove" if (u, v) in arcs or (not directed and (v, u) in arcs) else "add", u, v)
        for u, v in pairs
    ]
