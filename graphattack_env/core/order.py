"""The order in which a model gets the edges. Some layers depend on it, such as an LSTM's."""

from dataclasses import dataclass

import numpy as np

from graphattack_env.core.graph import Graph

SOURCE, DESTINATION = 0, 1
SORTINGS = ((SOURCE, DESTINATION), (DESTINATION, SOURCE), (SOURCE,), (DESTINATION,))


@dataclass(frozen=True, eq=False)
class EdgeOrder:
    """Edges keep their places. A new one goes where its sorting puts it, and otherwise last."""

    entries: np.ndarray | None = None  # (2, 2 * edges), graph by graph; None is the graph's order
    sorted_by: tuple[int, ...] = (SOURCE, DESTINATION)

    @classmethod
    def of(cls, graph: Graph, given: np.ndarray) -> "EdgeOrder":
        """The order of a list of edges from which `graph` was made."""
        given, nodes = given.astype(np.int64), graph.num_nodes
        kept = (rows for rows in SORTINGS if (np.diff(_keys(given, rows, nodes)) >= 0).all())
        sorted_by = next(kept, ())
        if sorted_by == (SOURCE, DESTINATION):
            return cls()
        entries = given[:, given[0] != given[1]]
        entries = np.hstack([entries, entries[::-1]])
        firsts = np.unique(entries[0] * nodes + entries[1], return_index=True)[1]
        entries = cls(sorted_by=sorted_by).sort(entries[:, np.sort(firsts)])
        by_graph = np.argsort(graph.part_of(entries[0]), kind="stable")
        return cls(entries.take(by_graph, axis=1), sorted_by)

    def clean(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """The edges of some whole graphs, given all their nodes, shape (2, entries)."""
        if self.entries is None:
            return graph.rows(nodes)
        return self.entries.take(graph.places(nodes), axis=1)

    def edited(self, graph: Graph, nodes: range, flips: np.ndarray) -> np.ndarray:
        """One graph after the flips, with its nodes numbered from 0."""
        entries = self.clean(graph, np.arange(nodes.start, nodes.stop))
        if len(flips := graph.structural(flips)):
            present = graph.has_edges(flips)
            entries = self.with_added(graph.edited(entries, flips[present]), flips[~present])
        return entries - nodes.start

    def with_added(self, entries: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return entries
        return self.sort(np.hstack([entries, both_directions(pairs)]))

    def sort(self, entries: np.ndarray) -> np.ndarray:
        return entries.take(self.sorting(entries), axis=1)

    def sorting(self, entries: np.ndarray) -> np.ndarray:
        """The permutation that sorts any entries as the given ones were sorted, if they were."""
        keys = _keys(entries, self.sorted_by, int(entries.max(initial=0)) + 1)
        return np.argsort(keys, kind="stable")


def both_directions(pairs: np.ndarray) -> np.ndarray:
    """Entries of shape (2, 2k) in which each of k pairs is followed by its reverse."""
    return np.hstack([pairs, pairs[:, ::-1]]).reshape(-1, 2).T


def _keys(entries: np.ndarray, rows: tuple[int, ...], nodes: int) -> np.ndarray:
    keys = np.zeros(entries.shape[1], np.int64)
    for row in rows:
        keys = keys * nodes + entries[row]
    return keys
