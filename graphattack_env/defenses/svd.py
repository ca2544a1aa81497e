"""Replace the adjacency matrix by its best approximation of low rank (Entezari et al. 2020).

GCN, SAGE, GIN, structure2vec and RGCN multiply by the factors, so nothing of size N² exists. Any
other model needs a list of edges, and gets the entries above `cutoff`, with weights of at most 1.

The matrix has negative entries, so a degree can fall to -1, where a GCN's normalisation blows up.
That weakness belongs to the published defense. `floor=1` removes it.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
import scipy.sparse as sp
import torch
from msgspec import Meta
from scipy.sparse.linalg import eigsh
from torch import Tensor

from graphattack_env.core.blas import one_blas_thread
from graphattack_env.core.settings import Positive, Share
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import AUTO, Purifier
from graphattack_env.victims.operators import EdgeOperator, mirrored

RANKS = (15, 50, 100, 200)
DENSE_NODES = 400
LISTED_NODES = 50_000
REFINEMENTS = 4  # terms of the series for how the eigenvectors turn


@dataclass(frozen=True)
class LowRank(EdgeOperator):
    """The matrix `left·rightᵀ`."""

    left: Tensor = field(kw_only=True)
    right: Tensor = field(kw_only=True)
    floor: float = field(kw_only=True)

    @property
    def plain(self) -> bool:
        return False

    def sum(self, h: Tensor) -> Tensor:
        return self.left @ (self.right.T @ h)

    def degrees(self, like: Tensor) -> Tensor:
        return super().degrees(like).clamp(min=self.floor - 1)


@dataclass(frozen=True)
class SVD(Purifier):
    rank: Positive | Literal["auto"] = 50  # at most half the number of nodes is used
    cutoff: Share = 0.1
    floor: Annotated[float, Meta(ge=1e-6)] = 1e-4  # under 1 + degree

    name = "svd"

    def candidates(self, dataset: Dataset) -> list[Any]:
        if self.rank != AUTO:
            return [self]
        half = dataset.graph.num_nodes // dataset.graph.num_parts // 2
        ranks = RANKS if half >= RANKS[-1] else sorted({max(1, half * n // 4) for n in (1, 2, 4)})
        return [replace(self, rank=rank) for rank in ranks]

    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        like = x if x.is_floating_point() else x.float()
        values, vectors = (
            torch.as_tensor(part).to(like) for part in self._leading(adjacency, len(like))
        )
        left, right = vectors * values, vectors
        if adjacency.weight is not None and adjacency.weight.requires_grad:
            # The same matrix, with the right derivative: how each vector turns out of their span.
            image = first = adjacency.sum(vectors)
            for turn in range(REFINEMENTS):
                image = adjacency.sum(right) if turn else image
                right = vectors + (image - vectors @ (vectors.T @ image)) / values
            left = right @ (vectors.T @ first)
        if factored:
            return LowRank(adjacency.edge_index[:, :0], left=left, right=right, floor=self.floor)
        return self._listed(left, right)

    def _leading(self, adjacency: EdgeOperator, nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of largest size, which are the singular values, and their vectors."""
        weight = adjacency.weights(torch.empty(0)).detach().cpu().double().numpy()
        matrix = sp.csr_array((weight, tuple(adjacency.edge_index.cpu().numpy())), (nodes, nodes))
        matrix.eliminate_zeros()
        rank = min(int(self.rank), max(1, nodes // 2))
        if nodes <= DENSE_NODES:
            values, vectors = np.linalg.eigh(matrix.toarray())
        elif matrix.nnz:
            start = np.random.default_rng(0).random(nodes)
            with one_blas_thread():
                values, vectors = eigsh(matrix, rank + 1, v0=start, tol=1e-8)
        else:
            values, vectors = np.zeros(1), np.zeros((nodes, 1))
        # Equal sizes are kept or dropped together, or rounding would decide between them.
        sizes = np.append(np.sort(np.abs(values))[::-1], np.zeros(rank + 1))
        kept = np.abs(values) > sizes[rank] + 1e-6
        return values[kept], vectors[:, kept]

    def _listed(self, left: Tensor, right: Tensor) -> EdgeOperator:
        if len(left) > LISTED_NODES:
            raise Mismatch(
                f"this model needs svd's edges listed, which takes N² steps, and the limit is "
                f"{LISTED_NODES:,} nodes; use a built-in gcn or sage, or jaccard"
            )
        blocks = []
        for start in range(0, len(left), 1024):
            large = left[start : start + 1024].detach() @ right.detach().T > self.cutoff
            blocks.append(large.triu(start + 1).nonzero() + large.new_tensor([start, 0], dtype=int))  # type: ignore[arg-type]
        u, v = pairs = torch.cat(blocks).T
        weight = torch.linalg.vecdot(left[u], right[v]).clamp(max=1)
        return EdgeOperator(mirrored(pairs), weight.repeat(2))
