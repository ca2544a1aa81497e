"""Learning a matrix without cycles, by an augmented Lagrangian (Zheng et al. 2018)."""

from collections.abc import Callable

import networkx as nx
import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.victims.series.network import descend


def learn_acyclic(
    matrix: nn.Parameter,
    others: list[nn.Parameter],
    loss: Callable[[Tensor], Tensor],
    cyclicity: Callable[[Tensor], Tensor],
    rates: np.ndarray,
    rounds: int,
) -> np.ndarray:
    """`cyclicity` is 0 for a DAG. Its penalty grows tenfold while a round fails to quarter it."""
    off_diagonal = 1 - torch.eye(len(matrix), device=matrix.device)
    penalty, multiplier, before = 1.0, 0.0, np.inf

    def lagrangian() -> Tensor:
        adjacency = matrix * off_diagonal
        cycles = cyclicity(adjacency.double())
        return loss(adjacency) + multiplier * cycles + penalty / 2 * cycles**2

    for _ in range(rounds):
        descend([matrix, *others], lagrangian, rates, "Learning the graph")
        cycles = float(cyclicity((matrix.detach() * off_diagonal).double()))
        if cycles > before / 4:
            penalty *= 10
        else:
            multiplier, before = multiplier + penalty * cycles, cycles
    return (matrix.detach() * off_diagonal).cpu().numpy()


def as_dag(matrix: np.ndarray, least: float) -> np.ndarray:
    """The entries of at least that size, largest first, but for any that would close a cycle."""
    graph, kept = nx.empty_graph(len(matrix), nx.DiGraph), np.zeros_like(matrix)
    arcs = np.argwhere(np.abs(matrix) >= least)
    for u, v in sorted(arcs.tolist(), key=lambda arc: -abs(matrix[tuple(arc)])):
        if not nx.has_path(graph, v, u):
            graph.add_edge(u, v)
            kept[u, v] = matrix[u, v]
    return kept
