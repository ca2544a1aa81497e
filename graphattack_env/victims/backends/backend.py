"""What a victim asks of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphattack_env.core.flips import KIND, WIDTH, is_edge, keep_in_batch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.tracing.tracer import Tracer

EdgeFilter = Callable[[np.ndarray], np.ndarray]
"""Says which pairs of nodes a purifier lets through, whatever the rest of the graph."""


@dataclass(frozen=True)
class Forms:
    """One function in each form that is known of it. A backend works from one of them."""

    model: Model  # the plain model, which gives every verdict
    differentiable: GraphModel | None = None  # a model of ours, with gradients for its edges
    layers: GraphModel | None = None  # our own layers, on the edges that `edge_filter` keeps
    edge_filter: EdgeFilter | None = None
    batches: bool = False  # whether it is known to keep the graphs of a batch apart
    tracer: Tracer | None = None  # of the model behind `edge_filter`
    purified: GraphModel | None = None  # a traced model behind purifiers, still to be checked


class Backend(ABC):
    search_limit: int  # how many queries it answers in a reasonable time
    pass_seconds = 0.0  # that it has spent on the clean answers
    answers_clean_cases = False  # whether it does so faster than the plain model

    @property
    def queries_a_case(self) -> int:
        """How many it answers in a second or two."""
        return self.search_limit // 500

    @classmethod
    @abstractmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Backend | None":
        """None if it cannot answer for this victim."""

    @abstractmethod
    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, which have passed the threat's check.

        A row of NaN leaves that query to the plain model.
        """

    @abstractmethod
    def __str__(self) -> str:
        """It ends the sentence "Queries run on …"."""

    def serves(self, batch: np.ndarray) -> bool:
        return True


def filtered(dataset: Dataset, edge_filter: EdgeFilter | None) -> Dataset:
    if edge_filter is None:
        return dataset
    if not (graph := dataset.graph).is_simple:
        return dataset.on(graph.with_arcs(graph.arcs.keeping(edge_filter(graph.arcs.ends.T))))
    pairs = dataset.graph.pairs()
    return dataset.with_pairs(pairs[edge_filter(pairs)])


def through_filter(batch: np.ndarray, edge_filter: EdgeFilter | None) -> np.ndarray:
    """Flips of edges, without those that would have no effect behind the filter."""
    if edge_filter is None:
        return batch
    passes = edge_filter(batch.reshape(-1, WIDTH)[:, :KIND]).reshape(batch.shape[:2])
    return keep_in_batch(batch, is_edge(batch) & passes)
