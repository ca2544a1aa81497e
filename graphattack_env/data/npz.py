"""Graphs in NumPy's npz files. Pickled entries stay shut."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphattack_env.data.arrays import as_labels
from graphattack_env.data.objects import from_scipy
from graphattack_env.data.splits import Split
from graphattack_env.data.supplied import Supplied, check_size
from graphattack_env.data.text import DAMAGED, listed, shortened

ADJACENCY = ("adj", "adj_matrix")
EDGES = ("edges", "edge_index")
FEATURES = ("attr", "attr_matrix", "node_features", "features", "x")
LABELS = ("labels", "node_labels", "y")
WEIGHTS = ("edge_weight", "edge_weights", "weights")
EDGE_FEATURES = ("edge_attr", "edge_features")
CSR_PARTS = ("data", "indices", "indptr", "shape")


class Arrays:
    """The entries of an open file, and which of them have not been read."""

    def __init__(self, file: np.lib.npyio.NpzFile) -> None:
        self.file = file
        self.unused = list(file)

    def take(self, *names: str) -> Any:
        """The first of these that is stored as an array or as the parts of a CSR matrix."""
        for name in names:
            for prefix in (f"{name}_", f"{name}."):
                if f"{prefix}indptr" in self.file:
                    return self._sparse(prefix)
            if name in self.file:
                return self._read(name)
        return None

    def _sparse(self, prefix: str) -> sp.csr_array:
        data, indices, indptr, shape = (self._read(prefix + part) for part in CSR_PARTS)
        check_size(int(shape[0]))
        matrix = sp.csr_array((data, indices, indptr), tuple(shape.tolist()))
        matrix.check_format(full_check=True)
        return matrix

    def _read(self, key: str) -> np.ndarray:
        try:
            array = self.file[key]
        except ValueError as error:
            raise ValueError(f"entry {key}: {error}") from None
        self.unused.remove(key)
        return array


def read_npz(path: Path) -> Supplied:
    """One matrix from `scipy.sparse.save_npz`, or a graph in the manner of Nettack or Platonov."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return _saved_matrix(path) if "format" in file else _graph(Arrays(file))
    except (*DAMAGED, KeyError, IndexError, TypeError, ValueError, MemoryError) as error:
        raise ValueError(f"cannot read {path} as a graph: {shortened(error, 200)}") from None


def read_masks(path: Path, num_nodes: int) -> Split | None:
    """The split in a file that holds only masks."""
    try:
        with np.load(path, allow_pickle=False) as file:
            split, _ = _split(Arrays(file), num_nodes)
            return split
    except (*DAMAGED, ValueError) as error:
        raise ValueError(f"cannot read {path} as a split: {shortened(error)}") from None


def _saved_matrix(path: Path) -> Supplied:
    matrix = sp.load_npz(path)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format(full_check=True)
    return from_scipy(matrix)


def _graph(arrays: Arrays) -> Supplied:
    adjacency = arrays.take(*ADJACENCY)
    x = arrays.take(*FEATURES)
    y = as_labels(arrays.take(*LABELS))
    if adjacency is not None:
        supplied = from_scipy(sp.coo_array(adjacency))
    elif x is not None:
        supplied = _from_edges(arrays, num_nodes=x.shape[0])
    else:
        supplied = _from_edges(arrays, num_nodes=None if y is None else len(y))
    if x is not None:
        if x.ndim == 1:
            x = x[:, None]
        x = x.astype(np.float32)
    for what, array in (("features", x), ("labels", y)):
        if array is not None and array.shape[0] != supplied.num_nodes:
            raise ValueError(f"{supplied.num_nodes:,} nodes, but {what} for {array.shape[0]:,}")
    split, notes = _split(arrays, supplied.num_nodes)
    if arrays.unused:
        notes.append(f"entries not used: {listed(arrays.unused)}")
    return replace(supplied, x=x, labels=y, split=split, notes=(*supplied.notes, *notes))


def _from_edges(arrays: Arrays, num_nodes: int | None) -> Supplied:
    """`edges` has a row for each edge, and PyG's `edge_index` a column."""
    edges = arrays.take(*EDGES)
    if edges is None:
        raise ValueError(f"it has no adj_data, adj or edges, only: {listed(list(arrays.file))}")
    if edges.ndim != 2 or 2 not in edges.shape or edges.dtype.kind not in "iu":
        raise ValueError(f"edges must be pairs of integers, not {edges.dtype} {edges.shape}")
    # The name decides where the shape does not.
    in_rows = "edges" in arrays.file if edges.shape == (2, 2) else edges.shape[1] == 2
    if in_rows:
        edges = edges.T
    edges = edges.astype(np.int64)
    if num_nodes is None:
        num_nodes = int(edges.max(initial=-1)) + 1
    weights, features = arrays.take(*WEIGHTS), arrays.take(*EDGE_FEATURES)
    attributes = {} if features is None else {"edge_attr": features}
    return Supplied(num_nodes, edges, weights=weights, attributes=attributes, indexed=True)


def _split(arrays: Arrays, num_nodes: int) -> tuple[Split | None, list[str]]:
    parts, notes = [], []
    for name in Split._fields:
        mask = arrays.take(f"{name}_mask", f"{name}_masks")
        if mask is None:
            parts.append(np.empty(0, np.int64))
            continue
        if mask.ndim == 2:  # several splits, as its rows or as its columns
            masks = mask if mask.shape[1] == num_nodes else mask.T
            mask = masks[0]
            notes = [f"the first of {len(masks):,} splits is used"]
        if mask.shape != (num_nodes,) or not np.isin(mask, (0, 1)).all():
            raise ValueError(
                f"the {name} mask must have a 0 or a 1 for each of {num_nodes:,} nodes"
            )
        parts.append(np.flatnonzero(mask))
    if all(len(part) == 0 for part in parts):
        return None, notes
    return Split(*parts), notes
