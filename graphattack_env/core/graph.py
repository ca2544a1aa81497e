"""The immutable graph that every other part shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.arcs import DESTINATION, SOURCE, Arcs, EditedArcs
from graphattack_env.core.flips import flipped_pairs
from graphattack_env.core.walks import Adjacency, find_edges


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph, or several side by side as its *parts*: a set of graphs, or a history's snapshots.

    Nodes are numbered 0 to n - 1 throughout. An edit is never applied to these arrays: it travels
    beside them as a flip.
    """

    adjacency: Adjacency  # simple and undirected: what moves and kernels see
    parts: np.ndarray  # int64 (parts + 1,): the first node of each; no edge joins two
    ids: np.ndarray | None = None  # the user's name for each node, if not its number in its part
    listed: Arcs | None = None  # the same edges in the user's order, if they had one

    @classmethod
    def from_pairs(
        cls,
        num_nodes: int,
        u: np.ndarray,
        v: np.ndarray,
        parts: np.ndarray | None = None,
        ids: np.ndarray | None = None,
    ) -> "Graph":
        """Join each u to its v. Directions, repeats and self-loops are dropped."""
        proper = u != v
        u, v = u[proper].astype(np.int64), v[proper].astype(np.int64)
        keys = np.concatenate([u * num_nodes + v, v * num_nodes + u])
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        indptr = np.searchsorted(keys, np.arange(num_nodes + 1) * num_nodes)
        indices = (keys % num_nodes).astype(np.int32)
        starts = np.array([0, num_nodes] if parts is None else parts, np.int64)
        return cls(Adjacency(indptr, indices), starts, ids)

    @property
    def num_nodes(self) -> int:
        """With the reserved ones, which come after the last part."""
        return len(self.adjacency.indptr) - 1

    @property
    def num_edges(self) -> int:
        return len(self.adjacency.indices) // 2

    @property
    def num_parts(self) -> int:
        return len(self.parts) - 1

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr)

    @cached_property
    def arcs(self) -> Arcs:
        """What a model is given."""
        if self.listed is not None:
            return self.listed
        starts = self.adjacency.indptr[self.parts]
        return Arcs(self.rows(np.arange(self.num_nodes)), starts, (SOURCE, DESTINATION))

    @property
    def sorted_by(self) -> tuple[int, ...]:
        """That of its `arcs`, which need not be listed for this."""
        return (SOURCE, DESTINATION) if self.listed is None else self.listed.sorted_by

    def part_of(self, nodes: Any) -> Any:
        return np.searchsorted(self.parts, nodes, "right") - 1

    def nodes_in(self, part: int) -> range:
        return range(self.parts[part], self.parts[part + 1])

    def parts_in(self, nodes: range) -> range:
        return range(self.part_of(nodes.start), self.part_of(nodes.stop))

    def neighbours(self, v: int) -> np.ndarray:
        return self.adjacency.indices[self.adjacency.indptr[v] : self.adjacency.indptr[v + 1]]

    def has_edge(self, u: int, v: int) -> bool:
        return v in self.neighbours(u)

    def has_edges(self, pairs: np.ndarray) -> np.ndarray:
        """For each row, whether its first two numbers are joined."""
        found = np.empty(len(pairs), bool)
        find_edges(self.adjacency, np.ascontiguousarray(pairs, np.int32), found)
        return found

    def pairs(self) -> np.ndarray:
        """Each clean edge once, shape (edges, 2)."""
        entries = self.rows(np.arange(self.num_nodes))
        return entries[:, entries[0] < entries[1]].T.astype(np.int32)

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        """Every clean edge that leaves one of `nodes`, shape (2, entries)."""
        sinks = self.adjacency.indices[self.places(nodes)]
        return np.stack([np.repeat(nodes, self.degrees[nodes]), sinks], dtype=np.int64)

    def places(self, nodes: np.ndarray) -> np.ndarray:
        """Where those edges lie in the adjacency's `indices`."""
        counts = self.degrees[nodes]
        shifts = self.adjacency.indptr[nodes] - (np.cumsum(counts) - counts)
        return np.repeat(shifts, counts) + np.arange(counts.sum())

    def edited(self, entries: np.ndarray, flips: np.ndarray) -> np.ndarray:
        """Apply flips to any clean entries, shape (2, entries). New edges come last."""
        removed, added = self.removed_and_added(flips)
        if len(removed):
            code = np.array([self.num_nodes, 1])
            gone = np.vstack([removed, removed[:, ::-1]]) @ code
            entries = entries.compress(~np.isin(entries[0] * code[0] + entries[1], gone), axis=1)
        return np.hstack([entries, added.T, added.T[::-1]]) if len(added) else entries

    def removed_and_added(self, flips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = flipped_pairs(flips)
        present = self.has_edges(pairs)
        return pairs[present], pairs[~present]

    def edited_arcs(self, nodes: range, flips: np.ndarray, arcs: Arcs | None = None) -> EditedArcs:
        """Those of some whole parts after the flips. `arcs` may be others than the graph's own."""
        pairs_inside = (nodes.start <= flips[:, 0]) & (flips[:, 0] < nodes.stop)
        removed, added = self.removed_and_added(flips[pairs_inside])
        return (arcs or self.arcs).edited(self.parts_in(nodes), removed, added)

    def edge_index(self, nodes: range, flips: np.ndarray) -> np.ndarray:
        """The same as PyG lists them, with the nodes numbered from 0."""
        return self.edited_arcs(nodes, flips).ends - nodes.start

    def with_pairs(self, pairs: np.ndarray) -> "Graph":
        """The same nodes with other edges, which are sorted as these are."""
        adjacency = Graph.from_pairs(self.num_nodes, pairs[:, 0], pairs[:, 1]).adjacency
        return replace(self, adjacency=adjacency, listed=None).sorted_like(self)

    def sorted_like(self, other: "Graph") -> "Graph":
        if other.listed is None:
            return self
        ends = self.arcs.ends[:, other.listed.sorting(self.arcs.ends)]
        return replace(self, listed=replace(self.arcs, ends=ends, sorted_by=other.listed.sorted_by))

    def with_flips(self, flips: np.ndarray) -> "Graph":
        """A graph of one part with the flips applied for good."""
        ends = self.edited_arcs(self.nodes_in(0), flips).ends
        adjacency = Graph.from_pairs(self.num_nodes, *ends).adjacency
        listed = Arcs(ends, np.array([0, ends.shape[1]]), self.arcs.sorted_by)
        return replace(self, adjacency=adjacency, listed=listed)

    def with_reserved(self, count: int) -> "Graph":
        """With isolated nodes that belong to no part, so that only a move brings them in."""
        indptr = np.pad(self.adjacency.indptr, (0, count), "edge")
        return replace(self, adjacency=self.adjacency._replace(indptr=indptr))

    def first_parts(self, count: int) -> "Graph":
        """A copy that holds nothing of the later parts."""
        nodes, (indptr, indices) = self.parts[count], self.adjacency
        adjacency = Adjacency(indptr[: nodes + 1].copy(), indices[: indptr[nodes]].copy())
        ids = None if self.ids is None else self.ids[:nodes].copy()
        return Graph(adjacency, self.parts[: count + 1].copy(), ids).sorted_like(self)
