"""Folders with an edge table and a node table, as LINQS and Geom-GCN publish their graphs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from graphattack_env.data.npz import read_masks
from graphattack_env.data.supplied import Supplied
from graphattack_env.data.tables import read_tables

LAYOUTS = (  # the names of the edge table and of the node table
    ("*.cites*", "*.content*"),  # LINQS
    ("out1_graph_edges.txt*", "out1_node_feature_label.txt*"),  # Geom-GCN
)


def tables_in(folder: Path) -> tuple[Path, Path] | None:
    """The edge table and the node table, if the folder has one of each."""
    for edge_pattern, node_pattern in LAYOUTS:
        edges = list(folder.glob(edge_pattern))
        nodes = list(folder.glob(node_pattern))
        if len(edges) == len(nodes) == 1:
            return edges[0], nodes[0]
    return None


def read_folder(folder: Path) -> Supplied:
    tables = tables_in(folder)
    if tables is None:
        raise FileNotFoundError(f"{folder} does not hold one edge table and one node table")
    edges, nodes = tables
    supplied = read_tables(edges, nodes)
    splits = sorted(folder.glob("*_split_*.npz"))
    if not splits:
        return supplied
    if not np.array_equal(np.asarray(supplied.ids), np.arange(supplied.num_nodes)):
        raise ValueError(f"the masks of {splits[0]} need {nodes.name} to list 0, 1, 2 in order")
    note = f"the split is from {splits[0].name}"
    split = read_masks(splits[0], supplied.num_nodes)
    return replace(supplied, split=split, notes=(*supplied.notes, note))
