"""The part of a graph that matters to one case, with the flips that could be made in it."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.flips import KIND
from graphattack_env.core.graph import Graph

FIXED = -1  # in place of the flip of an edge that has none


class Region(NamedTuple):
    """Nodes are numbered from 0. An *entry* is one direction of an edge, present or not."""

    starts: np.ndarray  # (nodes + 1,): where each node's entries start
    neighbours: np.ndarray  # of each entry
    flips: np.ndarray  # of each entry, or FIXED
    is_clean: np.ndarray  # whether the clean graph has each entry
    degrees: np.ndarray  # in the whole clean graph
    roots: np.ndarray  # the target node, or all nodes of a graph that is pooled


def find_region(
    graph: Graph, roots: np.ndarray, flips: np.ndarray, depth: int, reads_degrees: bool
) -> tuple[Region, np.ndarray, np.ndarray]:
    """The region, its nodes in the graph, and the flips that can matter, in their order.

    With `reads_degrees`, a node's first message depends on its degree.
    """
    pairs = flips[:, :KIND].astype(np.int64)
    inner = reached = roots
    for _ in range(depth):
        inner, partners = reached, pairs[np.isin(pairs, reached).any(axis=1)]
        reached = np.union1d(np.union1d(inner, graph.rows(inner)[1]), partners)
    matters = np.isin(pairs, reached if reads_degrees else inner).any(axis=1)
    flips, pairs = flips[matters], pairs[matters]
    nodes = np.union1d(reached, pairs)

    flipped, clean = np.hstack([pairs.T, pairs.T[::-1]]), graph.rows(inner)
    ends = nodes.searchsorted(np.hstack([flipped, clean]))
    numbers = np.append(np.tile(np.arange(len(pairs)), 2), np.full(clean.shape[1], FIXED))
    is_clean = np.append(np.tile(graph.has_edges(pairs), 2), np.ones(clean.shape[1], bool))
    # A removable edge has come twice, and first with its flip.
    _, entries = np.unique(ends[0] * len(nodes) + ends[1], return_index=True)
    region = Region(
        starts=ends[0, entries].searchsorted(np.arange(len(nodes) + 1)),
        neighbours=ends[1, entries],
        flips=numbers[entries],
        is_clean=is_clean[entries],
        degrees=graph.degrees[nodes].astype(np.int64),
        roots=nodes.searchsorted(roots),
    )
    return region, nodes, flips
