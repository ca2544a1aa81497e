"""From what the user passed as `victim` to a `Victim`."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.naming import base_name
from graphattack_env.core.storage import content_hash
from graphattack_env.victims.architectures import Architecture
from graphattack_env.victims.builtin import feasible, trained
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.probe import probe, sample_input, small_input
from graphattack_env.victims.stock import as_network
from graphattack_env.victims.victim import WHOLE_GRAPH_EDGES, Victim


def bind(victim: Any, dataset: Dataset, seed: int, device: torch.device) -> Victim:
    if isinstance(victim, str) and ".py:" in victim:
        return _own(_import(victim), dataset)
    if isinstance(victim, str):
        architecture = feasible(Architecture.parse(victim), dataset)
        network = trained(architecture, dataset, seed, device)
        name = architecture.name + victim[len(base_name(victim)) :]
        model = Model(network, dataset, small_input(dataset))
        return Victim(name, dataset, model, network, batches=dataset.graph.task == "graph")
    if not callable(victim):
        raise TypeError(f"victim must be a name or a callable, not {type(victim).__name__}")
    return _own(victim, dataset)


def _own(function: Callable[..., Any], dataset: Dataset) -> Victim:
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
    name = getattr(function, "__name__", type(function).__name__)
    return Victim(name.strip("<>"), dataset, model, network, batches)


def _import(reference: str) -> Callable[..., Any]:
    """The model that `file.py:name` stands for. A function of no arguments is called to get it."""
    file, _, name = reference.rpartition(":")
    path = Path(file).resolve()
    spec = importlib.util.spec_from_file_location(f"victim_{content_hash(str(path))}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise FileNotFoundError(f"there is no Python file {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script, so that it finds its neighbours
    try:
        spec.loader.exec_module(module)
        found = getattr(module, name, None)
        if not callable(found):
            raise ValueError(f"{file} defines no function or model called {name!r}")
        return found() if _is_factory(found) else found
    finally:
        sys.path.remove(str(path.parent))


def _is_factory(found: Callable[..., Any]) -> bool:
    if isinstance(found, torch.nn.Module):
        return False
    parameters = inspect.signature(found).parameters.values()
    return all(parameter.default is not parameter.empty for parameter in parameters)
