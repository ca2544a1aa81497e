"""The immutable, undirected, simple graph that every other part shares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from graphattack_env.core.storage import content_hash
from graphattack_env.core.walks import Adjacency, find_edges

Edit = tuple[str, Any, Any]
"""`("add" | "remove", u, v)` or `("feature", node, column)`, in the user's own node ids."""


def as_flips(pairs: Any = ()) -> np.ndarray:
    """Pairs of node numbers as the (k, 2) array that kernels take."""
    return np.array(pairs, dtype=np.int32, order="C").reshape(-1, 2)


def stack_flips(lists: list[np.ndarray]) -> np.ndarray:
    """Lists of flips as one batch, padded with -1."""
    batch = np.full((len(lists), max(map(len, lists), default=0), 2), -1, np.int32)
    for row, flips in zip(batch, lists, strict=True):
        row[: len(flips)] = flips
    return batch


def edit_set(flips: np.ndarray) -> frozenset[frozenset[int]]:
    """Equal for two lists of flips exactly if they give the same graph."""
    return frozenset(map(frozenset, flips.tolist()))


def unpad(flips: np.ndarray) -> np.ndarray:
    return flips[flips[:, 0] >= 0]


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph whose nodes are the cases, many side by side that are one case each, or the
    snapshots of a history side by side, whose cases are links and whose ids are (snapshot, node).

    Nodes are numbered 0 to n - 1 throughout. An edit is never applied to these arrays: it travels
    beside them as a row of `flips` (see `walks`). The row (v, n + c) flips feature c of node v.
    """

    adjacency: Adjacency
    ids: np.ndarray | None = None  # the user's name for each node, if not its number in its graph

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
        starts = np.array(() if parts is None else parts, np.int64)
        indices = (keys % num_nodes).astype(np.int32)
        return cls(Adjacency(indptr, indices, starts, np.zeros((0, 2), np.int64)), ids)

    @property
    def num_nodes(self) -> int:
        return len(self.adjacency.indptr) - 1

    @property
    def num_edges(self) -> int:
        return len(self.adjacency.indices) // 2

    @property
    def task(self) -> str:
        parts, links = self.adjacency.parts, self.adjacency.links
        return "link" if len(links) else "graph" if len(parts) else "node"

    @property
    def num_cases(self) -> int:
        parts, links = self.adjacency.parts, self.adjacency.links
        return len(links) or (len(parts) - 1 if len(parts) else self.num_nodes)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr)

    @cached_property
    def digest(self) -> str:
        return content_hash(*self.adjacency[: 4 if self.task == "link" else 3])

    @property
    def spans(self) -> np.ndarray:
        """Where the nodes of each case start and stop. Node cases share one row."""
        if self.task == "link":
            return self.adjacency.links[:, :2]
        cuts = self.adjacency.parts if self.task == "graph" else np.array([0, self.num_nodes])
        return np.column_stack([cuts[:-1], cuts[1:]])

    def nodes_of(self, target: int) -> range:
        """The nodes of the graph that a case belongs to."""
        parts = self.adjacency.parts
        if self.task == "link":
            return range(*self.adjacency.links[target, :2])
        return range(parts[target], parts[target + 1]) if len(parts) else range(self.num_nodes)

    def centres(self, target: int) -> np.ndarray:
        """The nodes from which a case's radius is measured. A graph has none."""
        if self.task == "link":
            return np.setdiff1d(self.adjacency.links[target, 2:], -1)
        return np.array([target] if self.task == "node" else [], np.int64)

    def part_of(self, nodes: Any) -> Any:
        return np.searchsorted(self.adjacency.parts, nodes, "right") - 1

    def neighbours(self, v: int) -> np.ndarray:
        return self.adjacency.indices[self.adjacency.indptr[v] : self.adjacency.indptr[v + 1]]

    def has_edge(self, u: int, v: int) -> bool:
        return v in self.neighbours(u)

    def has_edges(self, pairs: np.ndarray) -> np.ndarray:
        found = np.empty(len(pairs), bool)
        find_edges(self.adjacency, np.ascontiguousarray(pairs, np.int32), found)
        return found

    def structural(self, flips: np.ndarray) -> np.ndarray:
        """The flips that are of edges."""
        return flips[flips[:, 1] < self.num_nodes]

    def featural(self, flips: np.ndarray) -> np.ndarray:
        """The other flips, as rows of a node and a column."""
        return flips[flips[:, 1] >= self.num_nodes] - (0, self.num_nodes)

    def pairs(self) -> np.ndarray:
        """Each clean edge once, shape (edges, 2)."""
        entries = self.rows(np.arange(self.num_nodes))
        return as_flips(entries[:, entries[0] < entries[1]].T)

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        """One number for each pair, whichever way round it is written."""
        u, v = pairs[..., 0], pairs[..., 1]
        return np.maximum(u, v).astype(np.int64) * self.num_nodes + np.minimum(u, v)

    def with_pairs(self, pairs: np.ndarray) -> "Graph":
        """The same nodes and cases with other edges."""
        edges = Graph.from_pairs(self.num_nodes, pairs[:, 0], pairs[:, 1]).adjacency
        adjacency = self.adjacency._replace(indptr=edges.indptr, indices=edges.indices)
        return replace(self, adjacency=adjacency)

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
        """Apply flips to clean entries, shape (2, entries). A flip changes both directions."""
        if not len(flips := self.structural(flips)):
            return entries
        present = self.has_edges(flips)
        gone, new = (np.hstack([f.T, f.T[::-1]]) for f in (flips[present], flips[~present]))
        code = np.array([self.num_nodes, 1])
        keep = ~np.isin(entries[0] * code[0] + entries[1], code @ gone)
        return np.hstack([entries.compress(keep, axis=1), new])

    def edge_index(self, target: int, flips: np.ndarray) -> np.ndarray:
        """The edited graph of a case as PyG lists it, with its nodes numbered from 0."""
        nodes = self.nodes_of(target)
        return self.edited(self.rows(np.arange(nodes.start, nodes.stop)), flips) - nodes.start

    def before(self, snapshot: int) -> "Graph":
        """A copy of a history up to a snapshot, with the cases that need no more than that."""
        indptr, indices, parts, links = self.adjacency
        nodes = parts[snapshot]
        past = Adjacency(
            indptr[: nodes + 1].copy(),
            indices[: indptr[nodes]].copy(),
            parts[: snapshot + 1].copy(),
            links[links[:, 1] <= nodes],
        )
        return Graph(past, None if self.ids is None else self.ids[:nodes].copy())

    def node_id(self, target: int, v: int) -> Any:
        return int(v) - self.nodes_of(target).start if self.ids is None else self.ids[v]

    def case_id(self, target: int) -> Any:
        """A node's id, a graph's index in the data set, or a link's snapshot and two ends."""
        if self.task == "link":
            (last, u), (_, v) = (self.node_id(target, v) for v in self.adjacency.links[target, 2:4])
            return last + 1, u, v
        return self.node_id(target, target) if self.task == "node" else int(target)

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        """The inverse of `case_id`."""
        ids = ids.tolist() if hasattr(ids, "tolist") else ids  # the items of a tensor are tensors
        if self.task == "link":
            try:
                return np.array([self._links[tuple(name)] for name in ids], np.int64)
            except (KeyError, TypeError) as error:
                raise ValueError(f"no case is (snapshot, u, v) = {error}") from None
        if self.task == "node" and self.ids is not None:
            return np.array([self._number(0, name) for name in ids], np.int64)
        numbers = np.asarray(list(ids))
        if numbers.size and numbers.dtype.kind not in "iu":
            raise ValueError(f"the cases are numbered from 0, so {numbers.flat[0]!r} is not one")
        if (strays := numbers[(numbers < 0) | (numbers >= self.num_cases)]).size:
            raise ValueError(f"there is no case {strays[0]}; the last is {self.num_cases - 1}")
        return numbers.astype(np.int64)

    def flips(self, target: int, edits: Iterable[Edit]) -> np.ndarray:
        """The inverse of `edits`."""
        pairs = []
        for kind, a, b in edits:
            if kind == "feature":
                if not isinstance(b, Integral) or not 0 <= int(b) < 2**30:
                    raise ValueError(f"{b!r} is not the number of a feature column")
                pairs.append((self._number(target, a), self.num_nodes + int(b)))
                continue
            pairs.append((self._number(target, a), self._number(target, b)))
            if kind != ("remove" if self.has_edge(*pairs[-1]) else "add"):
                raise ValueError(f"cannot {kind} the edge ({a!r}, {b!r}) in this graph")
        return as_flips(pairs)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {} if self.ids is None else {name: v for v, name in enumerate(self.ids)}

    @cached_property
    def _links(self) -> dict[Any, int]:
        return {self.case_id(target): target for target in range(self.num_cases)}

    def _number(self, target: int, name: Any) -> int:
        nodes = self.nodes_of(target)
        try:
            if self.ids is None:
                return nodes[range(len(nodes)).index(name)]
            if self.task != "graph":
                return self._numbers[name]
            return nodes[self.ids[nodes.start : nodes.stop].tolist().index(name)]
        except (KeyError, ValueError):
            raise ValueError(f"the graph has no node {name!r}") from None

    def edits(self, target: int, flips: np.ndarray) -> list[Edit]:
        """Flips as the user reads them."""
        return [self._edit(target, u, v) for u, v in flips.tolist()]

    def _edit(self, target: int, u: int, v: int) -> Edit:
        if v >= self.num_nodes:
            return "feature", self.node_id(target, u), v - self.num_nodes
        kind = "remove" if self.has_edge(u, v) else "add"
        return kind, self.node_id(target, u), self.node_id(target, v)
