"""Sets of labelled graphs in the TUDataset format (Morris et al. 2020), read as PyG reads them."""

import io
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from graphattack_env.core.features import MAX_DENSE_CELLS
from graphattack_env.data.locations import download, local_copy
from graphattack_env.data.supplied import Supplied
from graphattack_env.data.text import DAMAGED, decode, listed, read_bytes, shortened

URL = "https://www.chrsmrrs.com/graphkerneldatasets"


def find_tu(name: str) -> Path:
    if local := local_copy(name):
        return local
    file = f"{name.lower()}.zip"
    try:
        return download(f"{URL}/{name}.zip", file)
    except FileNotFoundError:  # the server minds letter case, and most names are in capitals
        return download(f"{URL}/{name.upper()}.zip", file)


class TUFiles:
    """The files of one data set, by the part of their names that follows its own."""

    def __init__(self, path: Path, files: dict[str, Callable[[], bytes]]) -> None:
        found = [name for name in files if name.endswith("_A.txt") and not name.startswith(".")]
        if len(found) != 1:
            raise FileNotFoundError(
                f"{path} should hold one TU file such as {path.stem}_A.txt, and it holds "
                f"{len(found)}. If it holds tables, unpack it and name the edge table itself"
            )
        self.path = path
        self.files = files  # by name, a function that reads each
        self.prefix = found[0].removesuffix("A.txt")
        self.notes: list[str] = []

    def name(self, part: str) -> str:
        return f"{self.prefix}{part}.txt"

    def has(self, part: str) -> bool:
        return self.name(part) in self.files

    def error(self, part: str, reason: str) -> ValueError:
        return ValueError(f"{self.name(part)} in {self.path} {reason}")

    def read(self, part: str, dtype: type = np.int64, rows: int | None = None) -> np.ndarray:
        if not self.has(part):
            raise FileNotFoundError(f"{self.name(part)} is missing from {self.path}")
        try:
            data = self.files[self.name(part)]()
        except (*DAMAGED, RuntimeError) as error:  # the last if the zip has a password
            raise self.error(part, f"cannot be unpacked: {shortened(error)}") from None
        text = decode(Path(self.name(part)), data).content
        try:
            table = pd.read_csv(io.BytesIO(text.encode()), header=None, dtype=dtype).to_numpy()
        except (ValueError, OverflowError) as error:
            reason = f"must hold numbers with commas between them: {shortened(error)}"
            raise self.error(part, reason) from None
        if rows is not None and len(table) != rows:
            raise self.error(part, f"has {len(table):,} rows, and should have {rows:,}")
        return table


def read_tu(path: Path, use_node_attr: bool = False, use_edge_attr: bool = False) -> Supplied:
    """Read a folder or a zip. The options put the attributes before the one-hot labels."""
    if path.is_dir():
        texts = sorted(path.rglob("*.txt"))
        files = TUFiles(path, {file.name: partial(read_bytes, file) for file in texts})
        return _read(files, use_node_attr, use_edge_attr)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        files = TUFiles(path, {Path(name).name: partial(archive.read, name) for name in names})
        return _read(files, use_node_attr, use_edge_attr)


def _read(files: TUFiles, use_node_attr: bool, use_edge_attr: bool) -> Supplied:
    graph_of_node = files.read("graph_indicator")[:, 0]
    num_nodes = len(graph_of_node)
    if (np.diff(graph_of_node) < 0).any():
        raise files.error("graph_indicator", "must list graphs in order")
    graphs, starts = np.unique(graph_of_node, return_index=True)
    labels, indexed = _labels(files, graphs)
    edges = files.read("A").T - 1
    if len(edges) != 2 or edges.min() < 0 or edges.max() >= num_nodes:
        raise files.error("A", f"must hold pairs of nodes, numbered from 1 to {num_nodes:,}")
    x = _features(files, "node", num_nodes, use_node_attr)
    edge_attr = _features(files, "edge", edges.shape[1], use_edge_attr)
    edges, edge_attr = _simple(files, edges, edge_attr, num_nodes)
    if files.has("graph_attributes") and files.has("graph_labels"):
        files.notes.append("graph attributes not used")
    return Supplied(
        num_nodes=num_nodes,
        edges=edges,
        x=x,
        labels=labels,
        parts=np.append(starts, num_nodes),
        attributes={} if edge_attr is None else {"edge_attr": edge_attr},
        indexed=indexed,
        notes=tuple(files.notes),
    )


def _labels(files: TUFiles, graphs: np.ndarray) -> tuple[np.ndarray, bool]:
    """The labels of the graphs that have nodes, and whether they number a model's outputs."""
    if files.has("graph_attributes") and not files.has("graph_labels"):  # a regression
        return files.read("graph_attributes", np.float64, len(graphs)), True
    table = files.read("graph_labels", np.float64)
    if table.shape[1] > 1:
        files.notes.append(f"the first of {table.shape[1]:,} labels of each graph is used")
    labels = table[:, 0]
    if len(labels) == len(graphs):
        return labels, False
    if graphs[0] < 1 or graphs[-1] > len(labels):
        raise files.error("graph_labels", f"has {len(labels):,} rows for {graphs[-1]:,} graphs")
    empty = np.setdiff1d(np.arange(1, len(labels) + 1), graphs).tolist()
    files.notes.append(
        f"graphs without nodes dropped: {len(empty):,} (the file's {listed(empty, 3)})"
    )
    classes = np.unique(labels)  # a class keeps its place, even if all its graphs are dropped
    indexed = np.array_equal(classes, np.arange(len(classes)))
    return labels[graphs - 1], indexed


def _features(files: TUFiles, kind: str, rows: int, use_attributes: bool) -> np.ndarray | None:
    """The one-hot labels of nodes or edges, and their attributes if asked for or alone."""
    attributes, labels = f"{kind}_attributes", f"{kind}_labels"
    blocks = []
    if use_attributes or (files.has(attributes) and not files.has(labels)):
        blocks.append(files.read(attributes, np.float32, rows))
    elif files.has(attributes):
        files.notes.append(f"{kind} attributes not used; use_{kind}_attr=True adds them")
    if files.has(labels):
        codes = files.read(labels, rows=rows)  # a column for each kind of label
        codes = codes - codes.min(axis=0)
        width = codes.max(axis=0).sum(dtype=float)
        if rows * width > MAX_DENSE_CELLS:
            raise files.error(labels, f"gives more values than the limit of {MAX_DENSE_CELLS:,}")
        for column in codes.T:
            one_hot = column[:, None] == np.arange(column.max() + 1)
            blocks.append(one_hot)
    return np.hstack(blocks, dtype=np.float32) if blocks else None


def _simple(
    files: TUFiles, edges: np.ndarray, edge_attr: np.ndarray | None, num_nodes: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Sorted entries without loops or repeats. As in PyG, repeats add up their attributes."""
    is_loop = edges[0] == edges[1]
    u, v = edges[:, ~is_loop]
    keys, merged_into = np.unique(u * num_nodes + v, return_inverse=True)
    if is_loop.any():
        files.notes.append(f"self-loops dropped: {is_loop.sum():,}")
    if len(keys) < len(u):
        files.notes.append(f"repeated edges merged: {len(u) - len(keys):,}")
    simple_edges = np.stack([keys // num_nodes, keys % num_nodes])
    if edge_attr is None:
        return simple_edges, None
    summed = np.zeros((len(keys), edge_attr.shape[1]), np.float32)
    np.add.at(summed, merged_into, edge_attr[~is_loop])
    return simple_edges, summed
