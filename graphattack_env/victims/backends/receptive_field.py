"""The plain model on the part of one large graph that can matter to a node."""

import numpy as np
import torch

from graphattack_env.core.flips import flipped_features
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.backends.whole_model import WholeModel
from graphattack_env.victims.model import Model
from graphattack_env.victims.subgraphs import is_huge, lean_field, receptive_field, renumber


class ReceptiveField(WholeModel):
    def __init__(self, model: Model, dataset: Dataset, depth: int, takes_weights: bool) -> None:
        super().__init__(model, dataset)
        self.depth, self.is_huge = depth, is_huge(dataset.graph)
        self.is_lean = self.is_huge and takes_weights

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "ReceptiveField | None":  # type: ignore[override]
        if forms.differentiable is None or forms.differentiable.depth is None:
            return None
        if not dataset.graph.is_simple:
            return None
        is_our_own = forms.layers is forms.model.function
        return cls(forms.model, dataset, forms.differentiable.depth, takes_weights=is_our_own)

    def on(self, dataset: Dataset) -> "ReceptiveField":
        """For the same model with more nodes."""
        return ReceptiveField(self.model.on(dataset), dataset, self.depth, self.is_lean)

    def one(self, target: int, flips: np.ndarray) -> np.ndarray:
        graph, weight = self.dataset.graph, None
        if self.is_lean:
            field, weights = lean_field(graph, target, self.depth, flips)
            weight = torch.tensor(weights).to(self.model.x.device, self.model.x.dtype)
        else:
            field = receptive_field(graph, target, self.depth, flips)
            edges = graph.edited(field.edge_index, flips)
            field = field._replace(edge_index=renumber(field, edges))
        if len(flipped_features(flips)):
            field = field._replace(x=self.dataset.edited_x(flips, field.nodes))
        logits = self.model(field, weight)
        return logits[int(field.nodes.searchsorted(target))].cpu().numpy().copy()
