"""The plain model on all that it sees of a case, once a query. It serves any victim."""

import numpy as np

from graphattack_env.core.flips import unpad
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Backend, Forms
from graphattack_env.victims.model import Model


class WholeModel(Backend):
    search_limit = 200_000

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self.model, self.dataset = model, dataset

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "WholeModel":
        return cls(forms.model, dataset)

    @property
    def queries_a_case(self) -> int:
        """A call costs about as much as 2,000 nodes or edges do."""
        graph, cases = self.dataset.graph, self.dataset.task.cases
        share = float(np.mean(cases.stop - cases.first)) / graph.num_nodes
        return int(5_000_000 / (2000 + share * (graph.num_nodes + graph.num_edges)))

    def __str__(self) -> str:
        return "the whole model"

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        queries = zip(targets, batch, strict=True)
        return np.array([self.one(target, unpad(flips)) for target, flips in queries])

    def one(self, target: int, flips: np.ndarray) -> np.ndarray:
        return self.model.answers(self.dataset, np.array([target]), flips)[0]
