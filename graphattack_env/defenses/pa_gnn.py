"""PA-GNN (Tang et al. 2020): a GAT that has learnt to give hostile edges little attention.

It learns that on clean graphs which Metattack has poisoned, by first-order MAML, and is then tuned
on the real graph. Without `graphs`, parts of the training graph stand in for the clean ones,
with the training labels alone. They may be poisoned already, so expect no more than from a GAT.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GATConv

from graphattack_env.attacks.metattack import Metattack
from graphattack_env.attacks.surrogate import Surrogate
from graphattack_env.core.progress import track
from graphattack_env.core.settings import Amount, Positive
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.load import load_dataset
from graphattack_env.data.tensors import feature_tensor
from graphattack_env.defenses.kinds import AUTO, Design
from graphattack_env.goals.classes import Misclassify
from graphattack_env.tasks.all_nodes import AllNodesTask
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.layers import attend
from graphattack_env.victims.network import Network
from graphattack_env.victims.operators import EdgeOperator, GraphModel, compact
from graphattack_env.victims.training import TrainingSetup, train_on_nodes

PENALTIES = (1.0, 0.0)  # the paper's, and none for data on which that costs accuracy
HEADS, WIDTH = 8, 16
PARTS, PART_NODES, POISON = 4, 600, 0.1
INNER_STEPS, INNER_RATE, META_RATE = 5, 0.01, 0.005


class MetaTask(NamedTuple):
    x: Tensor
    adjacency: EdgeOperator
    hostile: Tensor  # for each entry of the links
    labels: Tensor
    support: Tensor  # the nodes for the inner steps; the others score them


@dataclass(frozen=True)
class PAGNN(Design):
    penalty: Amount | Literal["auto"] = "auto"
    margin: Amount = 200.0
    steps: Positive = 200
    graphs: Any = field(default=(), repr=False)  # with the same features and classes

    name = "pa-gnn"
    replaces = ("gcn", "gat")
    adversarial = True
    revision = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cacheable", not self.graphs)

    def candidates(self, dataset: Dataset) -> list[Any]:
        if self.penalty != AUTO:
            return [self]
        return [replace(self, penalty=penalty) for penalty in PENALTIES]

    def build(self, dataset: Dataset) -> GraphModel:
        first = GATConv(dataset.x.shape[1], WIDTH, HEADS)
        return Network([first, GATConv(HEADS * WIDTH, len(dataset.classes))], dropout=0.5)

    def train(self, model: Network, setup: TrainingSetup) -> None:
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        tasks = [_poisoned(data, setup.x, rng) for data in self._clean(setup.dataset, rng)]
        optimizer, fast = torch.optim.Adam(model.parameters(), META_RATE), copy.deepcopy(model)
        inner = torch.optim.SGD(fast.parameters(), INNER_RATE)
        for step in track(range(self.steps), "Meta-learning"):
            task = tasks[step % len(tasks)]
            fast.load_state_dict(model.state_dict())
            for nodes in [task.support] * INNER_STEPS + [~task.support]:
                inner.zero_grad()
                self.loss(fast, task, nodes).backward()
                torch.nn.utils.clip_grad_norm_(fast.parameters(), 5.0, foreach=True)
                if nodes is task.support:
                    inner.step()
            for shared, adapted in zip(model.parameters(), fast.parameters(), strict=True):
                shared.grad = adapted.grad
            optimizer.step()
        train_on_nodes(model, setup)

    def loss(self, model: Network, task: MetaTask, nodes: Tensor) -> Tensor:
        first, second = model.convs
        h, early = attend(
            first, task.x if model.units is None else _dense(model, task), task.adjacency
        )
        logits, late = attend(second, F.dropout(h.relu(), model.dropout), task.adjacency)
        counted = nodes[task.adjacency.edge_index[1]]
        scores = (early.mean(1) + late.mean(1))[: len(counted)] / 2
        clean, hostile = scores[counted & ~task.hostile], scores[counted & task.hostile]
        gap = (clean.mean() - hostile.mean()).clamp(max=self.margin) if len(hostile) else 0
        labelled = nodes & (task.labels >= 0)
        error = F.cross_entropy(logits[labelled], task.labels[labelled], reduction="sum")
        return error - float(self.penalty) * gap

    def _clean(self, dataset: Dataset, rng: np.random.Generator) -> list[Dataset]:
        if self.graphs:
            given = [load_dataset(graph) for graph in self.graphs]
            if any(
                (d.x.shape[1], d.classes) != (dataset.x.shape[1], dataset.classes) for d in given
            ):
                raise Mismatch("pa-gnn's clean graphs need the data set's features and classes")
            return given
        known = replace(dataset, y=np.full_like(dataset.y, -1))
        known.y[dataset.train] = dataset.y[dataset.train]
        return [known.among(_region(known, rng)) for _ in range(PARTS)]


def _dense(model: Network, task: MetaTask) -> Tensor:
    return model.scaled(task.x.to_dense())


def _region(dataset: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Some nodes of each class, and their surroundings."""
    order = rng.permutation(len(dataset.y))
    nodes = np.concatenate([order[dataset.y[order] == c][:3] for c in np.unique(dataset.y)])
    while len(nodes) < min(PART_NODES, len(order)):
        ring = np.setdiff1d(dataset.graph.rows(nodes)[1], nodes)
        ring = rng.permutation(ring) if len(ring) else order[~np.isin(order, nodes)][:10]
        nodes = np.append(nodes, ring[: PART_NODES - len(nodes)])
    return np.sort(nodes)


def _poisoned(data: Dataset, like: Tensor, rng: np.random.Generator) -> MetaTask:
    graph, labelled = data.graph, np.flatnonzero(data.y >= 0)
    order = rng.permutation(labelled)
    firsts = order[np.unique(data.y[order], return_index=True)[1]]
    support = np.isin(np.arange(len(data.y)), [*firsts, *order[: len(order) // 5]])
    threat, target = Threat(AllNodesTask(graph), POISON, edits="add", hops=None), order[0]
    attack = Metattack(degree_test=False, at_once=max(1, int(threat.budgets[target]) // 10))
    attack.require(threat)
    known = replace(data, y=np.where(support, data.y, -1))
    surrogate = Surrogate(known, rng)
    weights = attack.node_weights(surrogate, torch.tensor(known.y), np.flatnonzero(~support))
    flips = attack.poison(threat, Misclassify(), surrogate, weights, target)
    edges = graph.edited(surrogate.clean.edge_index.numpy(), flips)
    edge_index, hostile, labels, chosen = (
        torch.as_tensor(array, device=like.device)
        for array in (edges, ~graph.has_edges(edges.T), data.y, rng.random(len(data.y)) < 0.5)
    )
    return MetaTask(
        compact(feature_tensor(data.x).to(like)), EdgeOperator(edge_index), hostile, labels, chosen
    )
