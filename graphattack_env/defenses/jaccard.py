"""Drop the edges whose ends have dissimilar features (Wu et al. 2019).

Binary features are compared by their Jaccard index, and others by their cosine. Two rows of zeros
count as alike. The rule does not look at the edges, so its relaxation is exact.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.features import Features, is_sparse, stored_values
from graphattack_env.core.settings import Share
from graphattack_env.core.traits import Mismatch, Needs
from graphattack_env.data.arrays import as_features
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import AUTO, Purifier
from graphattack_env.victims.backends.backend import EdgeFilter
from graphattack_env.victims.operators import EdgeOperator

THRESHOLDS = {"jaccard": (0.01, 0.03, 0.05, 0.1), "cosine": (0.01, 0.1, 0.2, 0.4)}
CELLS_A_PASS = 2**19


@dataclass(frozen=True)
class Jaccard(Purifier):
    threshold: Share | Literal["auto"] = 0.01  # less similar ends lose their edge
    measure: Literal["jaccard", "cosine", "auto"] = "auto"

    name = "jaccard"
    local = True
    needs_of_graph: ClassVar[Needs] = {}

    def candidates(self, dataset: Dataset) -> list[Any]:
        if self.measure == "jaccard" and not dataset.binary:
            raise Mismatch("the Jaccard index needs binary features; use jaccard:measure=cosine")
        fitting = "jaccard" if dataset.binary else "cosine"
        measure: Any = fitting if self.measure == AUTO else self.measure
        thresholds: Any = THRESHOLDS[measure] if self.threshold == AUTO else [self.threshold]
        return [replace(self, threshold=threshold, measure=measure) for threshold in thresholds]

    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        kept = self.edge_filter(as_features(x))(adjacency.edge_index.T.cpu().numpy())
        return adjacency.keeping(torch.as_tensor(kept, device=x.device))

    def edge_filter(self, x: Features) -> EdgeFilter:
        if is_sparse(x) or self.measure == "cosine":
            return _Similar(x.astype(np.float32, copy=False), self.threshold, self.measure)
        bits = np.packbits(x > 0.5, axis=1)
        words = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
        return _Similar(np.ascontiguousarray(words).view(np.uint64), self.threshold, self.measure)


class _Similar:
    def __init__(self, rows: Features, threshold: Any, measure: str) -> None:
        self.rows, self.threshold, self.measure = rows, threshold, measure
        self.sizes = self._common(rows, rows)

    def _common(self, a: Features, b: Features) -> np.ndarray:
        if is_sparse(a):
            return a.multiply(b).sum(axis=1, dtype=float)
        if a.dtype == np.uint64:  # packed bits
            return np.bitwise_count(a & b).sum(axis=1, dtype=np.int32)
        return np.einsum("ij,ij->i", a, b, dtype=float)

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        row_size = stored_values(self.rows).size // self.rows.shape[0] + 1
        kept, step = np.empty(len(pairs), bool), max(1, CELLS_A_PASS // row_size)
        for start in range(0, len(pairs), step):
            u, v = pairs[start : start + step].T
            common, a, b = self._common(self.rows[u], self.rows[v]), self.sizes[u], self.sizes[v]
            whole = a + b - common if self.measure == "jaccard" else np.sqrt(a * b)
            similarity = np.divide(common, whole, out=1.0 * (a == b), where=whole > 0)
            kept[start : start + step] = similarity >= self.threshold
        return kept
