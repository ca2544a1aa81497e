"""Node classifiers as users write them, after PyG's examples. The product knows none of them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, degree, to_dense_adj

from graphattack_env.core.storage import cache_folder, content_hash


class TwoLayers(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module, act: Callable = F.relu) -> None:
        super().__init__()
        self.first, self.second, self.act = first, second, act

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = F.dropout(self.act(self.first(x, edge_index)), 0.5, self.training)
        return self.second(h, edge_index).log_softmax(dim=1)


class Stack(nn.Module):
    """A projection, layers with BatchNorm, and a head."""

    def __init__(
        self, features: int, convs: list[nn.Module], classes: int, norm: type = gnn.BatchNorm
    ) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(features, 32), nn.Linear(32, classes)
        self.convs, self.norms = nn.ModuleList(convs), nn.ModuleList(norm(32) for _ in convs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = self.embed(F.dropout(x, 0.5, self.training))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            h = h + F.dropout(norm(conv(h, edge_index)).relu(), 0.5, self.training)
        return self.head(h)


class Jumping(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(gnn.GCNConv(size, 16) for size in (features, 16, 16))
        self.jump, self.head = gnn.JumpingKnowledge("cat"), nn.Linear(48, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        layers = []
        for conv in self.convs:
            x = F.dropout(conv(x, edge_index).relu(), 0.5, self.training)
            layers.append(x)
        return self.head(self.jump(layers))


class GatedConv(gnn.MessagePassing):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(aggr="mean")
        self.lin, self.gate = nn.Linear(inputs, outputs), nn.Linear(2 * outputs, outputs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        return self.propagate(edge_index, x=self.lin(x))

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return torch.sigmoid(self.gate(torch.cat([x_i, x_j - x_i], dim=-1))) * x_j


class IndexAddConv(nn.Linear):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, sink = edge_index
        h = super().forward(x)
        count = torch.ones(len(x), device=x.device)
        count.index_add_(0, sink, torch.ones(sink.size(0), device=x.device))
        return h.index_add(0, sink, h[source]) / count[:, None]


class DenseGCN(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, 16), nn.Linear(16, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        adj = to_dense_adj(edge_index, max_num_nodes=len(x))[0] + torch.eye(len(x), device=x.device)
        scale = adj.sum(dim=1).pow(-0.5)
        adj = scale[:, None] * adj * scale[None, :]
        h = F.dropout((adj @ self.first(x)).relu(), 0.5, self.training)
        return adj @ self.second(h)


class SparseConv(nn.Linear):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, _ = add_self_loops(edge_index, num_nodes=len(x))
        weight = 1 / degree(edge_index[0], len(x))[edge_index[0]]
        size = (len(x), len(x))
        adj = torch.sparse_coo_tensor(edge_index, weight, size, check_invariants=False)
        return torch.sparse.mm(adj, super().forward(x))


class APPNP(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, 64), nn.Linear(64, classes)
        self.spread = gnn.APPNP(K=10, alpha=0.1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = F.dropout(self.first(x).relu(), 0.5, self.training)
        return self.spread(self.second(h), edge_index).log_softmax(dim=1)


class GCNII(nn.Module):
    def __init__(self, features: int, classes: int, layers: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(features, 64), nn.Linear(64, classes)
        self.convs = nn.ModuleList(gnn.GCN2Conv(64, 0.1, 0.5, k + 1) for k in range(layers))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = first = self.embed(x).relu()
        for conv in self.convs:
            h = conv(F.dropout(h, 0.6, self.training), first, edge_index).relu()
        return self.head(h).log_softmax(dim=-1)


class Wrapped(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.inner(x, edge_index)


def _gin(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Linear(inputs, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, outputs)
    return gnn.GINConv(nn.Sequential(*layers))


def _pna(data: Data) -> nn.Module:
    histogram = degree(data.edge_index[1], data.num_nodes, torch.long).bincount()
    scalers = ["identity", "amplification", "attenuation"]
    return gnn.PNAConv(32, 32, ["mean", "min", "max", "std"], scalers, histogram, towers=2)


class Entry(NamedTuple):
    hops: int | None  # None for a deep or a non-local model
    build: Callable[[int, int, Data], nn.Module]  # from the numbers of features and of classes


def _two(conv: Callable[..., nn.Module], hops: int = 2, **options: object) -> Entry:
    return Entry(hops, lambda f, c, _: TwoLayers(conv(f, 16, **options), conv(16, c, **options)))


def _heads(conv: Callable[..., nn.Module]) -> Entry:
    return Entry(2, lambda f, c, _: TwoLayers(conv(f, 8, heads=8), conv(64, c), F.elu))


ZOO = {
    "GCNConv": _two(gnn.GCNConv),
    "SAGEConv, mean": _two(gnn.SAGEConv),
    "SAGEConv, max": _two(gnn.SAGEConv, aggr="max"),
    "GATv2Conv": _heads(gnn.GATv2Conv),
    "TransformerConv": _heads(gnn.TransformerConv),
    "GIN with BatchNorm": _two(_gin),
    "PNAConv": Entry(2, lambda f, c, data: Stack(f, [_pna(data), _pna(data)], c)),
    "ChebConv": _two(gnn.ChebConv, K=2),
    "own MessagePassing": _two(GatedConv),
    "index_add": _two(IndexAddConv),
    "dense adjacency": Entry(2, lambda f, c, _: DenseGCN(f, c)),
    "sparse adjacency": _two(SparseConv),
    "wrapped stock GCN": Entry(2, lambda f, c, _: Wrapped(gnn.GCN(f, 16, 2, c, dropout=0.5))),
    "residual SAGE": Entry(
        3, lambda f, c, _: Stack(f, [gnn.SAGEConv(32, 32) for _ in range(3)], c)
    ),
    "jumping knowledge": Entry(3, lambda f, c, _: Jumping(f, c)),
    "TAGConv": Entry(None, _two(gnn.TAGConv).build),
    "APPNP": Entry(None, lambda f, c, _: APPNP(f, c)),
    "GCNII": Entry(None, lambda f, c, _: GCNII(f, c, layers=16)),
    "GraphNorm": Entry(
        None, lambda f, c, _: Stack(f, [gnn.GCNConv(32, 32) for _ in range(2)], c, gnn.GraphNorm)
    ),
}
DEEPEST = {"GCNII, 64 layers": Entry(None, lambda f, c, _: GCNII(f, c, layers=64))}  # for queries


def trained(name: str, data: Data) -> nn.Module:
    """The epoch that validates best. Weights are kept in the cache."""
    from safetensors.torch import load_model, save_model

    torch.manual_seed(0)
    model = (ZOO | DEEPEST)[name].build(data.num_features, int(data.y.max()) + 1, data)
    path = cache_folder("zoo") / f"{content_hash(name, str(model), data.x.numpy())}.safetensors"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _fit(model, data)
        save_model(model, str(path))
    load_model(model, path)
    return model.eval()


def _fit(model: nn.Module, data: Data, epochs: int = 100) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    best, weights = -1.0, {}
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        logits = model.train()(data.x, data.edge_index)
        F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        if epoch % 10:
            continue
        with torch.no_grad():
            right = model.eval()(data.x, data.edge_index).argmax(dim=1) == data.y
        if (accuracy := float(right[data.val_mask].float().mean())) > best:
            best, weights = accuracy, {k: v.clone() for k, v in model.state_dict().items()}
    model.load_state_dict(weights)
