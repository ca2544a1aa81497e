"""Adjacency matrices in text: a square table, or a MatrixMarket file."""

import io
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from graphattack_env.data.cells import TITLE_ROWS, Table, plain_name
from graphattack_env.data.decimals import looks_numeric, read_finite
from graphattack_env.data.edge_table import WIDEST, usual_ends
from graphattack_env.data.ids import NUMBER, EdgeList, without_decimals
from graphattack_env.data.supplied import check_size
from graphattack_env.data.text import Text, listed, shortened


class Square(NamedTuple):
    """The cells of a matrix, apart from the names of its nodes."""

    cells: pd.DataFrame
    row_names: list[str]
    column_names: list[str]
    named_twice: bool  # the table has names both above the cells and at their left


def is_matrix_market(file: Text) -> bool:
    has_banner = re.match(r"(?i)\s*%+MatrixMarket", file.content) is not None
    return has_banner or ".mtx" in map(str.lower, file.path.suffixes)


def read_matrix_market(file: Text, bipartite: bool | None) -> EdgeList:
    """Nodes are numbered from 1, as in the file."""
    path = file.path
    data = f"{file.content.strip()}\n".encode()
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
    edges = np.stack(matrix.coords).astype(np.int64)
    if bipartite:
        left = [f"left {row + 1}" for row in range(rows)]
        right = [f"right {column + 1}" for column in range(columns)]
        ids = left + right
        edges[1] += rows
    else:
        ids = [str(row + 1) for row in range(rows)]
    return EdgeList(np.array(ids, object), edges, matrix.data.astype(float))


def read_matrix_table(table: Table, matrix: bool | None) -> EdgeList | None:
    """None if the table lists edges. `matrix` is the user's word on that."""
    found = None if matrix is False else _read_square(table, declared=bool(matrix))
    if matrix and found is None:
        height, width = table.rows.shape
        raise ValueError(f"{table.path} has {height:,} by {width:,} cells: no square of numbers")
    return found


def _read_square(table: Table, declared: bool) -> EdgeList | None:
    """None if the table is not a matrix."""
    height, width = table.rows.shape
    if width < 2 or height > width + TITLE_ROWS:
        return None
    first_line = (table.widths() >= 2).idxmax()  # below any titles
    rows = table.rows.loc[first_line:]
    is_about_square = len(rows) >= 2 and abs(len(rows) - width) <= 1
    if not is_about_square or (not declared and _names_ends(rows)):
        return None
    cells, row_names, column_names, named_twice = _split_off_names(rows)
    each_row_has_own_name = len(set(row_names) - {""}) >= len(cells)
    if not each_row_has_own_name or not looks_numeric(cells.stack()):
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

    table.start_at(first_line)
    table.rows = cells
    table.taken = list(cells.columns)
    table.notes.append(f"{table.path.name} is read as an adjacency matrix")
    reason = "is no number. If this is no adjacency matrix, say matrix=False"
    values = read_finite(table, cells.replace("", "0"), reason)
    in_order_of_rows = pd.Index(column_names).get_indexer(row_names)
    values = values[:, in_order_of_rows]
    ids = without_decimals(np.array(row_names, object))
    return EdgeList(ids, np.stack(values.nonzero()), values[values != 0])


def _split_off_names(rows: pd.DataFrame) -> Square:
    """Nodes may be named above, at the left, in both places or in neither."""
    height, width = rows.shape
    top = [name for name in rows.iloc[0] if name]
    left = rows.iloc[:, 0].tolist()
    if height > width:
        return Square(rows.iloc[1:], top, top, named_twice=False)
    if width > height:
        return Square(rows.iloc[:, 1:], left, left, named_twice=False)
    # The corner of a matrix with both kinds of name is a blank or a word, or R leaves it out.
    has_corner = not NUMBER.fullmatch(left[0]) or len(top) < width
    nodes = width - 1
    if has_corner and nodes >= 2 and len(set(top)) >= nodes:
        return Square(rows.iloc[1:, 1:], left[1:], top[-nodes:], named_twice=True)
    numbers = [str(number) for number in range(width)]
    return Square(rows, numbers, numbers, named_twice=False)


def _names_ends(rows: pd.DataFrame) -> bool:
    """Whether the first row is the header of an edge table."""
    names = set(map(plain_name, rows.iloc[0]))
    names_rows_too = names.issuperset(map(plain_name, rows.iloc[1:, 0]))
    return not names_rows_too and usual_ends(rows.iloc[0]) is not None


def _is_evident(table: Table, cells: pd.DataFrame) -> bool:
    """A wide square is a matrix. A narrow one may be a few edges with weights or times."""
    if len(cells) > WIDEST:
        return True
    if len(cells) < 3:
        return False
    values = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if np.isin(values, (0, 1)).all():
        return True
    is_symmetric = (values == values.T).all()
    has_loops = values.diagonal().any()
    if is_symmetric or not has_loops:
        raise ValueError(
            f"{table.path} may be an adjacency matrix or a list of edges. Say matrix=True or "
            "matrix=False"
        )
    return False
