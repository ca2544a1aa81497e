"""A graph from an edge table and an optional node table."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from graphattack_env.data.assemble import Supplied
from graphattack_env.data.edge_table import WHOLE_NUMBER, read_edge_table
from graphattack_env.data.node_table import NodeTable, read_feature_lists
from graphattack_env.data.objects import as_ids
from graphattack_env.data.splits import split_from_names

PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,99}")


def read_tables(
    path: Path,
    nodes: str | os.PathLike[str] | None = None,
    id: str | None = None,
    label: str | None = None,
    split: str | None = None,
    features: Sequence[str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    missing_label: str | None = None,
    source: str | None = None,
    target: str | None = None,
    header: bool | None = None,
) -> Supplied:
    """Nodes come in the order of the node table, and otherwise in the order of their ids."""
    if nodes is None and (id or label or split or features):
        raise ValueError("id, label, split and features name columns of a node table: give nodes=")
    table = None if nodes is None else NodeTable(Path(nodes), id)
    listed = [] if table is None else table.ids.tolist()
    found = read_edge_table(path, set(listed), source, target, header)
    unlisted = _in_order(set(found.ids) - set(listed))
    names, notes = [*listed, *unlisted], list(found.notes)

    x = labels = parts = None
    if table is not None:
        totals = table.ids.tail(1).str.fullmatch(r"(?i)(grand )?totals?|sum")
        if totals.any() and listed[-1] not in found.ids:
            table.refuse(table.ids, totals, "has no edge and looks like a row of totals. Remove it")
        labels = table.labels(label, missing_label)
        words = table.take(split, ("split",))
        parts = None if words is None else split_from_names(words.tolist())
        x, used = table.features(() if feature_file and features is None else features)
        # A table may list the labelled nodes alone. Any other mismatch is a mistake.
        if unlisted and (x is not None or not set(listed) <= set(found.ids)):
            raise ValueError(_mismatch(path, table, unlisted, set(found.ids)))
        if labels is not None:
            labels = np.concatenate([labels, np.full(len(unlisted), None)])
        unused = [name for name in table.table.columns if name not in table.taken]
        for what, columns in (("features", used), ("node columns not used", unused)):
            notes += [f"{what}: {_brief(columns)}"] if columns else []
    check_spelling(path, names, unlisted)
    if feature_file is not None:
        lists = read_feature_lists(Path(feature_file), names)
        x = lists if x is None else np.hstack([x, lists])

    edges = pd.Index(names, object).get_indexer(found.ids)[found.edges]
    keys = np.unique(edges[0] * len(names) + edges[1])
    mirrored = np.isin(edges[1] * len(names) + edges[0], keys) & (edges[0] != edges[1])
    return Supplied(
        len(names),
        edges,
        x,
        labels,
        parts,
        ids=as_ids(list(map(int, names)) if all(map(PLAIN_INT.fullmatch, names)) else names),
        weights=found.weights,
        both_ways=not mirrored[edges[0] != edges[1]].all(),  # else it lists both directions itself
        notes=tuple(notes),
    )


def _in_order(ids: set[str]) -> list[str]:
    numbered = all(WHOLE_NUMBER.fullmatch(name) and len(name) < 100 for name in ids)
    return sorted(sorted(ids), key=int) if numbered else sorted(ids)


def _brief(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _mismatch(path: Path, table: NodeTable, unlisted: list[str], ids: set[str]) -> str:
    fitting = [name for name, column in table.table.items() if ids <= set(column)]
    return (
        f"{len(unlisted):,} ids in {path}, such as {unlisted[0]!r}, are not in the column "
        f"{table.ids.name!r} of {table.path}"
        + (f". Did you mean id={fitting[0]!r}?" if fitting else "")
    )


def check_spelling(path: Path, names: list[str], unlisted: list[str]) -> None:
    """Ids that only a node table could tell apart are probably one node, typed twice."""
    spelt: dict[str, str] = {}
    doubtful = set(unlisted)
    for name in names if unlisted else ():
        plain = unicodedata.normalize("NFKC", name).casefold()
        first = spelt.setdefault(re.sub(r"^(\d+)\.0+$", r"\1", plain), name)
        if first != name and name in doubtful:
            raise ValueError(
                f"{path} has the ids {first!r} and {name!r}. Spell one node one way, or list both "
                "in a node table if they differ"
            )
