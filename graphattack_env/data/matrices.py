"""Adjacency matrices in text: a square table, or a MatrixMarket file."""

import io
import re

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from graphattack_env.data.assemble import check_size
from graphattack_env.data.cells import TITLE_ROWS, Table, plain_name
from graphattack_env.data.decimals import looks_numeric, read_finite
from graphattack_env.data.edge_table import END_NAMES, WEAK_END_NAMES, WIDEST
from graphattack_env.data.ids import NUMBER, EdgeList, without_decimals
from graphattack_env.data.text import Text, listed, shortened


def is_matrix_market(file: Text) -> bool:
    has_banner = re.match(r"(?i)\s*%+MatrixMarket", file.content) is not None
    return has_banner or ".mtx" in map(str.lower, file.path.suffixes)


def read_matrix_market(file: Text, bipartite: bool | None) -> EdgeList:
    """Nodes are numbered from 1, as in the file."""
    path, data = file.path, f"{file.content.strip()}\n".encode()
    try:
        rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(data))
        check_size(max(rows, columns), entries)
        if entries > len(data):
            raise ValueError(f"it is too short for its {entries:,} entries")
        matrix = sp.coo_array(scipy.io.mmread(io.BytesIO(data)))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"cannot read {path} as MatrixMarket: {shortened(error)}") from None
    if np.iscomplexobj(matrix):
        raise ValueError(f"{path} holds complex numbers, which cannot be the weights of edges")
    if rows != columns and not bipartite:
        raise ValueError(
            f"{path} has {rows:,} rows and {columns:,} columns, so it is no adjacency matrix. If "
            "they are two kinds of node, say bipartite=True"
        )
    matrix.eliminate_zeros()
    ids = [str(row + 1) for row in range(rows)]
    edges = np.stack(matrix.coords).astype(np.int64)
    if bipartite:
        ids = [f"left {row}" for row in ids] + [f"right {n + 1}" for n in range(columns)]
        edges[1] += rows
    return EdgeList(np.array(ids, object), edges, matrix.data.astype(float))


def read_matrix_table(table: Table, matrix: bool | None) -> EdgeList | None:
    """None if the table lists edges. `matrix` is the user's word on that."""
    found = None if matrix is False else _read_square(table, declared=bool(matrix))
    if matrix and found is None:
        height, width = table.rows.shape
        raise ValueError(f"{table.path} has {height:,} by {width:,} cells: no square of numbers")
    return found


def _read_square(table: Table, declared: bool) -> EdgeList | None:
    """None if the table is not a matrix. Its nodes may be named above, at the left, or both."""
    if len(table.rows) > table.rows.shape[1] + TITLE_ROWS or table.rows.shape[1] < 2:
        return None
    rows = table.rows.loc[((table.rows != "").sum(axis=1) >= 2).idxmax() :]
    height, width = rows.shape
    if height < 2 or abs(height - width) > 1 or (not declared and _names_ends(rows)):
        return None
    top, left = [name for name in rows.iloc[0] if name], rows.iloc[:, 0].tolist()
    # The corner of a matrix with both kinds of name is a blank or a word, or R leaves it out.
    has_corner = not NUMBER.fullmatch(left[0]) or len(top) < width
    named_twice = height == width > 2 and has_corner and len(set(top)) >= width - 1
    named_above, named_left = named_twice or height > width, named_twice or width > height
    cells = rows.iloc[int(named_above) :, int(named_left) :]
    numbers = [str(number) for number in range(len(cells))]
    row_names = left[-len(cells) :] if named_left else top if named_above else numbers
    column_names = top[-len(cells) :] if named_above else row_names
    if len(set(row_names) - {""}) < len(cells) or not looks_numeric(cells.stack()):
        return None
    same_names = set(row_names) == set(column_names)
    if not (declared or (named_twice and same_names) or _is_evident(table, cells)):
        return None
    if not same_names:
        strays = sorted(set(row_names) ^ set(column_names))
        raise ValueError(
            f"{table.path} looks like an adjacency matrix, but these name only a row or only a "
            f"column: {listed(strays, 4)}. If its rows are edges, say matrix=False"
        )

    table.start_at(rows.index[0])
    table.rows, table.taken = cells, list(cells.columns)
    table.notes.append(f"{table.path.name} is read as an adjacency matrix")
    reason = "is no number. If this is no adjacency matrix, say matrix=False"
    values = read_finite(table, cells.replace("", "0"), reason)
    values = values[:, pd.Index(column_names).get_indexer(row_names)]
    ids = without_decimals(np.array(row_names, object))
    return EdgeList(ids, np.stack(values.nonzero()), values[values != 0])


def _names_ends(rows: pd.DataFrame) -> bool:
    """Whether the first row is the header of an edge table."""
    names = set(map(plain_name, rows.iloc[0]))
    names_rows_too = names.issuperset(map(plain_name, rows.iloc[1:, 0]))
    return not names_rows_too and any(map(names.issuperset, END_NAMES + WEAK_END_NAMES))


def _is_evident(table: Table, cells: pd.DataFrame) -> bool:
    """A wide square is a matrix. A narrow one may be a few edges with weights or times."""
    if len(cells) > WIDEST:
        return True
    if len(cells) < 3:
        return False
    values = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if np.isin(values, (0, 1)).all():
        return True
    if (values == values.T).all() or not values.diagonal().any():
        raise ValueError(
            f"{table.path} may be an adjacency matrix or a list of edges. Say matrix=True or "
            "matrix=False"
        )
    return False
