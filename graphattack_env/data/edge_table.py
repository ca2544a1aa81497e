"""Reading a table of edges. A first row is a header or an edge on evidence, never by default."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from graphattack_env.data.cells import Column, Table, plain_name
from graphattack_env.data.decimals import looks_numeric, read_numbers
from graphattack_env.data.edge_formats import as_two_kinds, konect_kind
from graphattack_env.data.ids import NUMBER, WHOLE_NUMBER, EdgeList, without_decimals
from graphattack_env.data.text import listed
from graphattack_env.data.times import DATE

SOURCES = ("source", "src", "from", "head", "start", "sender", "citing")
TARGETS = ("target", "destination", "dest", "dst", "tgt", "to", "tail", "end", "receiver", "cited")
ENDINGS = ("", "id", "node", "nodeid")
END_NAMES = [(a + end, b + end) for a, b, end in itertools.product(SOURCES, TARGETS, ENDINGS)]
# These could also be the names of two nodes.
WEAK_END_NAMES = [("u", "v"), ("id1", "id2"), ("node1", "node2"), ("user1", "user2")]
WIDEST = 4  # columns that need no names: two ends, a weight and a time
Ends = tuple[Column, Column]


def read_edge_table(
    table: Table, header: bool | None, ends: Ends, known: Collection[str], bipartite: bool | None
) -> EdgeList:
    """`known` holds the ids of the node table, if there is one."""
    settle_header(table, header, ends, known)
    if not table.has_names and ends[0] is None and len(table.free()) > WIDEST:
        raise ValueError(
            f"{table.path} has {len(table.free()):,} columns without names, and is no square "
            "matrix. If its rows are edges, say which columns are the ends: source=1, target=2"
        )
    weight = table.take(None, ["weight"]) if len(table.free()) > 2 else None
    found = read_ends(table, take_ends(table, ends), known, bipartite)
    if not table.has_names and table.free() and looks_numeric(table.rows[table.free()[0]]):
        weight = table.take(table.free()[0])
    if weight is None:
        return found
    weights = read_numbers(table, table.rows[[weight]])[:, 0]
    if (gaps := np.isnan(weights)).any():
        table.notes.append(f"weights that are no numbers count as 1: {gaps.sum():,}")
    return EdgeList(found.ids, found.edges, np.where(gaps, 1, weights))


def settle_header(
    table: Table, header: bool | None, ends: Ends, known: Collection[str], hints: Sequence[str] = ()
) -> None:
    """`hints` are names of other columns that mark a row as the header."""
    if ends.count(None) == 1:
        raise ValueError("source and target name two columns: give both, or neither")
    widths = (table.rows != "").sum(axis=1)
    if widths.max() < 2:
        raise ValueError(f"{table.path} has one column, and needs two. Is separator= missing?")
    table.start_at(first_line := (widths >= 2).idxmax())
    by_name = ends[0] is not None and not str(ends[0]).isdigit()
    pairs = [(plain_name(ends[0]), plain_name(ends[1]))] if by_name else END_NAMES

    def is_header(names: set[str]) -> bool:
        has_hint = not names.isdisjoint(hints) and not any(name[:1].isdigit() for name in names)
        return has_hint or any(a in names and b in names for a, b in pairs)

    if header is False or not table.find_header(is_header):
        if header or (header is None and _starts_with_header(table, known)):
            table.use_header(first_line)
        else:
            uneven = widths.loc[first_line:] != widths[first_line]
            table.refuse(table.free()[0], uneven, "starts a row of another length than the first")
    if table.rows.empty:
        raise ValueError(f"{table.path} holds no edges")


def _starts_with_header(table: Table, known: Collection[str]) -> bool:
    row, below = table.rows.iloc[0].tolist(), table.rows.iloc[1:, :2].to_numpy(object)
    later = set(below.ravel()) - {""}
    question = f"{table.path}, line {table.rows.index[0]}: is {listed(row)} a header or an edge?"
    doubt = ValueError(f"{question} Say header=True or header=False")
    counting = [str(number) for number in range(len(row))]  # what pandas calls unnamed columns
    if not row[0]:  # above the row numbers that pandas and R write
        return row[1:] == counting[:-1] or not any(map(NUMBER.fullmatch, row))
    if row == counting and not table.comments:
        if later and not any(map(NUMBER.fullmatch, later)):
            return True
        makes_no_difference = len(row) == 2 and (below == ["1", "0"]).all(axis=1).any()
        if table.separator != " " and not makes_no_difference:
            raise doubt
        table.notes.append(f"{listed(row)} is read as an edge; if it is a header, say header=True")
    if any(name in later or name in known or NUMBER.fullmatch(name) for name in row[:2]):
        return False
    if later and (all(map(NUMBER.fullmatch, later)) or later.issubset(known)):
        return True
    if any(NUMBER.fullmatch(cell) or DATE.match(cell) for cell in row[2:]):
        return False
    raise doubt


def take_ends(table: Table, ends: Ends) -> list[str]:
    """The columns that the user names, that have the usual names, or that come first."""
    if ends[0] is None:
        free = table.free()
        names = set(map(plain_name, free))
        usual = [pair for pair in END_NAMES + WEAK_END_NAMES if names.issuperset(pair)]
        if not usual and (len(free) < 2 or (len(free) > 2 and table.has_names)):
            raise ValueError(f"{table.path}: choose source= and target= from: {listed(free)}")
        ends = usual[0] if usual else (free[0], free[1])
    return [str(table.take(end)) for end in ends]


def read_ends(
    table: Table, columns: list[str], known: Collection[str], bipartite: bool | None
) -> EdgeList:
    codes, spellings = pd.factorize(table.rows[columns].to_numpy(object).ravel())
    merged, ids = pd.factorize(without_decimals(spellings))
    edges = merged[codes].reshape(-1, 2).T

    def matching(pattern: str | re.Pattern[str]) -> np.ndarray:
        return pd.Series(ids, dtype=object).str.fullmatch(pattern).to_numpy(bool)[edges]

    def refuse(marked: np.ndarray, reason: str) -> None:
        for column, in_column in zip(columns, marked, strict=True):
            table.refuse(column, in_column, reason)

    refuse(matching(""), "is blank, so the row lacks one end of its edge")
    refuse(matching(r"(?s).*\n.*"), "has a quote that is not closed")
    refuse(matching(r"\d(\.\d+)?E\+\d\d"), "is an id that a spreadsheet has rounded")
    if not known:  # otherwise the node table vouches for every id
        starts, stops = matching("(?i)" + "|".join(SOURCES)), matching("(?i)" + "|".join(TARGETS))
        table.refuse(columns[0], starts[0] & stops[1], "looks like a header among the edges")
        words = ~matching(WHOLE_NUMBER)
        odd_rows = words.any(axis=0).sum()
        if odd_rows <= 2 < len(table.rows) - odd_rows:
            refuse(words, "is no whole number like the rest; remove it, or list it in a node table")
    for line, title in table.titles.items():
        if title in ids and not NUMBER.fullmatch(title):
            raise ValueError(f"{table.path}, line {line}: {listed([title])} is a node, but no edge")
    if bipartite or (bipartite is None and konect_kind(table.comments) == "bip"):
        table.notes.append("the ends are two kinds of node, such as 'left 1' and 'right 1'")
        ids, edges = as_two_kinds(ids, edges)
    return EdgeList(ids, edges)
