"""PA-GNN (Tang et al. 2020): a GAT that has learnt to give hostile edges little attention.

It learns that on clean graphs which Metattack has poisoned, by first-order MAML, and is then tuned
on the real graph. Without `graphs`, parts of the training graph stand in for the clean ones.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GATConv

from graphattack_env.attacks.metattack import Metattack
from graphattack_env.attacks.surrogate import Surrogate, twice
from graphattack_env.core.dataset import Dataset
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.progress import track
from graphattack_env.core.settings import require_counts, require_numbers
from graphattack_env.core.threat import Mismatch, Threat
from graphattack_env.data.load import load_dataset
from graphattack_env.data.tensors import feature_tensor
from graphattack_env.defenses.kinds import Design
from graphattack_env.victims.layers import attend
from graphattack_env.victims.links import GraphModel, Links, compact
from graphattack_env.victims.network import Network
from graphattack_env.victims.training import Lesson, train

HEADS, WIDTH = 8, 16
PARTS, PART_NODES, POISON = 4, 600, 0.1
INNER_STEPS, INNER_RATE, META_RATE = 5, 0.01, 0.005


class Task(NamedTuple):
    x: Tensor
    links: Links
    hostile: Tensor  # for each entry of the links
    labels: Tensor
    support: Tensor  # the nodes for the inner steps; the others score them


@dataclass(frozen=True)
class PAGNN(Design):
    penalty: float = 1.0
    margin: float = 200.0
    steps: int = 200
    graphs: Sequence[Any] = field(default=(), repr=False)  # with the same features and classes

    name = "pa-gnn"
    replaces = ("gcn", "gat")
    adversarial = True

    def __post_init__(self) -> None:
        require_numbers(penalty=self.penalty, margin=self.margin)
        require_counts(steps=self.steps)
        object.__setattr__(self, "cacheable", not self.graphs)

    def build(self, dataset: Dataset) -> GraphModel:
        first = GATConv(dataset.x.shape[1], WIDTH, HEADS)
        return Network([first, GATConv(HEADS * WIDTH, len(dataset.classes))], dropout=0.5)

    def train(self, model: Network, lesson: Lesson) -> None:
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        tasks = [_poisoned(data, lesson.x, rng) for data in self._clean(lesson.dataset, rng)]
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
        train(model, lesson)

    def loss(self, model: Network, task: Task, nodes: Tensor) -> Tensor:
        first, second = model.convs
        h, early = attend(first, task.x if model.units is None else _dense(model, task), task.links)
        logits, late = attend(second, F.dropout(h.relu(), model.dropout), task.links)
        scores, counted = (early.mean(1) + late.mean(1)) / 2, nodes[task.links.edge_index[1]]
        clean, hostile = scores[counted & ~task.hostile], scores[counted & task.hostile]
        gap = (clean.mean() - hostile.mean()).clamp(max=self.margin) if len(hostile) else 0
        labelled = nodes & (task.labels >= 0)
        error = F.cross_entropy(logits[labelled], task.labels[labelled], reduction="sum")
        return error / labelled.sum().clamp(min=1) - self.penalty * gap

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
        surrogate = Surrogate(known, rng)
        guessed = twice(surrogate.clean, surrogate.x @ surrogate.fit(surrogate.inputs)).argmax(1)
        known = replace(known, y=np.where(known.y < 0, guessed.numpy(), known.y))
        return [known.among(_region(known, rng)) for _ in range(PARTS)]


def _dense(model: Network, task: Task) -> Tensor:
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


def _poisoned(data: Dataset, like: Tensor, rng: np.random.Generator) -> Task:
    graph, labelled = data.graph, np.flatnonzero(data.y >= 0)
    order = rng.permutation(labelled)
    firsts = order[np.unique(data.y[order], return_index=True)[1]]
    support = np.isin(np.arange(len(data.y)), [*firsts, *order[: len(order) // 5]])
    threat = Threat(graph, POISON, edits="add", hops=None, whole=True)
    attack = Metattack(degree_test=False, at_once=max(1, int(threat.budgets[GROUP]) // 10))
    attack.require(threat)
    known = replace(data, y=np.where(support, data.y, -1))
    flips = attack.poison(threat, known, Surrogate(known, rng), np.flatnonzero(~support))
    edges = graph.edge_index(GROUP, flips)
    edge_index, hostile, labels, chosen = (
        torch.as_tensor(array, device=like.device)
        for array in (edges, ~graph.has_edges(edges.T), data.y, rng.random(len(data.y)) < 0.5)
    )
    return Task(
        compact(feature_tensor(data.x).to(like)), Links(edge_index), hostile, labels, chosen
    )
