"""The arcs that a model is given: in the user's order, with loops, repeats and values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphattack_env.core.flips import pair_keys

SOURCE, DESTINATION = 0, 1
SORTINGS = ((SOURCE, DESTINATION), (DESTINATION, SOURCE), (SOURCE,), (DESTINATION,))
NEW = -1  # the id of an arc that an edit has added


class EditedArcs(NamedTuple):
    ends: np.ndarray  # (2, arcs)
    ids: np.ndarray  # each one's id in the clean graph, or NEW


@dataclass(frozen=True, eq=False)
class Arcs:
    """An arc's id is its place here. No edit changes an id, a value or a loop.

    Arcs keep their order, on which some layers depend. A new one goes where their sorting puts it,
    and otherwise last.
    """

    ends: np.ndarray  # int64 (2, arcs), graph by graph
    starts: np.ndarray  # (graphs + 1,): the first arc of each graph
    sorted_by: tuple[int, ...]  # the rows of `ends` that they are sorted by, if any
    values: dict[str, np.ndarray] = field(default_factory=dict)  # such as "edge_weight"

    @classmethod
    def of(
        cls, ends: np.ndarray, parts: np.ndarray, values: dict[str, np.ndarray] | None = None
    ) -> "Arcs":
        """`parts` says where the nodes of each graph start. `values` have a row for each arc."""
        graphs = np.searchsorted(parts, ends[SOURCE], "right") - 1
        by_graph = np.argsort(graphs, kind="stable")
        ends = ends.take(by_graph, axis=1).astype(np.int64, copy=False)
        starts = np.searchsorted(graphs[by_graph], np.arange(len(parts)))
        sortings = (rows for rows in SORTINGS if (np.diff(_sort_keys(ends, rows)) >= 0).all())
        values = {key: rows[by_graph] for key, rows in (values or {}).items()}
        return cls(ends, starts, next(sortings, ()), values)

    def simplified(self) -> "Arcs":
        """With no loop, no repeat and no value, and with a reverse for each arc."""
        ends = self.ends[:, self.ends[SOURCE] != self.ends[DESTINATION]]
        graphs = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        graphs = np.tile(graphs[self.ends[SOURCE] != self.ends[DESTINATION]], 2)
        ends = np.hstack([ends, ends[::-1]])
        _, firsts = np.unique(_sort_keys(ends, (SOURCE, DESTINATION)), return_index=True)
        kept = np.sort(firsts)
        kept = kept[self.sorting(ends[:, kept])]
        kept = kept[np.argsort(graphs[kept], kind="stable")]
        starts = np.searchsorted(graphs[kept], np.arange(len(self.starts)))
        return Arcs(ends.take(kept, axis=1), starts, self.sorted_by)

    def edited(self, graphs: range, removed: np.ndarray, added: np.ndarray) -> EditedArcs:
        """The arcs of some graphs, without those between some pairs and with two for each other."""
        ids = np.arange(self.starts[graphs.start], self.starts[graphs.stop])
        ends = self.ends[:, self.starts[graphs.start] : self.starts[graphs.stop]]
        if len(removed):
            kept = ~np.isin(pair_keys(ends.T), pair_keys(removed))
            ends, ids = ends.compress(kept, axis=1), ids[kept]
        if len(added):
            each_then_its_reverse = np.hstack([added, added[:, ::-1]]).reshape(-1, 2).T
            ends = np.hstack([ends, each_then_its_reverse])
            ids = np.append(ids, np.full(2 * len(added), NEW))
            order = self.sorting(ends)
            ends, ids = ends.take(order, axis=1), ids[order]
        return EditedArcs(ends, ids)

    def values_of(self, ids: np.ndarray, new: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The values of some arcs, where `new` has those of an added one."""
        values = {key: rows[ids] for key, rows in self.values.items()}
        for key, rows in values.items():
            rows[ids == NEW] = new[key]
        return values

    def sorting(self, ends: np.ndarray) -> np.ndarray:
        """The permutation that sorts any arcs as these are sorted."""
        return np.argsort(_sort_keys(ends, self.sorted_by), kind="stable")


def _sort_keys(ends: np.ndarray, rows: tuple[int, ...]) -> np.ndarray:
    keys = np.zeros(ends.shape[1], np.int64)
    for row in rows:
        keys = keys << 31 | ends[row]
    return keys
