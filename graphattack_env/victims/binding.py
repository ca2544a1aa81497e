"""From the user's own model to a `Victim`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.references import name_of
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.discovery import find_model
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.outputs import LOGITS, VALUES
from graphattack_env.victims.probe import probe, same
from graphattack_env.victims.reading import keys_read
from graphattack_env.victims.stock import as_network
from graphattack_env.victims.subgraphs import few_edges, is_huge, sample_passes, small_field
from graphattack_env.victims.tracing.tracer import tracer_for
from graphattack_env.victims.victim import Victim


def bind(function: Callable[..., Any], dataset: Dataset, output: str | None = None) -> Victim:
    """The victim's data set has those values of the arcs that the model reads, and no others."""
    keys, network = dataset.graph.value_keys, _known_layers(function, dataset, output)
    if network is not None:
        output = VALUES if dataset.kind == LabelKind.VALUES else LOGITS
        dataset = dataset.with_keys(
            [WEIGHT] if getattr(function, "supports_edge_weight", True) else []
        )
        network = network if dataset.graph.is_simple else None
    sample = None
    if is_huge(dataset.graph):
        is_local = network is not None and network.depth is not None
        sample = small_field(dataset.graph) if is_local else few_edges(dataset.task)
    model = _without_unread_values(find_model(function, dataset, output, sample), output, sample)
    dataset = model.dataset
    if sample is not None:
        sample = _with_keys(sample, dataset)
    if network is None or sample is None:
        probe(model, dataset, sample)
    forms = Forms(model, tracer=tracer_for(model, dataset))
    if network is not None:  # whose graphs of a batch stay apart
        forms = replace(
            forms, differentiable=network, layers=network, batches=network.pool is not None
        )
    unread = [key for key in keys if key not in dataset.graph.value_keys]
    notes = (*model.notes, *(f"the model does not read {key}" for key in unread))
    return Victim(name_of(function), dataset, forms, notes=notes)


def bind_untrained(module: torch.nn.Module, dataset: Dataset, output: str | None) -> Model:
    """Enough to train it, with those values of the arcs that it reads."""
    return _without_unread_values(find_model(module, dataset, output), output, None)


def _without_unread_values(model: Model, output: str | None, sample: Subgraph | None) -> Model:
    """They stay if the model asks whether they are there, as its outputs without them show."""
    dataset = model.dataset
    if not dataset.graph.value_keys:
        return model
    subgraphs = [sample] if sample else list(map(dataset.subgraph, sample_passes(dataset.task)))
    fewer = dataset.with_keys(keys_read(model, subgraphs))
    if fewer is dataset:
        return model
    with suppress(Exception):
        leaner = find_model(model.function, fewer, output, sample and _with_keys(sample, fewer))
        if all(same(leaner.numpy(_with_keys(s, fewer)), model.numpy(s)) for s in subgraphs):
            return leaner
    return model


def _with_keys(subgraph: Subgraph, dataset: Dataset) -> Subgraph:
    keys = dataset.graph.value_keys
    return subgraph._replace(values={key: (subgraph.values or {})[key] for key in keys})


def _known_layers(function: Any, dataset: Dataset, output: str | None) -> Network | None:
    """The model as a `Network`, if it is one that predicts what the data set's task asks."""
    if not isinstance(function, torch.nn.Module) or output not in (None, LOGITS, VALUES):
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
