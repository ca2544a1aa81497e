"""From the user's own model to a `Victim`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphattack_env.core.references import imported, name_of
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.cleanup import CleanupCheck
from graphattack_env.victims.discovery import find_model
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.outputs import LOGITS
from graphattack_env.victims.probe import probe, same
from graphattack_env.victims.stock import as_network
from graphattack_env.victims.subgraphs import few_edges, is_huge, small_field
from graphattack_env.victims.tracing.tracer import tracer_for
from graphattack_env.victims.victim import Victim


def bind(function: Callable[..., Any], dataset: Dataset, output: str | None = None) -> Victim:
    supplied, network = dataset.given.arcs, _known_layers(function, dataset, output)
    if network is not None:
        output = LOGITS
    sample = None
    if is_huge(dataset.graph) and supplied is None:
        is_local = network is not None and network.depth is not None
        sample = small_field(dataset.graph) if is_local else few_edges(dataset.graph)
    model = find_model(function, dataset, output, sample)
    if network is None or sample is None:
        probe(model, dataset, sample)
    tracer = tracer_for(model, dataset)
    check = None if supplied is None else CleanupCheck(model, supplied)
    if check is not None:
        check.try_out()
    if network is None:
        forms = Forms(model, tracer=tracer)
        return Victim(name_of(function), dataset, forms, notes=model.notes, cleanup=check)
    # For known layers the trials settle the clean-up, and graphs of a batch stay apart.
    forms = Forms(model, network, layers=network, batches=network.pool is not None, tracer=tracer)
    return Victim(name_of(function), dataset, forms, notes=model.notes)


def _known_layers(function: Any, dataset: Dataset, output: str | None) -> Network | None:
    """The model as a `Network`, if it is one that predicts what the data set's task asks."""
    if not isinstance(function, torch.nn.Module) or output not in (None, LOGITS):
        return None
    with inference(function.modules()):
        network = as_network(function)
    if network is None or ("node" if network.pool is None else "graph") != dataset.task.labels:
        return None
    return network


def require_no_extras(model: Model) -> None:
    """Defenses hand a model nothing but features and edges."""
    subgraph = model.dataset.subgraph(np.zeros(1, np.int64))
    inputs = model.inputs(subgraph)
    if not inputs.extras:
        return
    with suppress(AttributeError, KeyError, TypeError, RuntimeError):
        bare = model.form.logits(model.output(replace(inputs, extras={})), subgraph.num_predictions)
        if same(bare.cpu().numpy(), model.numpy(subgraph)):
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
