"""From the user's own model to a `Victim`."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.references import imported, name_of
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.probe import probe, sample_input, small_input
from graphattack_env.victims.stock import as_network
from graphattack_env.victims.victim import WHOLE_GRAPH_EDGES, Victim


def bind(function: Callable[..., Any], dataset: Dataset) -> Victim:
    graph = dataset.graph
    network: Network | None = None
    if isinstance(function, torch.nn.Module):
        with inference(function.modules()):
            network = as_network(function)
    if network is not None and (network.pool is None) != (graph.task == "node"):
        network = None
    if network is not None and graph.num_edges > WHOLE_GRAPH_EDGES and dataset.given_edges is None:
        model, batches = Model(function, dataset, small_input(dataset)), graph.task == "graph"
    else:
        model = Model(function, dataset, sample_input(dataset))
        batches = probe(model, dataset)
    return Victim(name_of(function), dataset, model, batches, network, network)


def import_model(reference: str) -> Callable[..., Any]:
    """The model that `file.py:name` stands for. A function of no arguments is called to get it."""
    with imported(reference) as found:
        if isinstance(found, torch.nn.Module):
            return found
        parameters = inspect.signature(found).parameters.values()
        return found() if all(p.default is not p.empty for p in parameters) else found
