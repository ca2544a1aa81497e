"""The plain model on many edited graphs side by side."""

import numpy as np

from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Backend, Forms
from graphattack_env.victims.model import Model
from graphattack_env.victims.subgraphs import clean_batch, edited_batch

BATCH_NODES = 20_000


class Batched(Backend):
    search_limit = 1_000_000

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self.model, self.graph = model, dataset.graph
        self.size = max(1, BATCH_NODES * self.graph.num_parts // self.graph.num_nodes)

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Batched | None":
        return cls(forms.model, dataset) if forms.batches else None

    def __str__(self) -> str:
        return "batches of graphs"

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        logits = []
        for start in range(0, len(targets), self.size):
            some = slice(start, start + self.size)
            if batch.shape[1]:
                subgraph = edited_batch(self.graph, targets[some], batch[some])
            else:
                subgraph = clean_batch(self.graph, targets[some])
            logits.append(self.model.numpy(subgraph))
        return np.vstack(logits)
