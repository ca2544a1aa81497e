"""The built-in victims for future links. They train on the early snapshots."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.naming import build
from graphattack_env.core.settings import Checked, Positive
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.builtin.built_in import BuiltIn
from graphattack_env.victims.calling import as_snapshots
from graphattack_env.victims.evolvegcn import EvolveGCN
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import Schedule, TrainingSetup, fit

CELLS = {"evolvegcn-h": "gru", "evolvegcn-o": "lstm", "gcn": "static"}
NEGATIVES = 100  # for each link, which weigh as much together as it does
MOST_NEGATIVES = 5000  # for a snapshot
STEPS = 1000


@dataclass(frozen=True)
class LinkFamily(Checked):
    cell: str
    epochs: Positive | None = None


class _Snapshot(NamedTuple):
    """One to predict in training."""

    xs: list[Tensor]  # of its history
    edge_indices: list[Tensor]
    known: int  # how many of its nodes the history has
    links: Tensor  # (2, links) among those


def _train(network: Any, setup: TrainingSetup) -> None:
    dataset, graph = setup.dataset, setup.dataset.graph
    model, device, snapshots = Model.of_ours(network, dataset), setup.x.device, []
    for cases in dataset.task.passes(dataset.train):
        time = graph.part_of(dataset.task.cases.stop[cases[0]])
        known = int(np.diff(graph.parts[time - 1 : time + 2]).min())
        ends = graph.rows(np.array(graph.nodes_in(time))) - graph.parts[time]
        links = torch.as_tensor(ends[:, (ends[0] < ends[1]) & (ends[1] < known)], device=device)
        xs, edge_indices = as_snapshots(model.inputs(dataset.subgraph(cases)))
        snapshots.append(_Snapshot(xs, edge_indices, known, links))

    def shuffled() -> list[_Snapshot]:
        return [snapshots[i] for i in torch.randperm(len(snapshots)).tolist()]

    def loss(snapshot: _Snapshot) -> Tensor:
        links = snapshot.links.shape[1]
        drawn = min(NEGATIVES * links, MOST_NEGATIVES)
        others = torch.randint(snapshot.known, (2, drawn), device=device)
        logits = network(snapshot.xs, snapshot.edge_indices, torch.cat([snapshot.links, others], 1))
        present, absent = logits[:, 1].split([links, drawn])
        return F.softplus(-present).mean() + F.softplus(absent).mean()

    def score() -> tuple[float]:
        logits = torch.as_tensor(model.clean_answers(dataset, dataset.val))
        return (-float(F.cross_entropy(logits, torch.as_tensor(dataset.y[dataset.val]))),)

    epochs = setup.epochs or -(-STEPS // len(snapshots))
    fit(network, Schedule(epochs, rate=0.01, clip=1.0), shuffled, loss, score)


class LinkPredictor(BuiltIn):
    def __init__(self, text: str, dataset: Dataset) -> None:
        self.name, self.family, self.dataset = text, self.parse(text), dataset
        self.epochs = self.family.epochs

    @staticmethod
    def parse(text: str) -> LinkFamily:
        makers = {name: functools.partial(LinkFamily, cell) for name, cell in CELLS.items()}
        return build("link victim", text, makers)

    @staticmethod
    def train_any(model: GraphModel, setup: TrainingSetup) -> None:
        _train(model, setup)

    def cache_key(self, defense: str, hides_test_nodes: bool) -> tuple[object, ...]:
        return (self.family,)

    def build(self, device: torch.device) -> GraphModel:
        dataset = self.dataset
        network = EvolveGCN(dataset.x.shape[1], self.family.cell).double()
        past = dataset.x[: dataset.task.cases.stop[dataset.train[-1]]]
        network.units = torch.tensor(np.maximum(np.abs(past).max(axis=0) / 10, 1)).double()
        return network.to(device)
