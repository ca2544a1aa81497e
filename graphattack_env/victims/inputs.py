"""The forms in which a model may want its features and its graph, the likeliest first."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.arcs import WEIGHT, Values
from graphattack_env.core.features import MAX_DENSE_CELLS, Features, is_sparse
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import (
    feature_tensor,
    features_as_given,
    in_layout,
    values_as_given,
)

MOST_DENSE_NODES = 20_000


@dataclass(frozen=True)
class FeatureForm:
    dtype: torch.dtype
    layout: torch.layout
    device: torch.device
    precision: torch.dtype  # of the model's parameters, and so of any edge weights
    is_vector: bool = False

    @classmethod
    def for_parameters(cls, modules: Iterable[nn.Module], x: Features) -> "FeatureForm":
        """A matrix in the precision of some modules, where they are."""
        parameters = (p for module in modules for p in module.parameters(recurse=False))
        like = next((p for p in parameters if p.is_floating_point()), torch.empty(0))
        layout = torch.sparse_coo if is_sparse(x) else torch.strided
        return cls(like.dtype, layout, like.device, like.dtype)

    def tensor(self, x: Features) -> Tensor:
        tensor = in_layout(feature_tensor(x).to(self.device, self.dtype), self.layout)
        return tensor[:, 0] if self.is_vector else tensor


def feature_forms(modules: Iterable[nn.Module], dataset: Dataset) -> list[FeatureForm]:
    """The features as the user gave them. The others are for a model that fails on those."""
    cast = FeatureForm.for_parameters(modules, dataset.x)
    row = features_as_given(dataset.x[:1], dataset.given.forms)
    given = replace(cast, dtype=row.dtype, layout=row.layout, is_vector=row.ndim == 1)
    forms = [given, replace(given, dtype=cast.dtype), cast]
    if dataset.x.shape[0] * dataset.x.shape[1] <= MAX_DENSE_CELLS:
        forms += [replace(form, layout=torch.strided) for form in forms]
    return list(dict.fromkeys(forms))


@dataclass(frozen=True)
class ValueForm:
    """Of the arcs' weights and attributes."""

    device: torch.device
    dtypes: tuple[tuple[str, torch.dtype], ...] = ()  # by key

    def tensor(self, key: str, rows: np.ndarray) -> Tensor:
        return torch.tensor(rows, dtype=dict(self.dtypes).get(key), device=self.device)

    def tensors(self, values: Values) -> dict[str, Tensor]:
        return {key: self.tensor(key, rows) for key, rows in values.items()}


def value_forms(dataset: Dataset, features: FeatureForm) -> list[ValueForm]:
    """The values as given, and with real numbers and weights in the model's precision."""
    first = dataset.graph.arcs.rows(np.zeros(0, int)) if dataset.graph.value_keys else {}
    given = {key: rows.dtype for key, rows in values_as_given(first, dataset.given.forms).items()}
    cast = {
        key: features.precision if dtype.is_floating_point or key == WEIGHT else dtype
        for key, dtype in given.items()
    }
    forms = (ValueForm(features.device, tuple(dtypes.items())) for dtypes in (given, cast))
    return list(dict.fromkeys(forms))


@dataclass(frozen=True)
class MatrixForm:
    """The graph as an adjacency matrix instead of an `edge_index`."""

    key: str  # "adj", or "adj_t" for its transpose
    layout: torch.layout

    def __str__(self) -> str:
        return "a dense matrix" if self.layout == torch.strided else "a sparse matrix"


def given_matrices(dataset: Dataset) -> list[MatrixForm]:
    forms = dataset.given.forms
    return [] if forms is None else [MatrixForm(*item) for item in forms.matrices.items()]


def graph_forms(dataset: Dataset, nodes: int, wants_matrix: bool) -> list[MatrixForm | None]:
    """None stands for an `edge_index`. `nodes` is the size of the largest graph."""
    forms, given = dataset.given.forms, given_matrices(dataset)
    layouts = [torch.sparse_coo, torch.sparse_csr]
    if nodes <= MOST_DENSE_NODES:
        layouts.append(torch.strided)
    matrices = list(dict.fromkeys([*given, *(MatrixForm("adj", layout) for layout in layouts)]))
    if wants_matrix:
        return [*matrices, None]
    if forms and not forms.has_edge_index:
        return [matrices[0], None, *matrices[1:]]
    return [None, *matrices]
