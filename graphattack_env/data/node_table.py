"""Reading a table with one row a node: its id, and perhaps a label, a split and features."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.core.naming import unknown
from graphattack_env.data.assemble import check_size
from graphattack_env.data.cells import plain_name, read_cells, under_header
from graphattack_env.data.edge_table import TITLE_ROWS
from graphattack_env.data.objects import as_ids

ID_NAMES = ("id", "nodeid", "node", "name")
LABEL_NAMES = ("label", "y", "class", "target")
TRUTH = {"true": "1", "false": "0"}
NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "<na>", "-", "?")
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%€)]?|true|false", re.I
)


class NodeTable:
    def __init__(self, path: Path, id_column: str | None) -> None:
        self.path, cells = path, read_cells(path)
        wanted = [plain_name(id_column)] if id_column else ID_NAMES
        top = cells.head(TITLE_ROWS)
        filled = (top != "").sum(axis=1)
        lines = top.index[
            top.map(plain_name).isin(wanted).any(axis=1) & (filled >= min(2, filled.max()))
        ]
        if not len(lines):
            columns = [name for name in top.loc[filled.idxmax()] if name]
            problem = unknown("column", id_column or "id", columns)
            raise ValueError(f"{path}: name the id column with id=. {problem}")
        self.table = under_header(path, cells, lines[0])
        self.taken: list[str] = []
        self.ids: pd.Series = self.take(id_column, ID_NAMES)
        self.refuse(self.ids, self.ids == "", "is a node without an id")
        self.refuse(self.ids, self.ids.duplicated(), "is an id that an earlier row has")

    def refuse(self, column: pd.Series, marked: pd.Series, reason: str) -> None:
        if marked.any():
            line = marked.idxmax()
            raise ValueError(
                f"{self.path}, line {line}, column {column.name}: {column[line]!r} {reason}"
            )

    def take(self, name: str | None, defaults: Sequence[str] = ()) -> Any:
        """The column with that name, or else the first with a default name, or else None."""
        columns = {plain_name(column): column for column in self.table.columns}
        if name is None:
            free = (columns[d] for d in defaults if d in columns and columns[d] not in self.taken)
            found = next(free, None)
        elif (found := name if name in self.table else columns.get(plain_name(name))) is None:
            raise ValueError(f"{self.path}: {unknown('column', name, self.table.columns)}")
        if found in self.taken:
            raise ValueError(f"{self.path}: the column {found!r} is named for two purposes")
        self.taken += [found] if found else []
        return None if found is None else self.table[found]

    def labels(self, name: str | None, missing: str | None) -> np.ndarray | None:
        """Whole numbers, truth values or text. A blank, or `missing`, is no label."""
        column = self.take(name, LABEL_NAMES)
        if column is None:
            return None
        lower = column.str.normalize("NFKC").str.casefold()
        absent = (column == "") | (column == missing)
        doubtful = lower.isin(NOT_AVAILABLE) & ~absent
        plain = ~absent & ~doubtful
        numbers = pd.to_numeric(lower.replace(TRUTH)[plain], errors="coerce")
        if numbers.notna().all():
            self.refuse(column, numbers % 1 != 0, "is a fraction, but labels must be classes")
            values = numbers.astype(bool if lower[plain].isin(TRUTH).all() else np.int64)
            return as_ids(values.astype(object).reindex(column.index).tolist())
        if missing is None:
            self.refuse(
                column, doubtful, "may be a class or a gap. Say missing_label='' or name it"
            )
        spellings = column.groupby(lower).transform("first")
        self.refuse(
            column, spellings != column, "differs from another label only by letter case or form"
        )
        return as_ids(column.where(~absent, None).tolist())

    def features(self, names: Sequence[str] | None) -> tuple[np.ndarray | None, list[str]]:
        """The named columns, or else all numeric ones that are still free and are no ids."""
        if names is None:
            free = (
                n
                for n in self.table.columns
                if n not in self.taken and plain_name(n) not in ID_NAMES
            )
            names = [name for name in free if self._looks_numeric(self.table[name])]
        check_size(len(self.table), features=len(names))
        columns = []
        for name in names:
            column = self.take(name)
            numbers = pd.to_numeric(column.str.casefold().replace(TRUTH), errors="coerce")
            advice = "is not a number. Write it like -1234.5, or choose columns with features="
            self.refuse(column, ~np.isfinite(numbers), advice)
            columns.append(numbers.to_numpy(np.float32))
        return (np.column_stack(columns) if columns else None), list(names)

    @staticmethod
    def _looks_numeric(column: pd.Series) -> bool:
        sample = column[(column != "") & ~column.str.casefold().isin(NOT_AVAILABLE)].head(1000)
        return 2 * sum(NUMBER_LIKE.fullmatch(cell) is not None for cell in sample) > len(sample)


def read_feature_lists(path: Path, ids: Sequence[str]) -> np.ndarray:
    """Binary features from JSON such as `{"node id": [3, 17]}`, which lists the ones."""
    try:
        lists = json.loads(path.read_bytes())
        ones = [np.array(lists[name], ndmin=1) for name in ids]
    except KeyError as error:
        raise ValueError(f"{path} has no features for node {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} must map each node id to a list of indices: {error}") from None
    columns = np.concatenate([row for row in ones if row.size] or [np.zeros(0)])
    if columns.dtype.kind != "i" or columns.ndim != 1 or columns.min() < 0:
        raise ValueError(f"{path} must list the indices of each node's features, from 0")
    check_size(len(ids), features=int(columns.max()) + 1)
    x = np.zeros((len(ids), columns.max() + 1), np.float32)
    x[np.repeat(np.arange(len(ids)), [row.size for row in ones]), columns] = 1
    return x
