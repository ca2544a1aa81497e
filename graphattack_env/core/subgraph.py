"""What one pass of a model runs on."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.arcs import Values
from graphattack_env.core.features import Features


class Subgraph(NamedTuple):
    """Part of a data set's graph, numbered from 0. The optional fields say what is predicted."""

    nodes: np.ndarray  # ascending numbers in the whole graph; graphs of a batch may repeat
    edge_index: np.ndarray
    x: Features | None = None  # the nodes' features, if they are not the data set's
    batch: np.ndarray | None = None  # each node's graph, for a prediction about each graph
    pairs: np.ndarray | None = None  # (2, pairs), for a prediction about each pair
    snapshots: np.ndarray | None = None  # where each starts; pairs are numbered within the last
    values: Values | None = None  # of the arcs, if they have any

    def keeping(self, arcs: np.ndarray) -> "Subgraph":
        """With some of its arcs, given as a mask or as numbers."""
        values = {key: rows[arcs] for key, rows in (self.values or {}).items()}
        return self._replace(edge_index=self.edge_index[:, arcs], values=values)

    @property
    def num_predictions(self) -> int:
        if self.pairs is not None:
            return self.pairs.shape[1]
        return len(self.nodes) if self.batch is None else int(self.batch[-1]) + 1
