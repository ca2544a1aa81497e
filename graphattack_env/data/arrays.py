"""Tensors, sparse matrices and lists as arrays that are safe from later changes to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphattack_env.core.features import Features, dense


def as_array(value: Any) -> np.ndarray:
    if sp.issparse(value):
        return dense(value)
    if not isinstance(value, torch.Tensor):
        return np.array(value)
    if value.layout != torch.strided and value.ndim == 2:
        return dense(_as_csr(value))
    value = value.detach().to_dense().cpu()
    return np.array((value.float() if value.dtype == torch.bfloat16 else value).numpy())


def as_features(value: Any) -> Features | None:
    """Sparse features stay sparse."""
    if value is None:
        return None
    if sp.issparse(value):
        return sp.csr_array(value, copy=True)
    if isinstance(value, torch.Tensor) and value.layout != torch.strided and value.ndim == 2:
        return _as_csr(value)
    x = as_array(value)
    return x[:, None] if x.ndim == 1 else x


def as_labels(value: Any) -> np.ndarray | None:
    """A vector, or a row for each case where that has several numbers."""
    if value is None:
        return None
    y = as_array(value)
    return y if y.ndim == 2 and y.shape[1] != 1 else y.ravel()


def as_ids(values: Sequence[Any]) -> np.ndarray:
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return np.fromiter(plain, object, len(values))


def _as_csr(tensor: torch.Tensor) -> sp.csr_array:
    entries = tensor.detach().to_sparse_coo().coalesce()
    values = as_array(entries.values())
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # SciPy has none
    return sp.csr_array((values, tuple(as_array(entries.indices()))), tuple(tensor.shape))
