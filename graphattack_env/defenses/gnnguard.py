"""GNNGuard (Zhang and Zitnik 2020): at each layer, an edge weighs the similarity of its ends.

Edges between dissimilar nodes are dropped. A node with n edges left gives itself 1 / (n + 1), and
shares the rest among them by similarity. The paper's learnt pruning and its memory across layers
are left out. Gradients flow through the similarities, so white-box attacks are adaptive.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphattack_env.core.settings import Positive, Share
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import in_layout
from graphattack_env.defenses.kinds import Design
from graphattack_env.victims.operators import EdgeOperator, GraphModel, compact, neighbour_sum

MOST_PAIRS = 25_000_000  # whose similarities are held at once
WIDE = 256  # features


class GuardedGCN(GraphModel):
    depth, stackable = 2, True
    taped = linear = False

    def __init__(self, features: int, width: int, classes: int, threshold: float) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, classes)
        self.threshold, self.first_hidden = threshold, nn.Identity()

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        x = self.scaled(x)
        h = self.first_hidden(self.aggregate(self.first(x), x, adjacency).relu())
        return self.aggregate(self.second(F.dropout(h, 0.5, self.training)), h, adjacency)

    def aggregate(self, messages: Tensor, features: Tensor, adjacency: EdgeOperator) -> Tensor:
        sink, similarity = adjacency.edge_index[1], _cosines(features, adjacency, self.training)
        kept = adjacency.weights(messages) * (similarity >= self.threshold)
        sums = scatter(torch.stack([kept, kept * similarity], dim=1), sink, dim_size=len(messages))
        count, total = sums[:, 0], sums[:, 1]
        # A node's first edge is its own mean, which gives that edge a slope.
        mean = torch.where(count[sink] > 0, (total / count.clamp(min=1e-12))[sink], similarity)
        weight = kept * similarity / mean.clamp(min=1e-6)
        heard = neighbour_sum(messages, adjacency.edge_index, weight)
        return (heard + messages) / (count + 1).unsqueeze(1)


def _cosines(features: Tensor, adjacency: EdgeOperator, training: bool) -> Tensor:
    """Of the two ends of each arc."""
    source, sink = adjacency.edge_index
    rows = features if features.layout == torch.strided else features.to_dense()
    rows = rows / (rows.square().sum(1, keepdim=True) + 1e-24).sqrt()
    has_few_wide_arcs = rows.shape[1] > WIDE and WIDE * len(source) < 4 * len(rows) ** 2
    if has_few_wide_arcs and not (adjacency.plain or training):
        return _products(rows, source, sink)
    # A gradient attack lists so many absent edges that all pairs are less work.
    if not adjacency.plain and len(rows) ** 2 < min(MOST_PAIRS, len(source) * rows.shape[1]):
        return ((rows if rows.requires_grad else compact(rows)) @ rows.T)[source, sink]
    return (rows.index_select(0, source) * rows.index_select(0, sink)).sum(1)


def _products(rows: Tensor, source: Tensor, sink: Tensor) -> Tensor:
    """Without a copy of a row for each arc. It makes `inject-gradient` six times as fast."""
    keys, places = (source * len(rows) + sink).unique(return_inverse=True)
    ends, shape = torch.stack([keys // len(rows), keys % len(rows)]), (len(rows), len(rows))
    pattern = torch.sparse_coo_tensor(ends, rows.new_ones(len(keys)), shape, check_invariants=False)
    pattern = in_layout(pattern, torch.sparse_csr)
    return torch.sparse.sampled_addmm(pattern, rows, rows.T, beta=0).values()[places]


@dataclass(frozen=True)
class GNNGuard(Design):
    threshold: Share = 0.1  # the least cosine of an edge that is kept
    width: Positive = 16

    name = "gnnguard"

    def build(self, dataset: Dataset) -> GraphModel:
        return GuardedGCN(dataset.x.shape[1], self.width, len(dataset.classes), self.threshold)
