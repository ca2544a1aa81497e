"""The arcs that a model is given: in the user's order, with loops, repeats and values."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.flips import arc_keys, pair_keys

SOURCE, DESTINATION = 0, 1
SORTINGS = ((SOURCE, DESTINATION), (DESTINATION, SOURCE), (SOURCE,), (DESTINATION,))
NEW = -1  # the id of an arc that an edit has added
WEIGHT = "edge_weight"

Values = dict[str, np.ndarray]
"""A row for each arc under each of PyG's keys, such as "edge_weight" and "edge_attr"."""


class EditedArcs(NamedTuple):
    ends: np.ndarray  # (2, arcs)
    ids: np.ndarray  # each one's id in the clean graph, or NEW

    def taking(self, which: Any) -> "EditedArcs":
        return EditedArcs(self.ends[:, which], self.ids[which])


@dataclass(frozen=True, eq=False)
class Arcs:
    """An arc's id is its place here. No edit changes an id, a value or a loop.

    Arcs keep their order, on which some layers depend. A new one goes where their sorting puts it,
    and otherwise last.
    """

    ends: np.ndarray  # int64 (2, arcs), graph by graph
    starts: np.ndarray  # (graphs + 1,): the first arc of each graph
    sorted_by: tuple[int, ...]  # the rows of `ends` that they are sorted by, if any
    values: Values = field(default_factory=dict)
    is_plain: bool = True  # each edge comes once in each direction, and none is a loop

    @classmethod
    def of(cls, ends: np.ndarray, parts: np.ndarray, values: Values | None = None) -> "Arcs":
        """`parts` says where the nodes of each graph start. `values` have a row for each arc."""
        graphs = np.searchsorted(parts, ends[SOURCE], "right") - 1
        by_graph = np.argsort(graphs, kind="stable")
        ends = ends.take(by_graph, axis=1).astype(np.int64, copy=False)
        starts = np.searchsorted(graphs[by_graph], np.arange(len(parts)))
        sortings = (rows for rows in SORTINGS if (np.diff(_sort_keys(ends, rows)) >= 0).all())
        values = {key: rows[by_graph] for key, rows in (values or {}).items()}
        return cls(ends, starts, next(sortings, ()), values, are_plain(ends))

    def simplified(self, directed: bool = False) -> "Arcs":
        """With no loop and no repeat, and unless they are `directed` with a reverse for each arc.

        Repeats add up their weights, and keep the other values of the first.
        """
        if self.is_plain:
            return self
        proper = np.flatnonzero(self.ends[SOURCE] != self.ends[DESTINATION])
        keys = arc_keys(self.ends[:, proper].T)
        _, firsts, merged_into = np.unique(keys, return_index=True, return_inverse=True)
        ids = proper[np.sort(firsts)]
        values = self.rows(ids)
        if WEIGHT in values:
            sums = np.bincount(merged_into, self.values[WEIGHT][proper].ravel())
            values[WEIGHT][:] = sums[np.argsort(firsts)].reshape(values[WEIGHT].shape)
        ends, places = self.ends[:, ids], np.arange(len(ids))
        if not directed:
            one_way = np.flatnonzero(~np.isin(arc_keys(ends[::-1].T), keys))
            ends, places = np.hstack([ends, ends[::-1, one_way]]), np.append(places, one_way)
        graphs = np.searchsorted(self.starts, ids[places], "right") - 1
        order = self.sorting(ends)
        order = order[np.argsort(graphs[order], kind="stable")]
        starts = np.searchsorted(graphs[order], np.arange(len(self.starts)))
        values = {key: rows[places[order]] for key, rows in values.items()}
        return Arcs(ends.take(order, axis=1), starts, self.sorted_by, values, are_plain(ends))

    def edited(
        self, graphs: range, removed: np.ndarray, added: np.ndarray, directed: bool = False
    ) -> EditedArcs:
        """The arcs of some graphs after some pairs have lost all their arcs, and others gained one.

        Unless they are `directed`, a pair stands for both of its directions.
        """
        ids = np.arange(self.starts[graphs.start], self.starts[graphs.stop])
        ends = self.ends[:, self.starts[graphs.start] : self.starts[graphs.stop]]
        if len(removed):
            keys = arc_keys if directed else pair_keys
            kept = ~np.isin(keys(ends.T), keys(removed))
            ends, ids = ends.compress(kept, axis=1), ids[kept]
        if len(added):
            new = added.T if directed else each_then_its_reverse(added)
            ends = np.hstack([ends, new])
            ids = np.append(ids, np.full(new.shape[1], NEW))
            order = self.sorting(ends)
            ends, ids = ends.take(order, axis=1), ids[order]
        return EditedArcs(ends, ids)

    def keeping(self, kept: np.ndarray) -> "Arcs":
        """The marked ones."""
        ids = np.flatnonzero(kept)
        ends, starts = self.ends[:, ids], np.searchsorted(ids, self.starts)
        return Arcs(ends, starts, self.sorted_by, self.rows(ids), are_plain(ends))

    def with_keys(self, keys: list[str]) -> "Arcs":
        """With no other values."""
        return replace(self, values={k: rows for k, rows in self.values.items() if k in keys})

    def rows(self, ids: np.ndarray) -> Values:
        return {key: rows[ids] for key, rows in self.values.items()}

    def sorting(self, ends: np.ndarray) -> np.ndarray:
        """The permutation that sorts any arcs as these are sorted."""
        return np.argsort(_sort_keys(ends, self.sorted_by), kind="stable")


def each_then_its_reverse(pairs: np.ndarray) -> np.ndarray:
    """From shape (k, 2) to (2, 2k)."""
    return np.hstack([pairs, pairs[:, ::-1]]).reshape(-1, 2).T


def are_plain(ends: np.ndarray) -> bool:
    """Whether each edge comes once in each direction, and none is a loop."""
    keys = np.sort(arc_keys(ends.T))
    if (ends[SOURCE] == ends[DESTINATION]).any() or (keys[1:] == keys[:-1]).any():
        return False
    return np.array_equal(keys, np.sort(arc_keys(ends[::-1].T)))


def _sort_keys(ends: np.ndarray, rows: tuple[int, ...]) -> np.ndarray:
    keys = np.zeros(ends.shape[1], np.int64)
    for row in rows:
        keys = keys << 31 | ends[row]
    return keys
