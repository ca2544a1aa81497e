"""Finding out by trial how the user's model is called, and what it returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.dataset import Dataset
from graphattack_env.victims.batches import Piece, clean_input, sample_inputs
from graphattack_env.victims.calling import Convention, conventions
from graphattack_env.victims.guard import modules_of
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import (
    OutputForm,
    UnusableModel,
    WrongShape,
    find_part,
    recognise,
)

Way = TypeVar("Way")
Result = TypeVar("Result")


def find_model(
    function: Callable[..., Any], dataset: Dataset, output: str | None, sample: Piece | None = None
) -> Model:
    """`output` is the user's word for what it returns. A `sample` stands in for all the data."""
    modules = modules_of(function)
    piece = sample or max(sample_inputs(dataset), key=lambda piece: len(piece.nodes))

    def attempt(convention: Convention) -> Model:
        model = Model(function, dataset, convention, OutputForm(), modules)
        returned = model.output(model.inputs(piece), found=modules)
        part = find_part(returned, piece.rows, dataset.classes_in_use)
        model.form = OutputForm(classes=dataset.classes, part=part)
        model.form.values(returned, piece.rows)
        return model

    ways = "as f(x, edge_index), f(x, adj), f(x, edge_index, batch) or f(data)"
    model = first_that_runs(
        lambda: conventions(function, modules, dataset), attempt, modules, ways + _withheld(dataset)
    )
    model.convention = replace(model.convention, takes_weights=_takes_weights(model, piece))
    graphs = range(len(dataset.graph.spans))
    pieces = [sample] if sample else (clean_input(dataset, case) for case in graphs)
    clean = (model.form.values(model.output(model.inputs(p)), p.rows) for p in pieces)
    model.form = recognise(model.form, clean, _stressed(model, piece), output)
    return model


def first_that_runs(
    ways: Callable[[], Iterable[Way]],
    attempt: Callable[[Way], Result],
    modules: list[nn.Module],
    description: str,
) -> Result:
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
    causes = list(dict.fromkeys(f"{type(e).__name__}: {e}".splitlines()[0][:200] for e in errors))
    raise UnusableModel(
        f"the model fails when it is called {description}: {'; or '.join(causes[:2])}"
    ) from errors[0]


def _takes_weights(model: Model, piece: Piece) -> bool:
    convention, signature = model.convention, model.convention.signature
    if convention.as_data or convention.matrix is not None or "edge_weight" in signature.names:
        return True
    if not signature.any_keyword:
        return False
    ones = torch.ones(piece.edge_index.shape[1]).to(model.x.device, convention.features.precision)
    try:
        model.output(model.inputs(piece, ones))
    except TypeError:  # a wrapper has passed the keyword on to a model that lacks it
        return False
    return True


def _withheld(dataset: Dataset) -> str:
    uncleaned = dataset.given.uncleaned
    if uncleaned is None or not uncleaned.values:
        return ""
    return f", without the edge attributes {list(uncleaned.values)}, which a new edge would lack"


def _stressed(model: Model, piece: Piece) -> Iterator[Tensor]:
    """Outputs for inputs that would drive a logit out of the range of a probability."""
    inputs = model.inputs(piece)
    trials = [model.inputs(piece._replace(edge_index=np.zeros((2, 0), np.int64)))]
    if inputs.x.is_floating_point():
        trials += [replace(inputs, x=inputs.x * factor) for factor in (30, -30)]
    for trial in trials:
        with suppress(Exception):  # the model need not run on such inputs
            yield model.form.values(model.output(trial), piece.rows)
