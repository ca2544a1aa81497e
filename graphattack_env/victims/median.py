"""The weighted median of the messages at each node."""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from graphattack_env.core.jit import helper, kernel

HALF = 0.5 - 1e-6  # so that rounding cannot decide between two middle values


@wrap_torch_function(lambda z, edges, weight, nodes: (z, edges, weight))  # so it is traced as one
def weighted_median(z: Tensor, edges: Tensor, weight: Tensor, nodes: int) -> Tensor:
    """For each node and column, the lower median of the rows of `z` that its edges bring it."""
    values, weights = (tensor.detach().cpu().double().numpy() for tensor in (z, weight))
    (sources, sinks), weights = edges.cpu().numpy()[:, weights > 0], weights[weights > 0]
    order = np.argsort(sinks, kind="stable")
    offsets = np.searchsorted(sinks[order], np.arange(nodes + 1))
    chosen, scratch = np.zeros((nodes, z.shape[1]), np.int64), np.empty(len(order), np.int64)
    columns = np.ascontiguousarray(values.T)
    _find_medians(columns, sources[order], weights[order], offsets, scratch, chosen)
    return z.gather(0, torch.from_numpy(chosen).to(z.device))


@kernel
def _find_medians(
    columns: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for node in range(len(chosen)):
        start, stop = offsets[node], offsets[node + 1]
        half = HALF * weights[start:stop].sum()
        for column in range(len(columns) if stop > start else 0):
            for arc in range(start, stop):
                scratch[arc] = arc
            chosen[node, column] = _select(
                columns[column], sources, weights, scratch[start:stop], half
            )


@helper
def _select(
    values: np.ndarray, sources: np.ndarray, weights: np.ndarray, arcs: np.ndarray, wanted: float
) -> int:
    """The source of the least value up to which the arcs weigh as much as is wanted."""
    count = len(arcs)
    while True:
        pivot = sources[arcs[count // 2]]
        below = equal = 0.0
        for arc in arcs[:count]:
            below += weights[arc] * (values[sources[arc]] < values[pivot])
            equal += weights[arc] * (values[sources[arc]] == values[pivot])
        side = -1.0 if below >= wanted else 1.0
        if side > 0:
            wanted -= below + equal
        kept = 0
        for arc in arcs[:count]:
            arcs[kept] = arc
            kept += side * values[sources[arc]] > side * values[pivot]
        if wanted <= 0 or not kept:
            return pivot
        count = kept
