"""The immutable graph that every other part shares."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.arcs import DESTINATION, NEW, SOURCE, Arcs, EditedArcs, Values
from graphattack_env.core.flips import ARC, EDGE, flipped_pairs, flips_of_kind
from graphattack_env.core.new_edge import NewEdge
from graphattack_env.core.pairing import Paired
from graphattack_env.core.storage import content_hash
from graphattack_env.core.walks import Adjacency, find_edges


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph, or several side by side as its *parts*: a set of graphs, or a history's snapshots.

    Nodes are numbered 0 to n - 1 throughout. An edit is never applied to these arrays: it travels
    beside them as a flip.
    """

    adjacency: Adjacency  # simple and undirected: it gives distances, windows and degrees
    parts: np.ndarray  # int64 (parts + 1,): the first node of each; no edge joins two
    ids: np.ndarray | None = None  # the user's name for each node, if not its number in its part
    listed: Arcs | None = None  # the arcs as the user gave them, unless the adjacency says it all
    directed: bool = False  # whether a flip changes one arc, and not all between two nodes
    new_edge: NewEdge = field(default_factory=NewEdge)
    acyclic: bool = False  # whether flips must keep it a DAG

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
        starts = np.array([0, num_nodes] if parts is None else parts, np.int64)
        return cls(_adjacency_of(keys, num_nodes), starts, ids)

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

    @property
    def is_plain(self) -> bool:
        """Whether the arcs are the adjacency's, before any flips and after them."""
        return not self.directed and (self.listed is None or self.listed.is_plain)

    @property
    def is_simple(self) -> bool:
        """Whether the adjacency says all that a model is given, but for the order of the arcs."""
        return self.is_plain and not self.value_keys

    @property
    def value_keys(self) -> list[str]:
        return [] if self.listed is None else list(self.listed.values)

    @property
    def unknown_keys(self) -> list[str]:
        """The values that the arcs have and an added one would lack."""
        return [key for key in self.value_keys if key not in self.new_edge.keys]

    @cached_property
    def paired(self) -> Paired:
        return Paired.of(self.arcs.ends, self.num_nodes)

    @cached_property
    def arcs_digest(self) -> str | None:
        """Of what the adjacency does not say, if there is any."""
        if self.is_simple:
            return None
        values = (part for item in sorted(self.arcs.values.items()) for part in item)
        return content_hash(self.arcs.ends, *values)

    @cached_property
    def flippable(self) -> Adjacency:
        """What a flip can remove: the edges, or in a directed graph the arcs leaving each node."""
        if not self.directed or self.listed is None or self.listed.is_plain:
            return self.adjacency
        u, v = self.listed.ends
        return _adjacency_of((u * self.num_nodes + v)[u != v], self.num_nodes)

    @property
    def flip_kind(self) -> int:
        return ARC if self.directed else EDGE

    def flips(self, pairs: Any) -> np.ndarray:
        """From pairs of nodes."""
        return flips_of_kind(self.flip_kind, pairs)

    def part_of(self, nodes: Any) -> Any:
        return np.searchsorted(self.parts, nodes, "right") - 1

    def nodes_in(self, part: int) -> range:
        return range(self.parts[part], self.parts[part + 1])

    def parts_in(self, nodes: range) -> range:
        return range(self.part_of(nodes.start), self.part_of(nodes.stop))

    def neighbours(self, v: int) -> np.ndarray:
        return self.adjacency.indices[self.adjacency.indptr[v] : self.adjacency.indptr[v + 1]]

    def has_edge(self, u: int, v: int) -> bool:
        """Whether a flip of (u, v) is a removal."""
        indptr, indices = self.flippable
        return v in indices[indptr[u] : indptr[u + 1]]

    def has_edges(self, pairs: np.ndarray) -> np.ndarray:
        """The same for the first two numbers of each row."""
        return are_joined(self.flippable, pairs)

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

    def edited_arcs(self, nodes: range, flips: np.ndarray) -> EditedArcs:
        """Those of some whole parts after the flips."""
        pairs_inside = (nodes.start <= flips[:, 0]) & (flips[:, 0] < nodes.stop)
        removed, added = self.removed_and_added(flips[pairs_inside])
        return self.arcs.edited(self.parts_in(nodes), removed, added, self.directed)

    def values_of(self, arcs: EditedArcs, keys: list[str] | None = None) -> Values:
        """An empty slot gets the first arc's. So does a new arc under an unknown key, in trials."""
        if not self.value_keys:
            return {}
        ids, is_new = np.maximum(arcs.ids, 0), arcs.ids == NEW
        values = {key: _rows(self.arcs.values[key], ids) for key in keys or self.value_keys}
        if is_new.any():
            new = self.new_edge.values(arcs.ends[:, is_new])
            for key in values.keys() & new.keys():
                values[key][is_new] = new[key]
        return values

    def edge_index(self, nodes: range, flips: np.ndarray) -> np.ndarray:
        """The same as PyG lists them, with the nodes numbered from 0."""
        return self.edited_arcs(nodes, flips).ends - nodes.start

    def with_pairs(self, pairs: np.ndarray) -> "Graph":
        """The same nodes with other, simple edges, which are sorted as these are."""
        adjacency = Graph.from_pairs(self.num_nodes, pairs[:, 0], pairs[:, 1]).adjacency
        return Graph(adjacency, self.parts, self.ids).sorted_like(self)

    def sorted_like(self, other: "Graph") -> "Graph":
        if other.listed is None:
            return self
        ends = self.arcs.ends[:, other.listed.sorting(self.arcs.ends)]
        return replace(self, listed=replace(self.arcs, ends=ends, sorted_by=other.listed.sorted_by))

    def with_arcs(self, arcs: Arcs) -> "Graph":
        """The same nodes with these arcs."""
        adjacency = Graph.from_pairs(self.num_nodes, *arcs.ends).adjacency
        return replace(self, adjacency=adjacency).listing(arcs)

    def listing(self, arcs: Arcs) -> "Graph":
        """The same edges as these arcs. They are kept only if they say more than the adjacency."""
        is_implied = arcs.is_plain and not arcs.values and arcs.sorted_by == (SOURCE, DESTINATION)
        return replace(self, listed=None if is_implied else arcs)

    def with_flips(self, flips: np.ndarray) -> "Graph":
        """A graph of one part with the flips applied for good."""
        edited = self.edited_arcs(self.nodes_in(0), flips)
        arcs = Arcs.of(edited.ends, self.parts, self.values_of(edited))
        return self.with_arcs(replace(arcs, sorted_by=self.arcs.sorted_by))

    def with_keys(self, keys: list[str]) -> "Graph":
        """With no other values on its arcs."""
        is_the_same = set(self.value_keys) <= set(keys)
        return self if is_the_same else self.listing(self.arcs.with_keys(keys))

    def simplified(self) -> "Graph":
        """With no loop or repeat, and with no one-way arc unless it is directed."""
        if self.listed is None or self.listed.is_plain:
            return self
        return self.listing(self.listed.simplified(self.directed))

    def among(self, nodes: np.ndarray) -> "Graph":
        """The subgraph on some ascending nodes of one graph, numbered from 0."""
        number = np.full(self.num_nodes, -1)
        number[nodes] = np.arange(len(nodes))
        if self.is_simple:
            edges = number[self.rows(nodes)]
            return Graph.from_pairs(len(nodes), *edges[:, edges[1] >= 0]).sorted_like(self)
        arcs = self.arcs.keeping((number[self.arcs.ends] >= 0).all(axis=0))
        arcs = replace(arcs, ends=number[arcs.ends])
        return replace(Graph.from_pairs(len(nodes), *arcs.ends), directed=self.directed).listing(
            arcs
        )

    def with_reserved(self, count: int) -> "Graph":
        """With isolated nodes that belong to no part, so that only a move brings them in."""
        indptr = np.pad(self.adjacency.indptr, (0, count), "edge")
        return replace(self, adjacency=self.adjacency._replace(indptr=indptr))

    def with_more_nodes(self, count: int) -> "Graph":
        """A graph of one part with some isolated nodes after its own."""
        ids = self.ids
        if ids is not None:
            ids = np.concatenate([ids, np.array(self.new_ids(count), object)])
        parts = np.array([0, self.num_nodes + count])
        return replace(self.with_reserved(count), parts=parts, ids=ids)

    def new_ids(self, count: int) -> list[Any]:
        """For more nodes: the next numbers if all ids are numbers, or else "new-1" onwards."""
        stem, first = self._new_ids
        numbers = range(first, first + count)
        return list(numbers) if stem is None else [f"{stem}{number}" for number in numbers]

    @cached_property
    def _new_ids(self) -> tuple[str | None, int]:
        if self.ids is None:
            return None, self.num_nodes
        ids = self.ids.tolist()
        if all(isinstance(name, int) for name in ids):
            return None, max(ids) + 1
        stem = "new-"
        while any(str(name).startswith(stem) for name in ids):
            stem += "new-"
        return stem, 1

    def first_parts(self, count: int) -> "Graph":
        """A copy that holds nothing of the later parts."""
        nodes, (indptr, indices) = self.parts[count], self.adjacency
        adjacency = Adjacency(indptr[: nodes + 1].copy(), indices[: indptr[nodes]].copy())
        ids = None if self.ids is None else self.ids[:nodes].copy()
        graph = Graph(adjacency, self.parts[: count + 1].copy(), ids, directed=self.directed)
        if self.listed is None:
            return graph
        arcs = self.listed.keeping(self.listed.ends[SOURCE] < nodes)
        return graph.listing(replace(arcs, starts=arcs.starts[: count + 1]))


def _rows(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Zeros, if the graph has no arc at all."""
    return table[ids] if len(table) else np.zeros((len(ids), *table.shape[1:]), table.dtype)


def are_joined(adjacency: Adjacency, pairs: np.ndarray) -> np.ndarray:
    """For each row, whether its second number is in the adjacency's row of its first."""
    found = np.empty(len(pairs), bool)
    find_edges(adjacency, np.ascontiguousarray(pairs, np.int32), found)
    return found


def _adjacency_of(keys: np.ndarray, nodes: int) -> Adjacency:
    """From `row * nodes + column` for each entry. The keys are sorted in place."""
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    indptr = np.searchsorted(keys, np.arange(nodes + 1) * nodes)
    return Adjacency(indptr, (keys % nodes).astype(np.int32))
