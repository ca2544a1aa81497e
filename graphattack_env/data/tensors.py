"""Features and edges as the tensors that a torch model takes."""

import warnings

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import Values
from graphattack_env.core.features import Features, is_sparse
from graphattack_env.core.given import TensorForms


def feature_tensor(x: Features) -> Tensor:
    """A copy, which is sparse if the features are."""
    if not is_sparse(x):
        return torch.tensor(np.ascontiguousarray(x))
    entries = x.tocoo()
    places = torch.tensor(np.stack(entries.coords))
    values = torch.tensor(entries.data)
    return torch.sparse_coo_tensor(places, values, x.shape, check_invariants=True).coalesce()


def features_as_given(x: Features, forms: TensorForms | None) -> Tensor:
    """In the type and the layout of the user's own tensor, if there was one."""
    if forms is None or forms.x_dtype is None:
        return feature_tensor(x)
    tensor = in_layout(feature_tensor(x).to(forms.x_dtype), forms.x_layout)
    return tensor[:, 0] if forms.x_is_vector else tensor


def values_as_given(values: Values, forms: TensorForms | None) -> dict[str, Tensor]:
    """Copies of the values of some arcs, in the types of the user's own tensors."""
    dtypes = {} if forms is None else forms.edge_dtypes
    return {key: torch.tensor(rows, dtype=dtypes.get(key)) for key, rows in values.items()}


def in_layout(tensor: Tensor, layout: torch.layout) -> Tensor:
    if tensor.layout == layout:
        return tensor
    if layout == torch.strided:
        return tensor.to_dense()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
        return tensor.to_sparse(layout=layout)


def rows_of(x: Tensor, nodes: np.ndarray) -> Tensor:
    """Some rows of features of any layout."""
    index = torch.as_tensor(nodes, device=x.device)
    if x.layout == torch.strided:
        return x[index]
    return in_layout(x.to_sparse_coo().index_select(0, index).coalesce(), x.layout)


def adjacency_matrix(
    edge_index: Tensor, weight: Tensor, nodes: int, layout: torch.layout
) -> Tensor:
    """With a row for each source. It is differentiable in the weights, and sums repeated edges."""
    if layout == torch.strided:
        return weight.new_zeros(nodes, nodes).index_put(tuple(edge_index), weight, accumulate=True)
    matrix = torch.sparse_coo_tensor(edge_index, weight, (nodes, nodes), check_invariants=True)
    return in_layout(matrix.coalesce(), layout)


def named_matrices(
    layouts: dict[str, torch.layout], edge_index: Tensor, weight: Tensor, nodes: int
) -> dict[str, Tensor]:
    """The graph as PyG's "adj", as its transpose "adj_t", or as both."""
    entries = {"adj": edge_index, "adj_t": edge_index.flip(0)}
    return {
        key: adjacency_matrix(entries[key], weight, nodes, layout)
        for key, layout in layouts.items()
    }
