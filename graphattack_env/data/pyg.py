"""Reading a PyG `Data`, with all that its owner's model may need of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.given import TensorForms
from graphattack_env.data.arrays import as_array, as_features, as_labels
from graphattack_env.data.dataset import SPLITS
from graphattack_env.data.splits import split_from_masks
from graphattack_env.data.supplied import Supplied, check_size

MATRICES = ("adj_t", "adj")
READ = ("x", "y", "edge_index", "edge_weight", "batch", "ptr", *MATRICES)


def from_pyg(data: Data) -> Supplied:
    matrices = {key: data[key] for key in MATRICES if isinstance(data.get(key), Tensor)}
    edges, weights = _edges(data, matrices)
    nodes = _node_count(data, matrices)
    check_size(nodes)
    masks = {name: as_array(data[f"{name}_mask"]) for name in SPLITS if f"{name}_mask" in data}
    split, notes = split_from_masks(masks, nodes) if masks else (None, ())
    tensors = {key: value for key, value in data.items() if isinstance(value, Tensor)}
    others = {key: value for key, value in tensors.items() if key not in READ}
    of_edges = [key for key, value in others.items() if _is_of_edges(key, value, edges, nodes)]
    x = tensors.get("x")
    return Supplied(
        nodes,
        edges,
        as_features(data.x),
        as_labels(data.y),
        split,
        weights=weights,
        attributes={key: as_array(others[key]) for key in of_edges},
        indexed=True,
        notes=notes,
        forms=TensorForms(
            x_dtype=None if x is None else x.dtype,
            x_layout=None if x is None else x.layout,
            x_is_vector=x is not None and x.ndim == 1,
            has_x=data.x is not None,
            matrices={key: matrix.layout for key, matrix in matrices.items()},
            has_edge_index=data.edge_index is not None,
            edge_dtypes={k: v.dtype for k, v in tensors.items() if k in (WEIGHT, *of_edges)},
        ),
        extras=(_extras(others, of_edges),),
    )


def _edges(data: Data, matrices: dict[str, Tensor]) -> tuple[np.ndarray, np.ndarray | None]:
    """The entries and their weights."""
    if data.edge_index is not None:
        weights = None if data.edge_weight is None else as_array(data.edge_weight)
        return as_array(data.edge_index), weights
    if not matrices:
        raise ValueError("the Data object has no edge_index, and no torch tensor as adj_t or adj")
    key, matrix = next(iter(matrices.items()))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{key} must be a square matrix, not of shape {tuple(matrix.shape)}")
    entries = matrix.detach().to_sparse_coo().coalesce()
    edges, weights = as_array(entries.indices()), as_array(entries.values())
    edges = edges[::-1] if key == "adj_t" else edges
    is_weighted = not np.isin(weights, (0, 1)).all()
    return edges[:, weights != 0], weights[weights != 0] if is_weighted else None


def _node_count(data: Data, matrices: dict[str, Tensor]) -> int:
    if "num_nodes" not in data and data.x is None:  # PyG would overlook isolated last nodes
        for value in (*matrices.values(), data.y):
            if getattr(value, "ndim", 0) and len(value) > 1:
                return len(value)
    return int(data.num_nodes)


def _is_of_edges(key: str, value: Tensor, edges: np.ndarray, nodes: int) -> bool:
    if key in ("edge_attr", "edge_type"):
        return True
    if "edge_label" in key or key.endswith("edge_index"):  # other pairs, however many they are
        return False
    if value.ndim == 0 or value.layout != torch.strided or len(value) != edges.shape[-1]:
        return False
    return "edge" in key or len(value) not in (1, nodes)


def _extras(others: dict[str, Tensor], of_edges: list[str]) -> dict[str, Any]:
    """Another list of edges is left out: a model that read it would not see the edits."""
    return {
        key: value.detach().clone()
        for key, value in others.items()
        if key not in of_edges and "edge" not in key and "adj" not in key
    }
