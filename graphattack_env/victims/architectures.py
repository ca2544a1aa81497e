"""The built-in victims. A new one is a function from its sizes to layers, and a line below."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn
from torch_geometric.nn import MLP, GATConv, GCNConv, GINConv, SAGEConv

from graphattack_env.core.naming import build
from graphattack_env.core.threat import is_count
from graphattack_env.victims.layers import S2VConv
from graphattack_env.victims.network import Network

HEAD_WIDTH = 32


def _gat(inputs: int, outputs: int) -> nn.Module:
    heads = outputs // 16 if outputs % 16 == 0 else 1
    return GATConv(inputs, outputs // heads, heads)


def _gin(inputs: int, outputs: int) -> nn.Module:
    return GINConv(MLP([inputs, max(outputs, 16), outputs], norm=None))


@dataclass(frozen=True)
class Family:
    conv: Callable[[int, int], nn.Module] | None  # None for structure2vec's shared round
    node_width: int
    graph_width: int
    graph_layers: int = 3
    averages: bool = False


FAMILIES = {
    "gcn": Family(GCNConv, 16, 32, averages=True),
    "sage": Family(SAGEConv, 16, 32, averages=True),
    "gin": Family(_gin, 16, 32),
    "gat": Family(_gat, 64, 32, averages=True),
    "s2v": Family(None, 64, 64, graph_layers=2),
    "fastgcn": Family(GCNConv, 16, 32, averages=True),
}


@dataclass(frozen=True)
class Architecture:
    """A family with the options that `victim="s2v:layers=3"` sets. None is the family's default."""

    name: str
    layers: int | None = None
    width: int | None = None
    pool: str | None = None
    epochs: int | None = None

    def __post_init__(self) -> None:
        for option in ("layers", "width", "epochs"):
            value = getattr(self, option)
            if value is not None and not (is_count(value) and value > 0):
                raise ValueError(f"{option} must be a positive int, not {value!r}")
        if self.pool not in (None, "sum", "mean", "max"):
            raise ValueError(f"pool must be 'sum', 'mean' or 'max', not {self.pool!r}")

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        return build("victim", text, {name: functools.partial(cls, name) for name in FAMILIES})

    def network(self, task: str, features: int, classes: int) -> Network:
        family, graphs = FAMILIES[self.name], task == "graph"
        layers = self.layers or (family.graph_layers if graphs else 2)
        width = self.width or (family.graph_width if graphs else family.node_width)
        head = [nn.Linear(width, HEAD_WIDTH), nn.Linear(HEAD_WIDTH, classes)]
        # Layers that average are pooled by the maximum, as in ReWatt's victim.
        pool = (self.pool or ("max" if family.averages else "sum")) if graphs else None
        dropout = 0.0 if graphs else 0.5
        if family.conv is None:
            stem = nn.Linear(features, width)
            return Network([S2VConv(width)] * layers, head, pool, stem, dropout=dropout)
        degree_input = graphs and family.averages
        sizes = [features + degree_input] + [width] * (layers - 1) + [width if graphs else classes]
        convs = map(family.conv, sizes, sizes[1:])
        return Network(convs, head if graphs else (), pool, None, degree_input, dropout=dropout)
