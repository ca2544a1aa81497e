"""The built-in victims. A new one is a function from its sizes to layers, and a line below."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import nn
from torch_geometric.nn import MLP, GATConv, GCNConv, GINConv, SAGEConv

from graphattack_env.core.naming import build
from graphattack_env.core.settings import Checked, Positive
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
class Architecture(Checked):
    """A family with the options that `victim="s2v:layers=3"` sets. None is the family's default."""

    name: str
    layers: Positive | None = None
    width: Positive | None = None
    pool: Literal["sum", "mean", "max"] | None = None
    epochs: Positive | None = None
    weighted: bool = field(default=False, repr=False)  # a cache knows the weights by their digest

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        return build("victim", text, {name: functools.partial(cls, name) for name in FAMILIES})

    def network(
        self, features: int, classes: int, pools: bool = False, headed: bool = False
    ) -> Network:
        """One that `pools` predicts for a graph, and any other for each node.

        One that pools or is `headed` ends in linear layers.
        """
        headed |= pools
        family = FAMILIES[self.name]
        layers = self.layers or (family.graph_layers if pools else 2)
        width = self.width or (family.graph_width if pools else family.node_width)
        head = [nn.Linear(width, HEAD_WIDTH), nn.Linear(HEAD_WIDTH, classes)]
        # Layers that average are pooled by the maximum, as in ReWatt's victim.
        pool = (self.pool or ("max" if family.averages else "sum")) if pools else None
        dropout = 0.0 if pools else 0.5
        if family.conv is None:
            stem = nn.Linear(features, width)
            return Network([S2VConv(width)] * layers, head, pool, stem, dropout=dropout)
        degree_input = pools and family.averages
        sizes = [features + degree_input] + [width] * (layers - 1) + [width if headed else classes]
        convs = map(family.conv, sizes, sizes[1:])
        return Network(convs, head if headed else (), pool, None, degree_input, dropout=dropout)
