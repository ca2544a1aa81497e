"""For future links: how recent each node is, and how alike to the two ends."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.graph import Graph
from graphattack_env.core.jit import helper, inline
from graphattack_env.core.threads import parallel
from graphattack_env.observations.columns import BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.observer import (
    CleanAnswers,
    Observer,
    Reach,
    WindowPlan,
    Windows,
    adjacency_matrix,
)

CONFIDENCE, CLOSENESS, PREDICTED, RECENCY, END, LIKE_U, LIKE_V, LIKE_PAIR = range(FIXED, FIXED + 8)
WIDTH = 16  # of the smoothed features


class LinkTables(NamedTuple):
    ends: np.ndarray  # (cases, history, 2): the link's u and v in each snapshot, latest first
    predicted: np.ndarray  # float32 (cases,): 1 for a link and -1 for none
    confidence: np.ndarray  # float32 (cases,)
    snapshots: np.ndarray  # (nodes,)
    one_hop: np.ndarray  # float32 (nodes, width): the features, smoothed within each snapshot
    two_hops: np.ndarray


@inline
def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for column in range(len(a)):
        total += a[column] * b[column]
    return min(max(total, -BOUND), BOUND)


@helper
def _fill_links(
    _: int, first: int, stop: int, tables: LinkTables, windows: Windows, episodes: np.ndarray
) -> None:
    for e in episodes[first:stop]:
        target = windows.targets[e]
        u, v = tables.ends[target, 0, 0], tables.ends[target, 0, 1]
        like_pair = _likeness(tables.two_hops[u], tables.two_hops[v])
        windows.nodes[e, 0, TARGET] = 1
        for slot in range(windows.sizes[e, 0]):
            node, row = windows.members[e, slot], windows.nodes[e, slot]
            age = tables.snapshots[u] - tables.snapshots[node]
            row[CONFIDENCE] = tables.confidence[target]
            row[CLOSENESS] = windows.closeness[e, slot]
            row[PREDICTED] = tables.predicted[target]
            row[RECENCY] = 1 / (1 + age)
            if node == tables.ends[target, age, 0]:
                row[END] = 1
            if node == tables.ends[target, age, 1]:
                row[END] = -1
            row[LIKE_U] = _likeness(tables.one_hop[node], tables.two_hops[u])
            row[LIKE_V] = _likeness(tables.one_hop[node], tables.two_hops[v])
            row[LIKE_PAIR] = like_pair


class LinkObserver(Observer):
    columns = (
        *COMMON,
        *("confidence", "closeness", "predicted", "recency", "end"),
        *("like_u", "like_v", "like_pair"),
    )
    kernel = parallel(_fill_links)

    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> LinkTables:
        graph = self.graph
        if x.shape[1] > WIDTH:
            x = x @ np.random.default_rng(0).standard_normal((x.shape[1], WIDTH), np.float32)
        x = x - _snapshot_means(graph, x)
        matrix, scale = adjacency_matrix(graph), (graph.degrees[:, None] + 1.0) ** -0.5
        levels = []
        for _ in range(2):
            x = scale * (matrix @ (scale * x) + scale * x)
            squared_norms = np.square(x).sum(axis=1, keepdims=True)
            levels.append(x / np.sqrt(_snapshot_means(graph, squared_norms) + 1e-9))
        return LinkTables(
            ends=self.cases.protected,
            predicted=(2 * answers.labels - 1).astype(np.float32),
            confidence=answers.confidence.astype(np.float32),
            snapshots=graph.part_of(np.arange(graph.num_nodes)),
            one_hop=levels[0].astype(np.float32),
            two_hops=levels[1].astype(np.float32),
        )

    def plan(self, reach: Reach) -> WindowPlan:
        if reach.depth is not None:
            return super().plan(reach)
        # The surroundings of the ends in so many snapshots would leave no room for other nodes.
        rings = -1 if reach.radius is None else reach.radius + 1
        starts = self.graph.num_nodes - self.cases.stop
        return WindowPlan(self.cases.centres, rings, _showing_order(self.graph), starts)


def _snapshot_means(graph: Graph, values: np.ndarray) -> np.ndarray:
    """For each node, the mean row of its snapshot."""
    sizes = np.diff(graph.parts)
    totals = np.add.reduceat(values, graph.parts[:-1], dtype=float)
    return np.repeat(totals / sizes[:, None], sizes, axis=0)


def _showing_order(graph: Graph) -> np.ndarray:
    """All nodes, from the latest snapshot back.

    A new neighbour weighs most if it has few edges, and brings most news if it has many. So within
    a snapshot, three of the lowest degree come for each one of the highest.
    """
    places = np.arange(graph.num_nodes)
    snapshots = graph.part_of(places)
    by_degree = np.lexsort((graph.degrees, snapshots))
    turn_as_lowest = places - graph.parts[snapshots]
    turn_as_highest = 3 * (graph.parts[snapshots + 1] - places) - 0.5
    turns = np.minimum(turn_as_lowest, turn_as_highest)
    return by_degree[np.lexsort((turns, -snapshots))].astype(np.int32)
