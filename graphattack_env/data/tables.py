"""A graph from a text file of edges and an optional node table."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from graphattack_env.data import node_table
from graphattack_env.data.arrays import as_ids
from graphattack_env.data.assemble import Supplied
from graphattack_env.data.cells import Column, Table
from graphattack_env.data.edge_formats import without_attributes
from graphattack_env.data.edge_table import read_edge_table
from graphattack_env.data.feature_lists import read_feature_lists
from graphattack_env.data.ids import check_spelling, in_order, typed
from graphattack_env.data.matrices import is_matrix_market, read_matrix_market, read_matrix_table
from graphattack_env.data.splits import split_from_names
from graphattack_env.data.text import read_text


def read_tables(
    path: Path,
    nodes: str | os.PathLike[str] | None = None,
    id: str | None = None,
    label: Column = None,
    split: Column = None,
    features: Sequence[str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    missing_label: str | None = None,
    source: Column = None,
    target: Column = None,
    header: bool | None = None,
    matrix: bool | None = None,
    bipartite: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> Supplied:
    """Nodes come in the order of the node table, and otherwise in the order of their ids."""
    if nodes is None and (id or label or split or features):
        raise ValueError("id, label, split and features name columns of a node table: give nodes=")
    text = read_text(path, encoding)
    links = None if is_matrix_market(text) else Table(without_attributes(text), separator, decimal)
    table = None if nodes is None else Table(read_text(Path(nodes), encoding), separator, decimal)
    known = [] if table is None else node_table.read_ids(table, id, links)
    if links is None:
        found = read_matrix_market(text, bipartite)
    else:
        square = None if source else read_matrix_table(links, matrix)
        found = square or read_edge_table(links, header, (source, target), set(known), bipartite)
    unlisted = in_order(set(found.ids) - set(known))
    check_spelling(path, known, unlisted)
    names = [*known, *unlisted]

    x = labels = parts = None
    if table is not None:
        words = table.take(split, ["split"])
        parts = None if words is None else split_from_names(table.rows[words].str[:40].tolist())
        label = label or (None if features else node_table.default_label(table))
        labels = node_table.read_labels(table, label, missing_label)
        x = node_table.read_features(table, () if feature_file and not features else features)
        node_table.check_against_edges(table, known, set(found.ids), complete=x is not None)
        if labels is not None:
            labels = np.concatenate([labels, np.full(len(unlisted), None)])
    if feature_file is not None:
        lists = read_feature_lists(Path(feature_file), names)
        x = lists if x is None else sp.hstack([sp.csr_array(x), lists], format="csr")

    edges = pd.Index(names, object).get_indexer(found.ids)[found.edges]
    u, v = edges
    lists_both_directions = np.isin(v * len(names) + u, u * len(names) + v).all()
    notes = [note for read in (links, table) if read is not None for note in read.all_notes()]
    return Supplied(
        len(names),
        edges,
        x,
        labels,
        parts,
        ids=as_ids(typed(names)),
        weights=found.weights,
        both_ways=not lists_both_directions,
        notes=tuple(notes),
    )
