"""Reading a table with one row a node: its id, and perhaps a label, a split and features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.data.arrays import as_ids
from graphattack_env.data.cells import Column, Table, counts_from_zero, plain_name
from graphattack_env.data.decimals import (
    NOT_AVAILABLE,
    TRUTH,
    looks_numeric,
    read_finite,
    read_numbers,
)
from graphattack_env.data.ids import NUMBER, without_decimals
from graphattack_env.data.labels import AS_VALUES
from graphattack_env.data.splits import Split, split_from_names
from graphattack_env.data.supplied import check_size
from graphattack_env.data.text import listed

ID_NAMES = ("id", "nodeid", "node", "name")
LABEL_NAMES = ("label", "y", "class", "target")
TOTAL_NAMES = ("total", "totals", "grandtotal", "sum")


def read_ids(table: Table, name: str | None, edges: Table | None) -> list[str]:
    """Without a header, the ids come first. The edges show whether the first row is a node."""
    wanted = [plain_name(name)] if name else ID_NAMES
    if table.find_header(lambda names: not names.isdisjoint(wanted)):
        column = str(table.take(name, ID_NAMES))
    elif not name and _starts_with_node(table, edges):
        column = str(table.take(table.free()[0]))
    else:
        first_row = table.rows.iloc[0].tolist()
        raise ValueError(f"{table.path}: name the id column with id=, among: {listed(first_row)}")
    if table.rows.empty:
        raise ValueError(f"{table.path} holds no nodes")
    ids = pd.Series(without_decimals(table.rows[column].to_numpy(object)), dtype=object)
    table.refuse(column, ids == "", "is a node without an id")
    table.refuse(column, ids.duplicated(), "is an id that an earlier row has")
    return ids.tolist()


def _starts_with_node(table: Table, edges: Table | None) -> bool:
    row = table.rows.iloc[0].tolist()
    if counts_from_zero(row) and table.separator != " ":
        return False
    if NUMBER.fullmatch(row[0]) or ".content" in table.path.suffixes:  # LINQS writes no header
        return True
    # The first row of the edges is left out, as it may be a header itself.
    return edges is not None and row[0] in edges.rows.to_numpy()[1:]


def check_against_edges(table: Table, ids: list[str], linked: set[str], complete: bool) -> None:
    """Unless it must be complete, a table may list some nodes alone, such as the labelled ones."""
    column = table.taken[0]  # `read_ids` took it
    last = ids[-1]
    if last not in linked and plain_name(last) in TOTAL_NAMES:
        table.refuse(column, np.array(ids) == last, "looks like a row of totals. Remove it")
    unlisted = linked.difference(ids)
    all_are_linked = linked.issuperset(ids)
    if unlisted and (complete or not all_are_linked):
        fitting = [name for name, cells in table.rows.items() if linked <= set(cells)]
        hint = f". Did you mean id={fitting[0]!r}?" if fitting else ""
        raise ValueError(
            f"{len(unlisted):,} ids of the edges, such as {listed([min(unlisted)])!r}, are not in "
            f"the column {column!r} of {table.path}{hint}"
        )


def read_split(table: Table, name: Column) -> Split | None:
    name = table.take(name, ["split"])
    if name is None:
        return None
    words = table.rows[name].str[:40]  # cut, as a message may quote one
    return split_from_names(words.tolist())


def default_label(table: Table) -> str | None:
    """The last column of a table without a header, where it can hardly be a feature."""
    if table.has_names or not table.free():
        return None
    last = table.free()[-1]
    if len(table.free()) > 1 and looks_numeric(table.rows[last]):
        raise ValueError(
            f"{table.path} has no header. Say which column is the label, such as label={last}, or "
            "which are the features="
        )
    table.notes.append(f"{table.path.name} has no header: column {last} is read as the label")
    return last


def read_labels(table: Table, name: Column, missing: str | None) -> np.ndarray | None:
    """Whole numbers, truth values or text. A blank, or `missing`, is no label."""
    name = table.take(name, LABEL_NAMES)
    if name is None:
        return None
    column = table.rows[name]
    folded = column.str.normalize("NFKC").str.casefold()
    absent = (column == "") | (column == missing)
    doubtful = folded.isin(NOT_AVAILABLE) & ~absent  # "NA" is a gap, or else Namibia
    present = ~absent & ~doubtful

    numbers = pd.Series(read_numbers(table, table.rows[[name]])[:, 0], index=column.index)
    if numbers[present].notna().all():
        is_fraction = present & (numbers % 1 != 0)
        table.refuse(name, is_fraction, f"is a fraction, but labels must be classes. {AS_VALUES}")
        dtype = bool if folded[present].isin(TRUTH).all() else np.int64
        labels = numbers[present].astype(dtype).astype(object)
        return as_ids(labels.reindex(column.index).tolist())  # with NaN in the other rows

    if missing is None:
        table.refuse(name, doubtful, "may be a class or a gap. Say missing_label='' or name it")
    first_spelling = column.groupby(folded.str.rstrip(".")).transform("first")
    respelt = column != first_spelling
    table.refuse(name, respelt, "differs from another label only by letter case or form")
    return as_ids(column.where(~absent, None).tolist())


def read_label_columns(
    table: Table, names: Column | Sequence[str], missing: str | None
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Labels that are a row of numbers for each node, and the names of their columns."""
    wanted: Any = names if isinstance(names, list | tuple) else [names]
    columns = [column for name in wanted if (column := table.take(name, LABEL_NAMES))]
    if not columns:
        return None, ()
    cells = table.rows[columns]
    is_gap = cells.isin(["", missing]) | cells.map(str.casefold).isin(NOT_AVAILABLE)
    numbers = read_finite(table, cells.mask(is_gap, "0"), "is not a number like the rest")
    return np.where(is_gap, np.nan, numbers), tuple(columns)


def read_features(table: Table, names: Sequence[str] | None) -> np.ndarray | None:
    """The named columns, or else all numeric ones that are still free and are no ids."""
    if names is None:
        no_ids = [name for name in table.free() if plain_name(name) not in ID_NAMES]
        columns = [name for name in no_ids if looks_numeric(table.rows[name])]
        table.taken += columns
    else:
        columns = [str(table.take(name)) for name in names]
    if not columns:
        return None
    table.notes.append(f"features: {listed(columns)}")
    cells = table.rows[columns]
    may_hold_lists = columns in (["feature"], ["features"])
    if may_hold_lists and cells.iat[0, 0].count(",") > 1:
        # Each cell lists all of a node's features, as in the files of Geom-GCN.
        (name,) = columns
        cells = cells[name].str.split(",", expand=True).fillna("")
        cells.columns = [name] * cells.shape[1]  # so that a message names the file's column
    check_size(len(cells), features=cells.shape[1])
    advice = "is not a number like the rest. Write it like -1234.5, or choose the features="
    return read_finite(table, cells, advice).astype(np.float32)
