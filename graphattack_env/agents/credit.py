"""Sharing out the nodes that one query shows to have fallen among the moves that led to it."""

import numpy as np
import scipy.sparse as sp

from graphattack_env.core.flips import touched_nodes
from graphattack_env.core.graph import Graph


def credit(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> np.ndarray:
    """How many nodes each flip has brought down.

    A node counts for the first flip that touches it, or else for all that touch a neighbour.
    """
    direct, nearby = _touches(graph, flips, fallen)
    direct[direct.cumsum(axis=0) > 1] = 0
    return _shares(direct, nearby)


def shared_credit(
    graph: Graph, flips: np.ndarray, fallen: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The same where all flips that touch a node share it, by their weights."""
    direct, nearby = _touches(graph, flips, fallen)
    return _shares(direct * weights[:, None], nearby)


def _touches(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each flip touches each fallen node, and how many of its neighbours."""
    ends = touched_nodes(flips).ravel()
    places = (np.arange(len(ends)) // 2, ends)
    touches = sp.csc_array((np.ones(len(ends)), places), (len(flips), graph.num_nodes)).sign()
    indptr, indices = graph.adjacency
    neighbours = sp.csr_array(
        (np.ones(len(indices), bool), indices, indptr), (graph.num_nodes,) * 2
    )
    return touches[:, fallen].toarray(), (touches @ neighbours[fallen].T).toarray()


def _shares(direct: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    blame = np.where(direct.any(axis=0), direct, nearby)
    totals = blame.sum(axis=0)
    return (blame / np.where(totals > 0, totals, 1)).sum(axis=1)
