"""A small network that imitates a victim of graph labels, so that a planner can try moves on it.

It aggregates and pools in several ways at once, since the victim's are unknown.
"""

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.agents.edited_graphs import EditedGraphs
from graphattack_env.agents.encoder import NeighbourSum, WindowSum
from graphattack_env.agents.states import Batch
from graphattack_env.core.traits import Trait
from graphattack_env.envs.game import Game
from graphattack_env.observations.observer import tamed
from graphattack_env.threats.threat import Threat

WIDTH, LAYERS = 32, 3
USUAL_DEGREE, USUAL_SIZE = 4, 40  # sums of about that many terms stay near 1
NODES_AT_ONCE = 8000


def has_graph_classes(threat: Threat) -> bool:
    return threat.task.labels == "graph" and Trait.CLASSES in threat.traits


class GraphImitation(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        inputs = [features + 1] + [WIDTH] * (LAYERS - 1)
        self.layers = nn.ModuleList(nn.Linear(3 * size, WIDTH) for size in inputs)
        self.head = nn.Sequential(nn.Linear(3 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, classes))

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "GraphImitation":
        features = tensors["layers.0.weight"].shape[1] // 3 - 1
        with torch.device("meta"):
            imitation = cls(features, classes=len(tensors["head.2.bias"]))
        imitation.load_state_dict(tensors, assign=True)
        return imitation

    def forward(self, batch: Batch) -> Tensor:
        """The logits of each graph."""
        degrees = batch.rows.diff().unsqueeze(1).float()
        scale = (degrees + 1).rsqrt()
        h = torch.cat([batch.nodes, (degrees / USUAL_DEGREE + 0.25).log()], dim=1)
        for layer in self.layers:
            scaled = scale * h
            normalised = scale * (NeighbourSum.apply(scaled, batch) + scaled)
            summed = _softened(NeighbourSum.apply(h, batch) / USUAL_DEGREE)
            h = layer(torch.cat([h, normalised, summed], dim=1)).relu_()

        sizes, total = batch.starts.diff(), WindowSum.apply(h, batch)
        members = torch.arange(len(h))
        peak = nn.functional.embedding_bag(members, h, batch.starts[:-1], mode="max")
        pooled = [peak, total / sizes.clamp(min=1).unsqueeze(1), _softened(total / USUAL_SIZE)]
        return self.head(torch.cat(pooled, dim=1))


def _softened(sums: Tensor) -> Tensor:
    """Nearly the same for small sums, and bounded for those of hubs."""
    return 8 * nn.functional.softsign(sums / 8)


class ImitatedVictim:
    """An imitation on the graphs of one game."""

    def __init__(self, game: Game, imitation: GraphImitation | None = None) -> None:
        x, oracle = tamed(game.observer.dense_features()), game.oracle("train")
        self.graphs = EditedGraphs(game.threat.graph, x)
        labels, winning = oracle.goal.as_classes(oracle.clean_labels, oracle.num_classes)
        self.clean_labels, self.winning = torch.tensor(labels), torch.tensor(winning)
        self.imitation = imitation or GraphImitation(x.shape[1], winning.shape[1])

    def logits(self, cases: np.ndarray, flips: np.ndarray) -> Tensor:
        return self.imitation(self.graphs.batch(cases, flips))

    def margins_of(self, logits: Tensor, cases: np.ndarray) -> Tensor:
        """How far the classes that the attacker wants are behind the others."""
        winning = self.winning[cases]
        wanted, others = logits.masked_fill(~winning, -1e9), logits.masked_fill(winning, -1e9)
        return others.amax(1) - wanted.amax(1)

    @torch.inference_mode()
    def margins(self, cases: np.ndarray, flips: np.ndarray) -> np.ndarray:
        """For any number of cases, each under its row of flips."""
        chunks = self.graphs.sizes[cases].cumsum() // NODES_AT_ONCE
        parts = np.split(np.arange(len(cases)), np.flatnonzero(np.diff(chunks)) + 1)
        logits = torch.cat([self.logits(cases[part], flips[part]) for part in parts])
        return self.margins_of(logits, cases).numpy()
