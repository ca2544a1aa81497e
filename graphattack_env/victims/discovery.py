"""Finding out by trial how the user's model is called, and what it returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.calling import Convention, conventions
from graphattack_env.victims.guard import modules_of
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import (
    OutputForm,
    UnusableModel,
    WrongShape,
    find_part,
    recognise,
    recognise_labels,
    recognise_values,
)
from graphattack_env.victims.subgraphs import sample_passes

RECOGNISERS = {
    LabelKind.CLASSES: recognise,
    LabelKind.MULTI_LABEL: recognise_labels,
    LabelKind.VALUES: recognise_values,
}


def find_model(
    function: Callable[..., Any],
    dataset: Dataset,
    output: str | None,
    sample: Subgraph | None = None,
) -> Model:
    """`output` is the user's word for what it returns. A `sample` stands in for all the data."""
    modules = modules_of(function)
    task = dataset.task
    largest = max(sample_passes(task), key=lambda some: (len(some), len(task.nodes_of(some[0]))))
    subgraph = sample or dataset.subgraph(largest)

    def attempt(convention: Convention) -> Model:
        model = Model(function, dataset, convention, OutputForm(), modules)
        returned = model.output(model.inputs(subgraph), found=modules)
        part = find_part(returned, subgraph.num_predictions, dataset.classes_in_use)
        model.form = OutputForm(classes=dataset.classes, part=part)
        columns = model.form.values(returned, subgraph.num_predictions).shape[1]
        model.form = replace(model.form, columns=columns)
        return model

    ways = f"as {task.signature}"
    model = _first_that_runs(
        lambda: conventions(function, modules, dataset, subgraph), attempt, modules, ways
    )
    model.convention = replace(model.convention, takes_weights=_takes_weights(model, subgraph))
    passes = task.passes(np.arange(task.num_cases))
    subgraphs = [sample] if sample else map(dataset.subgraph, passes)
    clean = (model.form.values(model.output(model.inputs(p)), p.num_predictions) for p in subgraphs)
    model.form = RECOGNISERS[dataset.kind](model.form, clean, _stressed(model, subgraph), output)
    return model


def _first_that_runs(
    ways: Callable[[], Iterable[Convention]],
    attempt: Callable[[Convention], Model],
    modules: list[nn.Module],
    description: str,
) -> Model:
    """The result of the first way to call a model that does not fail.

    A call shows the modules inside a plain function, and so their precision and their device. The
    ways are then listed again.
    """
    errors: list[Exception] = []
    known = -1
    while known < len(modules):
        known = len(modules)
        for way in ways():
            try:
                return attempt(way)
            except Exception as error:
                if isinstance(error, UnusableModel) and not isinstance(error, WrongShape):
                    raise
                errors.append(error)
            if known < len(modules):
                break
    for refusal in (error for error in errors if isinstance(error, WrongShape)):
        raise refusal  # the model ran, and what it returned is at fault
    if not errors:
        raise UnusableModel(
            f"the model has a parameter for which the data holds nothing. "
            f"It is called {description}"
            ", with any weights and attributes of the edges under their own keys"
        )
    causes = list(dict.fromkeys(f"{type(e).__name__}: {e}".splitlines()[0][:200] for e in errors))
    raise UnusableModel(
        f"the model fails when it is called {description}: {'; or '.join(causes[:2])}"
    ) from errors[0]


def _takes_weights(model: Model, subgraph: Subgraph) -> bool:
    convention, signature = model.convention, model.convention.signature
    if subgraph.snapshots is not None:
        return False
    if convention.as_data or convention.matrix is not None or "edge_weight" in signature.names:
        return True
    if not signature.any_keyword:
        return False
    ones = torch.ones(subgraph.edge_index.shape[1]).to(
        model.x.device, convention.features.precision
    )
    try:
        model.output(model.inputs(subgraph, ones))
    except TypeError:  # a wrapper has passed the keyword on to a model that lacks it
        return False
    return True


def _stressed(model: Model, subgraph: Subgraph) -> Iterator[Tensor]:
    """Outputs for inputs that would drive a logit out of the range of a probability."""
    inputs = model.inputs(subgraph)
    trials = [model.inputs(subgraph.keeping(np.zeros(0, np.int64)))]
    if inputs.x.is_floating_point():
        trials += [replace(inputs, x=inputs.x * factor) for factor in (30, -30)]
    for trial in trials:
        with suppress(Exception):  # the model need not run on such inputs
            yield model.form.values(model.output(trial), subgraph.num_predictions)
