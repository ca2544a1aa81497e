"""Sharing out the nodes that one query shows to have fallen among the moves that led to it."""

import numpy as np
import scipy.sparse as sp

from graphattack_env.core.flips import touched_nodes
from graphattack_env.core.graph import Graph


def credit(graph: Graph, flips: np.ndarray, fallen: np.ndarray) -> np.ndarray:
    """How many nodes each flip has brought down.

    A node counts for the first flip that touches it, or else for all that touch a neighbour.
    """
    ends = touched_nodes(flips).ravel()
    places = (np.arange(len(ends)) // 2, ends)
    touches = sp.csc_array((np.ones(len(ends)), places), (len(flips), graph.num_nodes))
    indptr, indices = graph.adjacency
    neighbours = sp.csr_array(
        (np.ones(len(indices), bool), indices, indptr), (graph.num_nodes,) * 2
    )
    direct = touches[:, fallen].toarray()
    direct[direct.cumsum(axis=0) > 1] = 0
    nearby = (touches @ neighbours[fallen].T).toarray()
    blame = np.where(direct.any(axis=0), direct, nearby)
    return (blame / np.maximum(blame.sum(axis=0), 1)).sum(axis=1)
