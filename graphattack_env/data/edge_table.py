"""Reading a table of edges. A first row is a header or an edge on evidence, never by default."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from graphattack_env.data.cells import Column, Table, counts_from_zero, plain_name
from graphattack_env.data.decimals import looks_numeric, read_finite, read_numbers
from graphattack_env.data.edge_formats import as_two_kinds, konect_kind
from graphattack_env.data.ids import NUMBER, WHOLE_NUMBER, EdgeList, without_decimals
from graphattack_env.data.text import listed
from graphattack_env.data.times import DATE

SOURCES = ("source", "src", "from", "head", "start", "sender", "citing")
TARGETS = ("target", "destination", "dest", "dst", "tgt", "to", "tail", "end", "receiver", "cited")
ENDINGS = ("", "id", "node", "nodeid")
END_NAMES = [
    (source + ending, target + ending)
    for source, target, ending in itertools.product(SOURCES, TARGETS, ENDINGS)
]
# These could also be the names of two nodes.
WEAK_END_NAMES = [("u", "v"), ("id1", "id2"), ("node1", "node2"), ("user1", "user2")]
WEIGHT_NAMES = ("weight", "edgeweight")
WIDEST = 4  # columns that need no names: two ends, a weight and a time
Ends = tuple[Column, Column]  # the source and the target: the user names both, or neither


def are_named(ends: Ends) -> bool:
    return ends != (None, None)


def read_edge_table(
    table: Table,
    header: bool | None,
    ends: Ends,
    known: Collection[str],
    bipartite: bool | None,
    weight: Column = None,
    features: Sequence[str] = (),
) -> EdgeList:
    """`known` holds the ids of the node table, if there is one. The last two name columns."""
    settle_header(table, header, ends, known)
    columns = [str(table.take(name)) for name in features]
    if not table.has_names and not are_named(ends) and len(table.free()) > WIDEST:
        raise ValueError(
            f"{table.path} has {len(table.free()):,} columns without names, and is no square "
            "matrix. If its rows are edges, say which columns are the ends: source=1, target=2"
        )
    weight = table.take(weight, WEIGHT_NAMES) if weight or len(table.free()) > 2 else None
    found = read_ends(table, take_ends(table, ends), known, bipartite)
    if columns:
        advice = "is not a number like the rest. Write it like -1234.5, or choose edge_features="
        found = replace(found, features=read_finite(table, table.rows[columns], advice))
    if weight is None and not table.has_names and table.free():
        third = table.free()[0]
        if looks_numeric(table.rows[third]):
            weight = table.take(third)
    if weight is None:
        return found
    weights = read_numbers(table, table.rows[[weight]])[:, 0]
    gaps = np.isnan(weights)
    if gaps.any():
        table.notes.append(f"weights that are no numbers count as 1: {gaps.sum():,}")
    return replace(found, weights=np.where(gaps, 1, weights))


def settle_header(
    table: Table, header: bool | None, ends: Ends, known: Collection[str], hints: Sequence[str] = ()
) -> None:
    """`hints` are names of other columns that mark a row as the header."""
    if ends.count(None) == 1:
        raise ValueError("source and target name two columns: give both, or neither")
    widths = table.widths()
    if widths.max() < 2:
        raise ValueError(f"{table.path} has one column, and needs two. Is separator= missing?")
    first_line = (widths >= 2).idxmax()
    table.start_at(first_line)
    source, target = ends
    by_name = are_named(ends) and not str(source).isdigit()
    pairs = [(plain_name(source), plain_name(target))] if by_name else END_NAMES

    def is_header(names: set[str]) -> bool:
        has_hint = not names.isdisjoint(hints)
        has_numbers = any(name[:1].isdigit() for name in names)
        names_ends = any(names.issuperset(pair) for pair in pairs)
        return names_ends or (has_hint and not has_numbers)

    found_by_names = header is not False and table.find_header(is_header)
    if not found_by_names:
        if header is None:
            header = _starts_with_header(table, known)
        if header:
            table.use_header(first_line)
        else:
            uneven = widths.loc[first_line:] != widths[first_line]
            table.refuse(table.free()[0], uneven, "starts a row of another length than the first")
    if table.rows.empty:
        raise ValueError(f"{table.path} holds no edges")


def _starts_with_header(table: Table, known: Collection[str]) -> bool:
    """Whether a first row without the usual names is a header. If in doubt, ask the user."""
    row = table.rows.iloc[0].tolist()
    later_ends = table.rows.iloc[1:, :2].to_numpy(object)
    later_ids = set(later_ends.ravel()) - {""}
    question = f"{table.path}, line {table.rows.index[0]}: is {listed(row)} a header or an edge?"
    doubt = ValueError(f"{question} Say header=True or header=False")

    if row[0] == "":  # above the row numbers that pandas and R write
        return counts_from_zero(row[1:]) or not any(map(NUMBER.fullmatch, row))

    if counts_from_zero(row) and not table.comments:
        if later_ids and not any(map(NUMBER.fullmatch, later_ids)):
            return True
        # If the edge 1,0 follows, the graph has the edge 0,1 whichever the first row is.
        makes_no_difference = len(row) == 2 and (later_ends == ["1", "0"]).all(axis=1).any()
        if table.separator != " " and not makes_no_difference:
            raise doubt
        table.notes.append(f"{listed(row)} is read as an edge; if it is a header, say header=True")

    first_ends, other_cells = row[:2], row[2:]
    if any(end in later_ids or end in known or NUMBER.fullmatch(end) for end in first_ends):
        return False
    # The first row holds two words that occur nowhere else.
    if later_ids and (all(map(NUMBER.fullmatch, later_ids)) or later_ids.issubset(known)):
        return True
    if any(NUMBER.fullmatch(cell) or DATE.match(cell) for cell in other_cells):
        return False
    raise doubt


def usual_ends(columns: Iterable[str]) -> tuple[str, str] | None:
    """The plain names of the source and the target, if some columns have the usual ones."""
    names = set(map(plain_name, columns))
    return next((pair for pair in END_NAMES + WEAK_END_NAMES if names.issuperset(pair)), None)


def take_ends(table: Table, ends: Ends) -> list[str]:
    """The columns that the user names, that have the usual names, or that come first."""
    if not are_named(ends):
        ends = _default_ends(table)
    return [str(table.take(end)) for end in ends]


def _default_ends(table: Table) -> Ends:
    free = table.free()
    if usual := usual_ends(free):
        return usual
    if len(free) == 2 or (len(free) > 2 and not table.has_names):
        return free[0], free[1]
    raise ValueError(f"{table.path}: choose source= and target= from: {listed(free)}")


def read_ends(
    table: Table, columns: list[str], known: Collection[str], bipartite: bool | None
) -> EdgeList:
    spelling_of_cell, spellings = pd.factorize(table.rows[columns].to_numpy(object).ravel())
    id_of_spelling, ids = pd.factorize(without_decimals(spellings))  # 1 and 1.0 are one id
    edges = id_of_spelling[spelling_of_cell].reshape(-1, 2).T
    _check_ends(table, columns, EdgeList(ids, edges), known)
    if bipartite is None:
        bipartite = konect_kind(table.comments) == "bip"
    if bipartite:
        table.notes.append("the ends are two kinds of node, such as 'left 1' and 'right 1'")
        ids, edges = as_two_kinds(ids, edges)
    return EdgeList(ids, edges)


def _check_ends(table: Table, columns: list[str], found: EdgeList, known: Collection[str]) -> None:
    """Refuse the cells that are more likely a fault of the file than the id of a node."""
    ids = pd.Series(found.ids, dtype=object)

    def matching(pattern: str | re.Pattern[str]) -> np.ndarray:
        """(2, rows): whether the source and the target of each row match."""
        return ids.str.fullmatch(pattern).to_numpy(bool)[found.edges]

    def refuse(marked: np.ndarray, reason: str) -> None:
        for column, in_column in zip(columns, marked, strict=True):
            table.refuse(column, in_column, reason)

    refuse(matching(""), "is blank, so the row lacks one end of its edge")
    refuse(matching(r"(?s).*\n.*"), "has a quote that is not closed")
    refuse(matching(r"\d(\.\d+)?E\+\d\d"), "is an id that a spreadsheet has rounded")
    if not known:  # otherwise the node table vouches for every id
        says_source, _ = matching("(?i)" + "|".join(SOURCES))
        _, says_target = matching("(?i)" + "|".join(TARGETS))
        table.refuse(columns[0], says_source & says_target, "looks like a header among the edges")
        words = ~matching(WHOLE_NUMBER)
        rows_with_words = words.any(axis=0).sum()
        rows_of_numbers = len(table.rows) - rows_with_words
        if rows_with_words <= 2 and rows_of_numbers > 2:
            refuse(words, "is no whole number like the rest; remove it, or list it in a node table")
    for line, title in table.titles.items():
        if title in found.ids and not NUMBER.fullmatch(title):
            raise ValueError(f"{table.path}, line {line}: {listed([title])} is a node, but no edge")
