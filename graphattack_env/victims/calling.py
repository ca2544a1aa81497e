"""How to call a model: which forms of input it runs on."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import adjacency_matrix, named_matrices, rows_of
from graphattack_env.victims.inputs import (
    FeatureForm,
    MatrixForm,
    ValueForm,
    feature_forms,
    given_matrices,
    graph_forms,
    value_forms,
)
from graphattack_env.victims.outputs import UnusableModel, WrongShape
from graphattack_env.victims.parameters import BATCH, PAIRS, Offer, Passing, Signature, passings

NO_SCORES = "the model returns neither a score for each pair nor a row for each node"


@dataclass(frozen=True)
class Inputs:
    x: Tensor
    edge_index: Tensor
    batch: Tensor | None = None
    weight: Tensor | None = None  # how far each arc is present, from 0 to 1
    extras: dict[str, Tensor] = field(default_factory=dict)  # other tensors, by the user's keys
    pairs: Tensor | None = None  # see `Subgraph`
    snapshots: Tensor | None = None
    values: dict[str, Tensor] = field(default_factory=dict)  # of the arcs, by the user's keys


@dataclass(frozen=True)
class Convention:
    """One way to call a model."""

    signature: Signature
    features: FeatureForm
    values: ValueForm
    as_data: bool = False  # f(data)
    matrix: MatrixForm | None = None
    passing: Passing = Passing()  # noqa: RUF009 (a tuple)
    without_x: bool = False  # the user's graph had no features, and the model runs without them
    takes_weights: bool = False

    @property
    def guesses_decoder(self) -> bool:
        return False

    @property
    def takes_batches(self) -> bool:
        if self.matrix is not None and self.matrix.layout == torch.strided:
            return False
        return self.as_data or BATCH in (*self.passing.inputs, *self.signature.names)

    @property
    def notes(self) -> list[str]:
        """Its guesses."""
        renamed = (pair for pair in self.passing.keywords if pair[1] not in (pair[0], BATCH, PAIRS))
        return [f"the model gets {key} as its parameter {name}" for name, key in renamed]

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        if self.as_data:
            return function(self._data(inputs))
        signature, named = (
            self.signature,
            inputs.values | {BATCH: inputs.batch, PAIRS: inputs.pairs},
        )
        arguments = [None if self.without_x else inputs.x, self._graph(inputs)]
        keywords: dict[str, Any] = {
            k: v for k, v in inputs.extras.items() if k in signature.names[2:]
        }
        keywords |= {name: named[key] for name, key in self.passing.keywords}
        weighted = inputs.weight is not None and self.matrix is None
        if weighted or WEIGHT in signature.required:
            keywords[WEIGHT] = self._weights(inputs, keywords.get(WEIGHT))
        if BATCH in signature.required and inputs.batch is None:
            keywords[BATCH] = inputs.edge_index.new_zeros(len(inputs.x))
        return function(*arguments, *(named[key] for key in self.passing.arguments), **keywords)

    def _weights(self, inputs: Inputs, given: Tensor | None) -> Tensor:
        """The arcs' own, if they have any, times how far each is present."""
        if inputs.weight is not None and given is not None:
            return given * inputs.weight.view(-1, *[1] * (given.ndim - 1))
        for weights in (inputs.weight, given):
            if weights is not None:
                return weights
        count, form = inputs.edge_index.shape[1], self.features
        return torch.ones(count, dtype=form.precision, device=form.device)

    def _entries(self, inputs: Inputs) -> Tensor:
        """Of an adjacency matrix."""
        return self._weights(inputs, inputs.values.get(WEIGHT)).flatten()

    def _graph(self, inputs: Inputs) -> Tensor:
        if self.matrix is None:
            return inputs.edge_index
        entries = inputs.edge_index.flip(0) if self.matrix.key == "adj_t" else inputs.edge_index
        return adjacency_matrix(entries, self._entries(inputs), len(inputs.x), self.matrix.layout)

    def _data(self, inputs: Inputs) -> Data:
        nodes, batch = len(inputs.x), inputs.batch
        values: dict[str, Any] = {"num_nodes": nodes} if self.without_x else {"x": inputs.x}
        values |= {"edge_index": inputs.edge_index, PAIRS: inputs.pairs}
        values |= inputs.values | inputs.extras
        if inputs.weight is not None:
            values[WEIGHT] = self._weights(inputs, inputs.values.get(WEIGHT))
        if self.matrix is not None:
            layouts = {self.matrix.key: self.matrix.layout}
            values |= named_matrices(layouts, inputs.edge_index, self._entries(inputs), nodes)
        if batch is None:
            return Data(**values)
        ptr = nn.functional.pad(batch.bincount().cumsum(0), (1, 0))
        return Batch(**values, batch=batch, ptr=ptr)


@dataclass(frozen=True)
class HistoryConvention(Convention):
    """`f(xs, edge_indices, pairs)`, with a list of each for the snapshots, oldest first."""

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        return function(*as_snapshots(inputs), inputs.pairs)


@dataclass(frozen=True)
class ModuleConvention(Convention):
    """For a `GraphModel`."""

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        pairs = {} if inputs.pairs is None else {PAIRS: inputs.pairs}
        return function(
            inputs.x,
            inputs.edge_index,
            batch=inputs.batch,
            edge_weight=inputs.weight,
            values=inputs.values,
            **pairs,
        )


@dataclass(frozen=True)
class ScoreMatrixConvention(Convention):
    """For links, a model that scores all pairs at once, as `z @ z.T` does."""

    @property
    def notes(self) -> list[str]:
        return [*super().notes, "the model returns a square matrix, whose entries score the pairs"]

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        assert inputs.pairs is not None
        returned = super().call(function, replace(inputs, pairs=None))
        scores = returned[0] if isinstance(returned, tuple) else returned
        if not isinstance(scores, Tensor) or scores.shape != (len(inputs.x), len(inputs.x)):
            raise WrongShape(NO_SCORES)
        return scores[inputs.pairs[0], inputs.pairs[1]]


@dataclass(frozen=True)
class EncoderConvention(Convention):
    """For links, a model that embeds the nodes. It may have `encode` and `decode`, as PyG's do."""

    decodes: bool = False

    @property
    def guesses_decoder(self) -> bool:
        return not self.decodes

    @property
    def notes(self) -> list[str]:
        dot = "the model returns a row for each node, so a pair's logit is the dot product of two"
        return super().notes + ([] if self.decodes else [dot])

    def call(self, function: Any, inputs: Inputs) -> Any:
        assert inputs.pairs is not None
        encode = getattr(function, "encode", function)
        z = super().call(encode, replace(inputs, pairs=None))
        if self.decodes:
            return function.decode(z, inputs.pairs)
        if not isinstance(z, Tensor) or z.ndim != 2 or len(z) != len(inputs.x):
            raise WrongShape(NO_SCORES)
        return (z[inputs.pairs[0]] * z[inputs.pairs[1]]).sum(dim=1)


def as_snapshots(inputs: Inputs) -> tuple[list[Tensor], list[Tensor]]:
    """The features and the edges of each snapshot, numbered from 0."""
    assert inputs.snapshots is not None
    starts = inputs.snapshots
    snapshots = torch.bucketize(inputs.edge_index[0].contiguous(), starts, right=True) - 1
    edges = (inputs.edge_index - starts[snapshots])[:, snapshots.argsort(stable=True)]
    counts = snapshots.bincount(minlength=len(starts) - 1).tolist()
    bounds = itertools.pairwise(starts.tolist())
    xs = [rows_of(inputs.x, np.arange(start, stop)) for start, stop in bounds]
    return xs, [part.contiguous() for part in edges.split(counts, dim=1)]


def conventions(
    function: Callable[..., Any], modules: list[nn.Module], dataset: Dataset, sample: Subgraph
) -> Iterator[Convention]:
    """The ways that the signature allows, starting with the data exactly as it was given."""
    signature, features = Signature.of(function), feature_forms(modules, dataset)
    if sample.snapshots is not None:
        yield from (HistoryConvention(signature, f, ValueForm(f.device)) for f in features)
        return
    if not (signature.names or signature.any_positional):
        raise UnusableModel(f"a victim is {dataset.task.signature}, and this one takes nothing")
    if sample.pairs is None:
        others = [] if sample.batch is None else [BATCH]
        yield from _ways(Convention, signature, features, dataset, others)
        return
    for way in _ways(Convention, signature, features, dataset, [PAIRS]):
        if way.as_data or PAIRS in way.passing.inputs:
            yield way
    if not (decodes := hasattr(function, "decode")):
        yield from _ways(ScoreMatrixConvention, signature, features, dataset, [])
    encoder = functools.partial(EncoderConvention, decodes=decodes)
    yield from _ways(
        encoder, Signature.of(getattr(function, "encode", function)), features, dataset, []
    )


def _ways(
    kind: Callable[..., Convention],
    signature: Signature,
    features: list[FeatureForm],
    dataset: Dataset,
    others: list[str],
) -> Iterator[Convention]:
    graph, given = dataset.graph, dataset.given
    forms = [(form, values) for form in features for values in value_forms(dataset, form)]
    without_x = [True, False] if given.forms and not given.forms.has_x else [False]
    if not signature.takes_data:
        matrices = graph_forms(dataset, int(np.diff(graph.parts).max()), signature.wants_matrix)
        ways = list(passings(signature, _offer(dataset, others)))
        for matrix, passing, omit, form in itertools.product(matrices, ways, without_x, forms):
            yield kind(signature, *form, matrix=matrix, passing=passing, without_x=omit)
    if signature.takes_data or (signature.any_positional and len(signature.required) < 2):
        own = next(iter(given_matrices(dataset)), None)
        for omit, form in itertools.product(without_x, forms):
            yield kind(signature, *form, as_data=True, matrix=own, without_x=omit)


def _offer(dataset: Dataset, others: list[str]) -> Offer:
    keys, extras = dataset.graph.value_keys, dataset.given.extras
    values = dataset.graph.arcs.values if keys else {}
    weights = [k for k, rows in values.items() if rows.dtype.kind == "f" and rows.size == len(rows)]
    return Offer(keys, weights, others, {key for graph in extras for key in graph})
