"""Recognising PyG's ready-made models, which can then take the tuned path."""

import copy
from typing import Any

from torch import nn
from torch_geometric.nn import GAT, GCN, GIN, GATConv, GCNConv, GINConv, GraphSAGE, SAGEConv

from graphattack_env.victims.network import Network

SETTINGS: dict[type, dict[str, Any]] = {
    GCNConv: {"aggr": "add", "improved": False, "add_self_loops": True, "normalize": True},
    SAGEConv: {"aggr": "mean", "root_weight": True, "normalize": False, "project": False},
    GINConv: {"aggr": "add"},
    GATConv: {"aggr": "add", "add_self_loops": True, "edge_dim": None, "res": None},
}


def as_network(model: Any) -> Network | None:
    """A private copy of the model as a `Network`, or None if its settings rule that out."""
    if isinstance(model, Network):
        return model
    if type(model) not in (GCN, GraphSAGE, GIN, GAT) or model.jk_mode is not None:
        return None
    plain_act = type(model.act) is nn.ReLU or (type(model.act) is nn.ELU and model.act.alpha == 1)
    if not plain_act or any(type(norm) is not nn.Identity for norm in model.norms):
        return None
    if not all(map(_is_plain, model.convs)):
        return None
    if any(map(_is_altered, model.modules())):
        return None
    try:
        convs = copy.deepcopy(list(model.convs))
    except (TypeError, RuntimeError):  # a layer holds a lock or a tensor from a past pass
        return None
    return Network(convs, act=type(model.act)()).eval().requires_grad_(False)


def _is_altered(module: nn.Module) -> bool:
    """By a hook of torch's or of PyG's, or by a method of its own."""
    own = vars(module)
    hooks = (own[name] for name in own if name.endswith(("forward_hooks", "forward_pre_hooks")))
    return any(hooks) or any(callable(getattr(type(module), name, None)) for name in own)


def _is_plain(conv: Any) -> bool:
    wanted = SETTINGS.get(type(conv))
    if wanted is None or (type(conv) is GATConv and conv.lin is None):
        return False
    return all(getattr(conv, name) == value for name, value in wanted.items())
