"""Soft-median aggregation (Geisler et al. 2021): messages far from their median count for less."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphattack_env.core.settings import Positive
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import Design
from graphattack_env.victims.median import weighted_median
from graphattack_env.victims.operators import EdgeOperator, GraphModel, neighbour_sum


class SoftMedianGCN(GraphModel):
    depth, stackable = 2, True
    taped = linear = False

    def __init__(self, features: int, width: int, classes: int, temperature: float) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, classes)
        self.temperature, self.first_hidden = temperature, nn.Identity()

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        z = self.first(self.scaled(x))
        loops = torch.arange(len(z), device=z.device).expand(2, -1)
        source, sink = edges = torch.cat([adjacency.edge_index, loops], dim=1)
        scale = (adjacency.degrees(z)[:, 0] + 1).rsqrt()
        weight = torch.cat([adjacency.weights(z), z.new_ones(len(z))]) * scale[source] * scale[sink]

        def aggregate(z: Tensor) -> Tensor:
            gaps = z.index_select(0, source) - weighted_median(z, edges, weight, len(z))[sink]
            distance = (gaps.square().mean(1) + 1e-8).sqrt() / self.temperature
            present = distance.detach().masked_fill(weight == 0, torch.inf)
            nearest = scatter(present, sink, dim_size=len(z), reduce="min")
            soft = weight * (nearest[sink] - distance).clamp(max=20).exp()
            sums = scatter(torch.stack([weight, soft], dim=1), sink, dim_size=len(z))
            return neighbour_sum(z, edges, soft) * (sums[:, :1] / sums[:, 1:])

        h = F.dropout(self.first_hidden(aggregate(z).relu()), 0.5, self.training)
        return aggregate(self.second(h))


@dataclass(frozen=True)
class SoftMedian(Design):
    temperature: Annotated[float, Meta(gt=0)] = (
        0.5  # near 0 it is a median, and when large a GCN's mean
    )
    width: Positive = 16

    name = "soft-median"

    def build(self, dataset: Dataset) -> GraphModel:
        return SoftMedianGCN(dataset.x.shape[1], self.width, len(dataset.classes), self.temperature)
