"""Sharing out the nodes that one query shows to have fallen among the moves that led to it."""

import numpy as np
import scipy.sparse as sp

from graphattack_env.core.flips import is_injection, touched_nodes
from graphattack_env.core.graph import Graph
from graphattack_env.core.injections import NewNodes


def credit(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> np.ndarray:
    """How many nodes each flip has brought down.

    A node counts for the first flip that touches it, or else for all that touch a neighbour.
    """
    if is_injection(flips).any():
        return _credit_for_new_nodes(graph, flips, fallen)
    direct, nearby = _touches(graph, flips, fallen)
    direct[direct.cumsum(axis=0) > 1] = 0
    return _shared(direct, nearby)


def _credit_for_new_nodes(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> np.ndarray:
    """One such edge is weak, so all that touch a node share it.

    A new node's first move also chose its features and its label, so it gets the mean of its edges.
    """
    counts, owners = (
        _shared(*_touches(graph, flips, fallen)),
        NewNodes.of(flips, graph.num_nodes).owners,
    )
    firsts = np.unique(owners, return_index=True)[1]
    counts[firsts] = np.bincount(owners, counts) / np.bincount(owners)
    return counts


def _touches(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each flip touches each fallen node, and its neighbours."""
    ends = touched_nodes(flips).ravel()
    places = (np.arange(len(ends)) // 2, ends)
    touches = sp.csc_array((np.ones(len(ends)), places), (len(flips), graph.num_nodes))
    indptr, indices = graph.adjacency
    neighbours = sp.csr_array(
        (np.ones(len(indices), bool), indices, indptr), (graph.num_nodes,) * 2
    )
    return touches[:, fallen].toarray(), (touches @ neighbours[fallen].T).toarray()


def _shared(direct: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    blame = np.where(direct.any(axis=0), direct, nearby)
    return (blame / np.maximum(blame.sum(axis=0), 1)).sum(axis=1)
