"""EvolveGCN (Pareja et al. 2020): a GCN whose weights a recurrent cell carries from step to step.

Version H is a GRU over the weights, fed a summary of the layer's input. Version O is an LSTM over
the weights alone, so only its last snapshot counts. The static GCN keeps its weights. A node's
input is its features and its one-hot degree, which follows the edits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel

WIDTH = 16  # of both layers
DEGREES, DECODER = 16, 32
GATES = {"static": 0, "gru": 3, "lstm": 4}


class Snapshot(NamedTuple):
    x: Tensor
    adjacency: EdgeOperator


class Layer(nn.Module):
    def __init__(self, inputs: int, cell: str) -> None:
        super().__init__()
        self.cell, gates, scale = cell, GATES[cell], inputs**-0.5
        self.start = nn.Parameter(scale * torch.randn(inputs, WIDTH))
        self.on_input = nn.Parameter(scale * torch.randn(gates, inputs, inputs))
        self.on_state = nn.Parameter(scale * torch.randn(gates, inputs, inputs))
        self.bias = nn.Parameter(0.5 * torch.randn(gates, inputs, WIDTH))
        self.scorer = nn.Parameter(torch.randn(inputs))

    def summary(self, h: Tensor, active: Tensor) -> Tensor:
        """The rows of the active nodes with the highest scores, as columns."""
        h = h[active]
        scores, best = (h @ F.normalize(self.scorer, dim=0)).topk(min(WIDTH, len(h)))
        return F.pad((h[best] * scores.tanh()[:, None]).T, (0, WIDTH - len(best)))

    def gru(self, weight: Tensor, summary: Tensor) -> Tensor:
        given = self.on_input @ summary + self.bias
        update, reset = (given[:2] + self.on_state[:2] @ weight).sigmoid()
        return weight.lerp((given[2] + self.on_state[2] @ (reset * weight)).tanh(), update)

    def evolve(self, weight: Tensor, h: Tensor, active: Tensor) -> list[Tensor]:
        """The summary and the new weights, for the cell that looks at the graph."""
        if self.cell != "gru":
            return []
        return [summary := self.summary(h, active), self.gru(weight, summary)]

    def unfed(self, steps: int) -> Tensor:
        """The weights after some steps, for a cell that takes no summary."""
        weight, memory = self.start, torch.zeros_like(self.start)
        for _ in range(steps if self.cell == "lstm" else 0):
            forget, admit, show, new = (self.on_input + self.on_state) @ weight + self.bias
            memory = forget.sigmoid() * memory + admit.sigmoid() * new.tanh()
            weight = show.sigmoid() * memory.tanh()
        return weight


class EvolveGCN(GraphModel):
    takes_history = True
    taped = False

    def __init__(self, features: int, cell: str) -> None:
        super().__init__()
        self.evolves = cell == "gru"  # whether the weights depend on the graph
        self.first, self.second = Layer(features + DEGREES, cell), Layer(WIDTH, cell)
        self.decoder = nn.Sequential(
            nn.Linear(2 * WIDTH, DECODER), nn.ReLU(), nn.Linear(DECODER, 1)
        )

    def run(self, history: Sequence[Snapshot]) -> tuple[Tensor, list[list[Tensor]]]:
        """The last snapshot's embeddings, and each layer's trail: weights, summary, weights, ..."""
        first, second = [self.first.unfed(len(history))], [self.second.unfed(len(history))]
        for x, adjacency in history if self.evolves else history[-1:]:
            degrees = adjacency.degrees(x)
            scale, active = (degrees + 1).rsqrt(), degrees[:, 0] > 0.5
            h = torch.cat([self.scaled(x), _one_hot(degrees)], dim=1)
            first += self.first.evolve(first[-1], h, active)
            h = adjacency.smooth(h @ first[-1], scale).relu()
            second += self.second.evolve(second[-1], h, active)
        return adjacency.smooth(h @ second[-1], scale), [first, second]

    def decode(self, a: Tensor, b: Tensor) -> Tensor:
        """The logits of "no link" and "link" for the embeddings of some pairs."""
        return F.pad(self.decoder(torch.cat([a * b, a + b], dim=-1)), (1, 0))

    def forward(  # type: ignore[override]
        self, xs: Sequence[Tensor], edge_indices: Sequence[Tensor], pairs: Tensor
    ) -> Tensor:
        history = [
            Snapshot(x, EdgeOperator(edges)) for x, edges in zip(xs, edge_indices, strict=True)
        ]
        return self.decode(*self.run(history)[0][pairs])

    def for_case(self, case: CaseView) -> GraphModel:
        task, target = case.task, case.target
        nodes, graph = task.nodes_of(target), task.graph
        cuts = graph.parts[graph.part_of(nodes.start) : graph.part_of(nodes.stop) + 1]
        pair = task.cases.protected[target, 0] - cuts[-2]
        return _OneLink(self, (cuts - nodes.start).tolist(), pair.tolist())


class _OneLink(GraphModel):
    """The model on a history that is laid out as one graph."""

    taped = False

    def __init__(self, model: EvolveGCN, cuts: list[int], pair: list[int]) -> None:
        super().__init__()
        self.model, self.cuts, self.pair = model, cuts, pair

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        history, edges = [], adjacency.edge_index
        for start, stop in zip(self.cuts, self.cuts[1:], strict=False):
            own = (start <= edges[0]) & (edges[0] < stop)
            history.append(
                Snapshot(
                    x[start:stop], EdgeOperator(edges[:, own] - start, adjacency.weights(x)[own])
                )
            )
        return self.model.decode(*self.model.run(history)[0][self.pair])[None]


def _one_hot(degrees: Tensor) -> Tensor:
    """Exact at whole numbers. Its slope there is the mean of those on either side."""
    degrees, steps = degrees.clamp(max=DEGREES - 1), torch.arange(DEGREES).to(degrees)
    gaps = (degrees - steps).abs()
    return torch.maximum(1 - gaps, torch.zeros_like(gaps))
