"""The graph network that scores each legal pick. Its weights fit windows of any size."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.agents.states import ANCHORS, Batch

ILLEGAL = -1e9  # finite, so that a softmax and its gradient are too
MOST_PICKS = 3


class NeighbourSum(torch.autograd.Function):
    """`A·h` for a symmetric A, whose gradient is the same product and needs no scatter."""

    @staticmethod
    def forward(context: Any, h: Tensor, batch: Batch) -> Tensor:
        context.batch = batch
        return _segment_sum(h, batch.neighbours, batch.rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _segment_sum(gradient, context.batch.neighbours, context.batch.rows), None


class WindowSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, h: Tensor, batch: Batch) -> Tensor:
        context.batch = batch
        return _segment_sum(h, torch.arange(len(h), device=h.device), batch.starts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.index_select(0, context.batch.owner), None


def _segment_sum(h: Tensor, members: Tensor, starts: Tensor) -> Tensor:
    h = h.detach().contiguous()
    return F.embedding_bag(members, h, starts, mode="sum", include_last_offset=True)


class Encoder(nn.Module):
    """Message passing over the window, then one head for each pick of a move."""

    def __init__(self, columns: int, width: int, layers: int) -> None:
        super().__init__()
        self.shape = {"columns": columns, "width": width, "layers": layers}
        self.embed = nn.Linear(columns, width)
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.heard = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(layers))
        self.summary = nn.Sequential(
            nn.Linear((2 + len(ANCHORS)) * width + 3, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 2 * width + 2),
        )
        self.heads = nn.Sequential(
            nn.Linear(3 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, MOST_PICKS)
        )

    def widened(self, columns: int) -> "Encoder":
        """A copy that takes more columns, with no weight on them yet."""
        twin = copy.deepcopy(self)
        weight = F.pad(self.embed.weight.detach(), (0, columns - self.shape["columns"]))
        twin.embed.weight, twin.embed.in_features = nn.Parameter(weight), columns
        twin.shape["columns"] = columns
        return twin

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Scores of shape (windows, slots), `ILLEGAL` where masked, and a value for each window."""
        h = self.embed(batch.nodes[:, : self.embed.in_features]).relu_()
        for own, heard in zip(self.own, self.heard, strict=True):
            scale = (batch.rows.diff() + 1.0).rsqrt().unsqueeze(-1)
            h = h + own(h).addmm_(NeighbourSum.apply(h, batch) * scale, heard.weight.T).relu_()

        windows, sizes = len(batch.progress), batch.starts.diff().unsqueeze(-1)
        mean = WindowSum.apply(h, batch) / sizes
        node, anchor = batch.anchors
        marked = h.new_zeros(windows * len(ANCHORS), h.shape[1])
        marked.index_add_(0, batch.owner[node] * len(ANCHORS) + anchor, h.index_select(0, node))
        whole = torch.cat([mean, mean * sizes.log(), marked.view(windows, -1), batch.progress], 1)
        summary = self.summary(whole)

        owner, h = batch.owner[batch.legal], h.index_select(0, batch.legal)
        context, gate = summary[:, 2:].index_select(0, owner).chunk(2, dim=1)
        pick = (2 * batch.progress[owner, :1]).round().long()
        legal = self.heads(torch.cat([h, context, h * gate], dim=1)).gather(1, pick).squeeze(1)
        scores = h.new_full((windows, batch.slots), ILLEGAL)
        scores[owner, batch.legal - batch.starts[owner]] = legal + summary[owner, 0]
        return scores, summary[:, 1]
