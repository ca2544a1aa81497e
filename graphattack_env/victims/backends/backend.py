"""What a victim asks of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import GraphModel

EdgeFilter = Callable[[np.ndarray], np.ndarray]
"""Says which pairs of nodes a purifier lets through, whatever the rest of the graph."""


@dataclass(frozen=True)
class Forms:
    """One function in each form that is known of it. A backend works from one of them."""

    model: Model  # the plain model, which gives every verdict
    differentiable: GraphModel | None = None  # with gradients for its edges
    layers: GraphModel | None = None  # our own layers, on the edges that `edge_filter` keeps
    edge_filter: EdgeFilter | None = None
    batches: bool = False  # whether it is known to keep the graphs of a batch apart


class Backend(ABC):
    search_limit: int  # how many queries it answers in a reasonable time

    @classmethod
    @abstractmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Backend | None":
        """None if it cannot answer for this victim."""

    @abstractmethod
    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, which have passed the threat's check."""

    def serves(self, batch: np.ndarray) -> bool:
        return True


def filtered(dataset: Dataset, edge_filter: EdgeFilter | None) -> Dataset:
    if edge_filter is None:
        return dataset
    pairs = dataset.graph.pairs()
    return dataset.with_pairs(pairs[edge_filter(pairs)])
