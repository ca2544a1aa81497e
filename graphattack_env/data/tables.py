"""A graph from a text file of edges and an optional node table."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from graphattack_env.data import node_table
from graphattack_env.data.arrays import as_ids
from graphattack_env.data.cells import Column, Table
from graphattack_env.data.edge_formats import konect_kind, without_attributes
from graphattack_env.data.edge_table import read_edge_table
from graphattack_env.data.feature_lists import read_feature_lists
from graphattack_env.data.ids import check_spelling, in_order, typed
from graphattack_env.data.matrices import is_matrix_market, read_matrix_market, read_matrix_table
from graphattack_env.data.supplied import Supplied
from graphattack_env.data.text import read_text


def read_tables(
    path: Path,
    nodes: str | os.PathLike[str] | None = None,
    id: str | None = None,
    label: Column | Sequence[str] = None,
    split: Column = None,
    features: Sequence[str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    missing_label: str | None = None,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    edge_features: Sequence[str] = (),
    header: bool | None = None,
    matrix: bool | None = None,
    bipartite: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    label_kind: str | None = None,
) -> Supplied:
    """Nodes come in the order of the node table, and otherwise in the order of their ids."""
    if nodes is None and (id or label or split or features):
        raise ValueError("id, label, split and features name columns of a node table: give nodes=")
    text = read_text(path, encoding)
    edge_rows = node_rows = None
    known = []  # the ids in the node table
    if not is_matrix_market(text):
        edge_rows = Table(without_attributes(text), separator, decimal)
    if nodes is not None:
        node_rows = Table(read_text(Path(nodes), encoding), separator, decimal)
        known = node_table.read_ids(node_rows, id, edge_rows)

    if edge_rows is None:
        found = read_matrix_market(text, bipartite)
    elif not source and (adjacency := read_matrix_table(edge_rows, matrix)):
        found = adjacency
    else:
        found = read_edge_table(
            edge_rows, header, (source, target), set(known), bipartite, weight, edge_features
        )
    unlisted = in_order(set(found.ids) - set(known))
    check_spelling(path, known, unlisted)
    ids = [*known, *unlisted]

    x = labels = node_split = None
    names: tuple[str, ...] = ()
    if node_rows is not None:
        node_split = node_table.read_split(node_rows, split)
        if not label:
            label = None if features else node_table.default_label(node_rows)
        if isinstance(label, list | tuple) or label_kind not in (None, "classes"):
            labels, names = node_table.read_label_columns(node_rows, label, missing_label)
        else:
            labels = node_table.read_labels(node_rows, label, missing_label)  # type: ignore[arg-type]
        if features or not feature_file:
            x = node_table.read_features(node_rows, features)
        node_table.check_against_edges(node_rows, known, set(found.ids), complete=x is not None)
        if labels is not None:
            labels = np.concatenate([labels, np.full((len(unlisted), *labels.shape[1:]), None)])
    if feature_file is not None:
        lists = read_feature_lists(Path(feature_file), ids)
        x = lists if x is None else sp.hstack([sp.csr_array(x), lists], format="csr")

    node_numbers = pd.Index(ids, dtype=object).get_indexer(found.ids)
    edges = node_numbers[found.edges]
    notes = []
    for table in (edge_rows, node_rows):
        if table is not None:
            notes += table.all_notes()
    return Supplied(
        num_nodes=len(ids),
        edges=edges,
        x=x,
        labels=labels,
        label_names=names,
        split=node_split,
        ids=as_ids(typed(ids)),
        weights=found.weights,
        attributes={} if found.features is None else {"edge_attr": found.features},
        both_ways=edge_rows is not None and konect_kind(edge_rows.comments) == "sym",
        notes=tuple(notes),
    )
