"""From the user's own model to a `Victim`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.references import imported, name_of
from graphattack_env.core.threat import Mismatch
from graphattack_env.victims.batches import clean_input, small_input
from graphattack_env.victims.cleanup import CleanupCheck
from graphattack_env.victims.discovery import find_model
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.outputs import LOGITS
from graphattack_env.victims.probe import probe, same
from graphattack_env.victims.stock import as_network
from graphattack_env.victims.victim import WHOLE_GRAPH_EDGES, Victim


def bind(function: Callable[..., Any], dataset: Dataset, output: str | None = None) -> Victim:
    graph, uncleaned = dataset.graph, dataset.given.uncleaned
    network: Network | None = None
    if isinstance(function, torch.nn.Module) and output in (None, LOGITS):
        with inference(function.modules()):
            network = as_network(function)
    if network is not None and (network.pool is None) != (graph.task == "node"):
        network = None
    output = output if network is None else LOGITS
    if network is not None and graph.num_edges > WHOLE_GRAPH_EDGES and uncleaned is None:
        model = find_model(function, dataset, output, small_input(dataset))
    else:
        model = find_model(function, dataset, output)
        probe(model, dataset)
    check = None if uncleaned is None else CleanupCheck(model, uncleaned)
    if check is not None:
        check.try_out()
    # Only our own layers are known to keep the graphs of a batch apart.
    batches = network is not None and graph.task == "graph"
    victim = Victim(name_of(function), dataset, model, batches, network, network)
    victim.cleanup = check if network is None else None  # trials settle it for known layers
    victim.notes = model.notes
    return victim


def require_no_extras(model: Model) -> None:
    """Defenses hand a model nothing but features and edges."""
    piece = clean_input(model.dataset, 0)
    inputs = model.inputs(piece)
    if not inputs.extras:
        return
    with suppress(AttributeError, KeyError, TypeError, RuntimeError):
        bare = model.form.logits(model.output(replace(inputs, extras={})), piece.rows)
        if same(bare.cpu().numpy(), model.numpy(piece)):
            return
    raise Mismatch(
        f"a defense gives the model x and the edges alone, but it reads one of "
        f"{list(inputs.extras)}. Make that a part of x"
    )


def is_factory(function: Callable[..., Any]) -> bool:
    """Whether it takes no arguments, so that it must be called to get the model."""
    if isinstance(function, torch.nn.Module):
        return False
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled code may have no signature
        return False
    return all(p.default is not p.empty and p.name != "edge_index" for p in parameters)


def import_model(reference: str) -> tuple[Callable[..., Any], Callable[[], Any] | None]:
    """The model that `file.py:name` stands for, and its factory if that is what was named."""
    with imported(reference) as found:
        return (found(), found) if is_factory(found) else (found, None)
