"""Telling a model from what builds one: a class, or a function `build(data)`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from graphattack_env.core.references import name_of
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.export import training_graphs
from graphattack_env.victims.builtin.cache import seeded
from graphattack_env.victims.guard import inference
from graphattack_env.victims.subgraphs import is_huge

# The usual names of a constructor's parameters, for each attribute of the data.
PARAMETERS = {
    "num_features": (
        *("in_channels", "in_features", "in_feats", "in_dim", "input_dim"),
        *("num_features", "num_node_features", "n_features", "nfeat"),
    ),
    "num_classes": (
        *("out_channels", "out_features", "out_feats", "out_dim", "output_dim"),
        *("num_classes", "n_classes", "nclass"),
    ),
    "num_nodes": ("num_nodes", "n_nodes"),
}
ATTRIBUTES = {name: attribute for attribute, names in PARAMETERS.items() for name in names}


@dataclass(frozen=True)
class Builder:
    """Makes an untrained model for any data set."""

    name: str
    build: Callable[[Data], Any]

    def __call__(self, dataset: Dataset) -> nn.Module:
        model = self.build(_outline(dataset))
        if not isinstance(model, nn.Module) or not list(model.parameters()):
            raise TypeError(f"{self.name} must build a torch module with parameters to train")
        return model


def as_builder(victim: Any, dataset: Dataset) -> Builder | None:
    """None for anything but a class of modules, or a function that returns one for some data."""
    inner = victim.func if isinstance(victim, functools.partial) else victim
    if isinstance(inner, type) and issubclass(inner, nn.Module):
        return Builder(name_of(inner), _constructor(victim, name_of(inner)))
    if not inspect.isfunction(inner):
        return None
    required = _required_parameters(victim)
    if required[:1] == ["model"]:
        raise TypeError(
            f"{name_of(inner)} takes a model, as a training method does; pass it as the defense. "
            "A victim is a model, its class, or a function build(data) that returns one"
        )
    if len(required) == 1 and _returns_a_module(victim, dataset):
        return Builder(name_of(inner), victim)
    return None


def _constructor(kind: Callable[..., nn.Module], name: str) -> Callable[[Data], nn.Module]:
    given = getattr(kind, "keywords", {})
    known = [p for p in inspect.signature(kind).parameters if p in (*ATTRIBUTES, "data")]
    if missing := [p for p in _required_parameters(kind) if p not in known]:
        raise TypeError(
            f"the class {name} needs {', '.join(missing)}, which the data does not tell. Pass a "
            f"function build(data) that returns {name}(...), using data.num_features and "
            "data.num_classes"
        )

    def build(data: Data) -> nn.Module:
        values = {p: data if p == "data" else getattr(data, ATTRIBUTES[p]) for p in known}
        return kind(**values | given)

    return build


def _required_parameters(function: Callable[..., Any]) -> list[str]:
    return [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _returns_a_module(function: Callable[[Data], Any], dataset: Dataset) -> bool:
    """A model `f(data)` has the same signature. If the call fails, it is tried as one later."""
    if not dataset.classes or dataset.task.labels == "link":
        return False
    if is_huge(dataset.graph):  # on which a model's call would be dear
        return "Module" in str(inspect.signature(function).return_annotation)
    try:
        with seeded(0, torch.device("cpu")), inference([], found=[]):
            return isinstance(function(_outline(dataset)), nn.Module)
    except Exception:
        return False


def _outline(dataset: Dataset) -> Data:
    """The graph, or the training graphs as a batch, with no test label."""
    if not dataset.classes or dataset.task.labels == "link":
        raise Mismatch("a model is trained here on labels of nodes or graphs; pass a trained one")
    graphs = training_graphs(dataset.with_split())
    data = Batch.from_data_list(graphs) if dataset.task.display.whole_is_list else graphs[0]
    data.num_classes = len(dataset.classes)
    return data
