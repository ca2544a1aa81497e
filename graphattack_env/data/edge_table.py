"""Reading a table of edges. A first row is a header or an edge on evidence, never by default."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.data.cells import plain_name, read_cells, under_header

TITLE_ROWS = 10
WHOLE_NUMBER = re.compile(r"[+-]?\d+")
END_WORDS = (
    ("source", "target"),
    ("source", "destination"),
    ("source", "dest"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("head", "tail"),
    ("start", "end"),
    ("sender", "receiver"),
    ("citing", "cited"),
)
END_NAMES = [(a + tail, b + tail) for a, b in END_WORDS for tail in ("", "id", "node", "nodeid")]
# These could also be the names of two nodes.
WEAK_END_NAMES = [("u", "v"), *((f"{stem}1", f"{stem}2") for stem in ("id", "node", "user"))]


@dataclass(frozen=True)
class EdgeTable:
    ids: np.ndarray  # the distinct ids, as text
    edges: np.ndarray  # (2, rows): positions in `ids`
    weights: np.ndarray | None
    notes: tuple[str, ...]


def read_edge_table(
    path: Path,
    known: Collection[str],
    source: str | None = None,
    target: str | None = None,
    header: bool | None = None,
) -> EdgeTable:
    """`known` holds the ids of the node table, if there is one."""
    if (source is None) != (target is None) or (source and header is False):
        raise ValueError("source and target name two columns of a header: give both, or neither")
    cells = read_cells(path)
    wide = (cells != "").sum(axis=1) >= 2
    if not wide.any():
        raise ValueError(f"{path} has one column, and an edge table needs two")
    top = cells.loc[wide.idxmax() :]
    pairs = [(plain_name(source), plain_name(target))] if source else END_NAMES
    line = None if header is False else _line_naming(top, pairs)
    if source and line is None:
        raise ValueError(f"{path} has no header with the columns {source!r} and {target!r}")
    if line is None and (_has_header(path, top, known) if header is None else header):
        line = top.index[0]

    if line is None:
        rows = _without_header(path, top)
    else:
        rows = _pick_columns(path, under_header(path, cells, line), pairs)
    titles = cells.loc[: (top.index[0] if line is None else line) - 1]
    codes, ids = pd.factorize(rows.iloc[:, :2].to_numpy(object).ravel())
    check_rows(path, rows, ids, codes, titles, known)

    notes = [f"title lines skipped in {path.name}: {len(titles)}"] if len(titles) else []
    weights = None
    if rows.shape[1] > 2:
        weights = pd.to_numeric(rows.iloc[:, 2], errors="coerce").fillna(1).to_numpy(float)
    if cells.shape[1] > rows.shape[1]:
        notes.append(f"columns of {path.name} not used: {cells.shape[1] - rows.shape[1]}")
    return EdgeTable(ids, codes.reshape(-1, 2).T, weights, tuple(notes))


def _line_naming(cells: pd.DataFrame, pairs: list[tuple[str, str]]) -> int | None:
    for line, row in cells.head(TITLE_ROWS).iterrows():
        names = set(map(plain_name, row))
        if any(a in names and b in names for a, b in pairs):
            return line
    return None


def _has_header(path: Path, cells: pd.DataFrame, known: Collection[str]) -> bool:
    first, rest = cells.iloc[0, :2].tolist(), set(cells.iloc[1:, :2].to_numpy(object).ravel())
    if not first[0]:  # above the row numbers that pandas and R write
        return True
    if any(name in rest or name in known or WHOLE_NUMBER.fullmatch(name) for name in first):
        return False
    numbered = bool(rest) and all(map(WHOLE_NUMBER.fullmatch, rest - {""}))
    if numbered or (known and rest <= set(known)):
        return True
    raise ValueError(
        f"{path}, line {cells.index[0]}: is {first[0]!r}, {first[1]!r} a header or an edge? "
        "Say header=True or header=False"
    )


def _without_header(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    counts = (cells != "").sum(axis=1)
    if (uneven := counts != counts.iloc[0]).any():
        line = uneven.idxmax()
        raise ValueError(
            f"{path}, line {line}: {counts[line]} cells, where the first row has {counts.iloc[0]}"
        )
    return cells.iloc[:, :3]


def _pick_columns(path: Path, table: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """The two ends, and the weight if a column is called that."""
    names = {plain_name(name): name for name in table.columns}
    weight = [names.pop("weight")] if "weight" in names and len(names) > 2 else []
    for a, b in [*pairs, *WEAK_END_NAMES]:
        if a in names and b in names:
            return table[[names[a], names[b], *weight]]
    if table.shape[1] - len(weight) != 2:
        raise ValueError(
            f"{path}: name the two ends with source= and target=, among {list(table.columns)}"
        )
    return table[[*table.columns.drop(weight), *weight]]


def check_rows(
    path: Path,
    rows: pd.DataFrame,
    ids: np.ndarray,
    codes: np.ndarray,
    titles: pd.DataFrame,
    known: Collection[str],
) -> None:
    def refuse(marked: Any, reason: str) -> None:
        if marked.any():
            row = int(marked.argmax())
            raise ValueError(
                f"{path}, line {rows.index[row]}: {rows.iloc[row, :2].tolist()} {reason}"
            )

    def ends(test: re.Pattern[str]) -> np.ndarray:
        return np.array([test.fullmatch(name) is not None for name in ids], bool)[codes].reshape(
            -1, 2
        )

    if not len(rows):
        raise ValueError(f"{path} holds no edges")
    refuse(ends(re.compile("")).any(axis=1), "lacks one end of the edge")
    refuse(ends(re.compile(r".*\n.*", re.DOTALL)).any(axis=1), "has a quote that is not closed")
    spoilt = re.compile(r"\d(\.\d+)?E\+\d\d")
    refuse(ends(spoilt).any(axis=1), "has an id that a spreadsheet has rounded")
    if not known:  # otherwise the node table vouches for every id
        words = [re.compile("|".join(side), re.IGNORECASE) for side in zip(*END_WORDS, strict=True)]
        refuse(ends(words[0])[:, 0] & ends(words[1])[:, 1], "looks like a header among the edges")
        odd = ~ends(WHOLE_NUMBER).all(axis=1)
        if odd.sum() <= 2 < len(rows) - odd.sum():
            refuse(
                odd,
                "is no pair of numbers like the rest; remove it, or list it in a node table",
            )
    for line, row in titles.iterrows():
        if row.iloc[0] in ids and not WHOLE_NUMBER.fullmatch(row.iloc[0]):
            raise ValueError(
                f"{path}, line {line}: {row.iloc[0]!r} is a node, but its row is no edge"
            )
