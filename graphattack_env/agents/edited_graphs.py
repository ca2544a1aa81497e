"""Many edited copies of a data set's graphs, side by side, as the agents' networks read them."""

import numpy as np
import torch

from graphattack_env.agents.states import Batch, batch_of
from graphattack_env.core.flips import PADDING, arc_keys
from graphattack_env.core.graph import Graph


class EditedGraphs:
    """An arc of a directed graph counts as an edge."""

    def __init__(self, graph: Graph, x: np.ndarray) -> None:
        self.graph, self.x, self.sizes = graph, x, np.diff(graph.parts)
        indptr, indices = graph.flippable
        edges = np.column_stack([np.repeat(np.arange(graph.num_nodes), np.diff(indptr)), indices])
        self.edges = edges if graph.directed else edges[edges[:, 0] < edges[:, 1]]
        self.keys = arc_keys(self.edges)  # ascending
        self.first_edges = np.searchsorted(self.edges[:, 0], graph.parts)

    def batch(self, cases: np.ndarray, flips: np.ndarray) -> Batch:
        """A copy of each case's graph under its row of flips."""
        first_nodes, first_edges = self.graph.parts[cases], self.first_edges[cases]
        sizes, edge_counts = self.sizes[cases], self.first_edges[cases + 1] - first_edges
        edges = self.edges[_ranges(first_edges, edge_counts)]
        owners = np.repeat(np.arange(len(cases)), edge_counts)

        rows, places = (flips[:, :, 0] != PADDING).nonzero()
        pairs = flips[rows, places, :2]
        pairs = pairs if self.graph.directed else np.sort(pairs, axis=1)
        removes = self.graph.has_edges(pairs)
        edge_shifts = edge_counts.cumsum() - edge_counts - first_edges
        removed = self.keys.searchsorted(arc_keys(pairs[removes])) + edge_shifts[rows[removes]]
        edges = np.vstack([np.delete(edges, removed, axis=0), pairs[~removes]])
        owners = np.append(np.delete(owners, removed), rows[~removes])

        node_shifts = sizes.cumsum() - sizes - first_nodes
        return batch_of(
            nodes=self.x[_ranges(first_nodes, sizes)],
            legal=np.zeros(0, np.int64),
            anchors=np.zeros((2, 0), np.int64),
            sizes=sizes,
            edges=edges + node_shifts[owners, None],
            progress=np.zeros((len(cases), 0), np.float32),
            device=torch.device("cpu"),
        )


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Several runs of consecutive numbers, end to end."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
