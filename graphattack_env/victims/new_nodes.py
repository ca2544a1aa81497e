"""Refusing a model that cannot take a node that it has never seen."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from torch import nn

from graphattack_env.core.features import dense
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Mismatch
from graphattack_env.victims.model import Model
from graphattack_env.victims.probe import same
from graphattack_env.victims.subgraphs import few_edges

INSTEAD = "Attack its edges instead, as in NodeEdgeFlip-v0"


def require_takes_new_nodes(model: Model) -> None:
    dataset = model.dataset
    nodes, sample = dataset.graph.num_nodes, few_edges(dataset.task)
    for key in dataset.given.of_nodes(nodes):
        if not _runs_without(model, key, sample):
            raise Mismatch(f"the model reads {key}, which a new node would lack. Make it part of x")
    table, wide = _table_of_nodes(model), dataset.with_more_nodes(dataset.x[:1])
    refusal = Mismatch(
        f"the model cannot take a new node: its table {table} has a row for each of the graph's "
        f"{nodes:,}. {INSTEAD}"
    )
    if table and _are_node_numbers(model):
        raise refusal
    try:
        model.on(wide).numpy(sample._replace(nodes=np.arange(nodes + 1)))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        other = Mismatch(f"the model cannot take a new node ({cause}). {INSTEAD}")
        raise (refusal if table else other) from error


def _runs_without(model: Model, key: str, sample: Subgraph) -> bool:
    bare = replace(model.dataset, given=model.dataset.given.without([key]))
    with suppress(Exception):
        return same(model.on(bare).numpy(sample), model.numpy(sample))
    return False


def _table_of_nodes(model: Model) -> str | None:
    """The name of a parameter or a buffer with a row for each node."""
    nodes = model.dataset.graph.num_nodes
    for module in [model.function] if isinstance(model.function, nn.Module) else model.modules:
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            if tensor.shape[:1] == (nodes,):
                return f"{name!r} of {type(module).__name__}"
    return None


def _are_node_numbers(model: Model) -> bool:
    """Whether the features only tell the nodes apart, so that a new one can have none."""
    x = model.dataset.x
    if x.shape[1] > 1 or model.x.is_floating_point():
        return False
    return len(np.unique(dense(x))) == x.shape[0]
