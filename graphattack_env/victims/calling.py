"""How to call a model: what its signature asks for, and which forms of input it runs on."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import adjacency_matrix, named_matrices, rows_of
from graphattack_env.victims.inputs import (
    FeatureForm,
    MatrixForm,
    feature_forms,
    given_matrices,
    graph_forms,
)
from graphattack_env.victims.outputs import UnusableModel

EDGE_VALUES = ("edge_weight", "edge_attr")
MATRIX_NAME = re.compile(r"adj\w*|a(_hat|_norm)?", re.IGNORECASE)


@dataclass(frozen=True)
class Signature:
    names: tuple[str, ...]
    required: tuple[str, ...]
    optional: tuple[str, ...]  # those whose default is None
    any_positional: bool  # it has *args
    any_keyword: bool  # it has **kwargs

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        try:
            parameters = inspect.signature(getattr(function, "forward", function)).parameters
        except ValueError:  # compiled code may have no signature
            return cls((), (), (), any_positional=True, any_keyword=True)
        kinds = {p.kind for p in parameters.values()}
        named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return cls(
            names=tuple(p.name for p in named),
            required=tuple(p.name for p in named if p.default is p.empty),
            optional=tuple(p.name for p in named if p.default is None),
            any_positional=inspect.Parameter.VAR_POSITIONAL in kinds,
            any_keyword=inspect.Parameter.VAR_KEYWORD in kinds,
        )

    @property
    def takes_data(self) -> bool:
        one_input = len(self.required) == 1 and not self.any_positional
        return one_input and "edge_index" not in self.names

    @property
    def wants_matrix(self) -> bool:
        """Whether its second parameter is named like an adjacency matrix."""
        if len(self.names) < 2 or "edge_weight" in self.names:
            return False
        return MATRIX_NAME.fullmatch(self.names[1]) is not None


@dataclass(frozen=True)
class Inputs:
    x: Tensor
    edge_index: Tensor
    batch: Tensor | None = None
    weight: Tensor | None = None
    extras: dict[str, Tensor] = field(default_factory=dict)  # other tensors, by the user's keys
    pairs: Tensor | None = None  # see `Subgraph`
    snapshots: Tensor | None = None
    arguments: tuple[Tensor, ...] = ()  # passed on as they are
    keywords: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Convention:
    """One way to call a model."""

    signature: Signature
    features: FeatureForm
    as_data: bool = False  # f(data)
    matrix: MatrixForm | None = None
    batch_third: bool = False  # the batch vector is its third argument, under any name
    without_x: bool = False  # the user's graph had no features, and the model runs without them
    takes_weights: bool = False

    @property
    def takes_batches(self) -> bool:
        if self.matrix is not None and self.matrix.layout == torch.strided:
            return False
        return self.as_data or self.batch_third or "batch" in self.signature.names

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        if self.as_data:
            return function(self._data(inputs))
        signature, batch = self.signature, inputs.batch
        arguments = [None if self.without_x else inputs.x, self._graph(inputs)]
        keywords = {k: v for k, v in inputs.extras.items() if k in signature.names[2:]}
        weighted = inputs.weight is not None and self.matrix is None
        if weighted or "edge_weight" in signature.required:
            keywords["edge_weight"] = self._weights(inputs)
        if self.batch_third:
            arguments.append(batch)
        elif "batch" in signature.names and batch is not None:
            keywords["batch"] = batch
        elif "batch" in signature.required:
            keywords["batch"] = inputs.edge_index.new_zeros(len(inputs.x))
        return function(*arguments, *inputs.arguments, **keywords | inputs.keywords)

    def _weights(self, inputs: Inputs) -> Tensor:
        if inputs.weight is not None:
            return inputs.weight
        count, form = inputs.edge_index.shape[1], self.features
        return torch.ones(count, dtype=form.precision, device=form.device)

    def _graph(self, inputs: Inputs) -> Tensor:
        if self.matrix is None:
            return inputs.edge_index
        entries = inputs.edge_index.flip(0) if self.matrix.key == "adj_t" else inputs.edge_index
        return adjacency_matrix(entries, self._weights(inputs), len(inputs.x), self.matrix.layout)

    def _data(self, inputs: Inputs) -> Data:
        nodes, batch = len(inputs.x), inputs.batch
        values: dict[str, Any] = {"num_nodes": nodes} if self.without_x else {"x": inputs.x}
        values |= {"edge_index": inputs.edge_index, "edge_weight": inputs.weight} | inputs.extras
        if self.matrix is not None:
            layouts = {self.matrix.key: self.matrix.layout}
            values |= named_matrices(layouts, inputs.edge_index, self._weights(inputs), nodes)
        if batch is None:
            return Data(**values)
        ptr = nn.functional.pad(batch.bincount().cumsum(0), (1, 0))
        return Batch(**values, batch=batch, ptr=ptr)


@dataclass(frozen=True)
class HistoryConvention(Convention):
    """`f(xs, edge_indices, pairs)`, with a list of each for the snapshots, oldest first."""

    def call(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        return function(*as_snapshots(inputs), inputs.pairs)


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
    signature, graph, forms = Signature.of(function), dataset.graph, dataset.given.forms
    features = feature_forms(modules, dataset)
    if sample.snapshots is not None:
        yield from (HistoryConvention(signature, form) for form in features)
        return
    if "edge_attr" in signature.required or not (signature.names or signature.any_positional):
        raise UnusableModel(
            "a victim is f(x, edge_index), f(x, edge_index, batch) or f(data). It cannot need "
            f"edge attributes, which a new edge would lack; this one takes {list(signature.names)}"
        )
    largest = int(np.diff(graph.parts).max())
    matrices = graph_forms(dataset, largest, signature.wants_matrix)
    without_x = [True, False] if forms and not forms.has_x else [False]
    if not signature.takes_data:
        third = (
            [False, True] if sample.batch is not None and _has_free_third(signature) else [False]
        )
        for matrix, batch, omit, form in itertools.product(matrices, third, without_x, features):
            yield Convention(signature, form, matrix=matrix, batch_third=batch, without_x=omit)
    if signature.takes_data or (signature.any_positional and len(signature.required) < 2):
        own = next(iter(given_matrices(dataset)), None)
        for omit, form in itertools.product(without_x, features):
            yield Convention(signature, form, as_data=True, matrix=own, without_x=omit)


def _has_free_third(signature: Signature) -> bool:
    if "batch" in signature.names:
        return False
    if len(signature.names) > 2:
        return signature.names[2] not in EDGE_VALUES
    return signature.any_positional
