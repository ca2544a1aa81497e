"""What the environments ask of an observer.

An observer uses the features, the clean graph and what the oracle says of the clean graph. It never
uses a true label. No column's meaning depends on the number of features or of classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from graphattack_env.core.cases import Cases
from graphattack_env.core.features import Features, is_sparse
from graphattack_env.core.graph import Graph
from graphattack_env.core.threads import Entries, threads_for

GRAIN = 16  # episodes that are worth another thread
HASHED_CELLS = 20_000_000
LEAST_HASHED = 16  # columns


@dataclass(frozen=True)
class CleanAnswers:
    """What one query on the clean graph shows of each case, and the data's split."""

    labels: np.ndarray
    confidence: np.ndarray  # the lead of the predicted class's probability, or 0 if that is hidden
    winning: np.ndarray  # (cases, classes): which classes the attacker wants
    learnt: np.ndarray  # the cases that the data marks for a model to train on


class Reach(NamedTuple):
    """What a window must make room for."""

    slots: int
    depth: int | None  # how many hops from the centres a move can reach, if that is limited
    radius: int | None
    hops: int | None  # that a new edge may span
    adds: bool  # whether there are new edges
    moves: int  # in the longest episode
    controlled: np.ndarray | None


class WindowPlan(NamedTuple):
    """A window grows in rings around some anchors. Room that is left is filled in a fixed order."""

    anchors: np.ndarray  # int64 (cases, k), or NO_NODE
    rings: int  # the most hops from the anchors, or -1 for no limit
    fill_order: np.ndarray  # int32 (nodes,); empty if the room stays empty
    fill_starts: np.ndarray  # int64 (cases,): where in that order each case's nodes start
    retrieved: np.ndarray = np.zeros((0, 0), np.int32)  # rows of nodes that come before those
    retrieved_rows: np.ndarray = np.zeros((0, 0), np.int32)  # (cases, k): each case's rows
    reserved: int = 0  # slots that the rings leave for both
    within_rings: bool = False  # retrieve only nodes of the rings, where those do not all fit

    def favouring(self, nodes: np.ndarray, cases: Cases, slots: int) -> "WindowPlan":
        """With some nodes first in the order of each graph, and up to half the slots for them."""
        if not len(self.fill_order):
            return self._replace(fill_order=nodes.astype(np.int32), reserved=slots // 2)
        bounds = np.unique(np.append(self.fill_starts, self.fill_starts + cases.stop - cases.first))
        graphs = np.searchsorted(bounds, np.arange(len(self.fill_order)), "right")
        order = self.fill_order[np.lexsort((~np.isin(self.fill_order, nodes), graphs))]
        most = np.searchsorted(nodes, cases.stop) - np.searchsorted(nodes, cases.first)
        return self._replace(fill_order=order, reserved=min(int(most.max()), slots // 2))


class Windows(NamedTuple):
    """The part of the episodes' buffers that an observer reads and writes."""

    targets: np.ndarray  # (episodes,)
    members: np.ndarray  # (episodes, slots): the node in each slot
    closeness: np.ndarray  # (episodes, slots): 1 / (1 + hops from the anchors), or 0
    sizes: np.ndarray  # (episodes, 2): how many slots and edges are in use
    nodes: np.ndarray  # (episodes, slots, columns): the observations
    edges: np.ndarray  # (episodes, edges, 2): in slots, as the flips have left them
    flips: np.ndarray  # (episodes, flips, 3)
    changes: np.ndarray  # (episodes, flips, 3): the slots of each flip, and 1 if it adds or else -1
    mask: np.ndarray  # (episodes, slots): the legal picks
    status: np.ndarray  # (episodes,): the `first` and `second` pick or -1, and how many `flips`
    done: np.ndarray  # (episodes,)
    picks: int  # in a move


class Observer(ABC):
    columns: ClassVar[tuple[str, ...]]
    kernel: ClassVar[Callable[..., None]]  # (threads, count, tables, windows, episodes)

    def __init__(self, graph: Graph, cases: Cases, x: Features, answers: CleanAnswers) -> None:
        self.graph, self.cases, self._x, self._entries = graph, cases, x, Entries()
        self.tables = self.prepare(self.dense_features(), answers)

    def dense_features(self) -> np.ndarray:
        return (_hashed(self._x) if is_sparse(self._x) else self._x).astype(np.float32, copy=False)

    @abstractmethod
    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> Any:
        """A `NamedTuple` of the arrays from which its kernel fills in the columns."""

    def about(self, at_stake: np.ndarray) -> Self:
        """For episodes in which these cases are attacked together."""
        return self

    def plan(self, reach: Reach) -> WindowPlan:
        if reach.depth is not None:
            nothing = np.zeros(0, np.int32)
            return WindowPlan(self.cases.centres, reach.depth, nothing, self.cases.first)
        every_node = np.arange(self.graph.num_nodes, dtype=np.int32)
        return WindowPlan(self.cases.centres, -1, every_node, self.cases.first)

    def fill(self, windows: Windows, episodes: np.ndarray) -> None:
        """Write the columns that no move changes, for some episodes that have just started."""
        threads = threads_for(len(episodes), GRAIN)
        kernel = type(self).kernel
        kernel(threads, len(episodes), self.tables, windows, episodes, entries=self._entries)

    def update(self, windows: Windows) -> None:  # noqa: B027
        """Write those of its own columns that follow the picks, after a step."""


def adjacency_matrix(graph: Graph) -> sp.csr_array:
    """Row v has the nodes that send to v."""
    indptr, indices = graph.flippable
    pointers = indptr.astype(np.int32)  # or scipy would copy the indices into 64 bits
    ones = np.ones(len(indices), np.float32)
    leaving = sp.csr_array((ones, indices, pointers), (graph.num_nodes, graph.num_nodes))
    return leaving.T.tocsr() if graph.directed else leaving


def tamed(x: np.ndarray) -> np.ndarray:
    """Columns of raw counts scaled down to at most 10."""
    return x / np.maximum(1, np.maximum(x.max(axis=0), -x.min(axis=0)) / 10)


def _hashed(x: Features) -> np.ndarray:
    """Sparse features summed, with random signs, into as many dense columns as are affordable."""
    rng, (nodes, columns) = np.random.default_rng(0), x.shape
    width = int(np.clip(HASHED_CELLS // nodes, LEAST_HASHED, 1024))
    signs = rng.choice(np.array([-1, 1], np.float32), columns)
    places = (np.arange(columns), rng.integers(width, size=columns))
    return (x @ sp.csr_array((signs, places), (columns, width))).toarray()
