"""Training a victim on the labels of the training cases, chosen on validation."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.order import EdgeOrder
from graphattack_env.core.progress import track
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.batches import graph_batch
from graphattack_env.victims.links import GraphModel, Links, compact


class Step(NamedTuple):
    """One forward pass, and the labels of those rows of its output that are learnt from."""

    x: Tensor
    links: Links
    batch: Tensor | None
    rows: Tensor
    labels: Tensor

    def logits(self, model: GraphModel) -> Tensor:
        return model.propagate(self.x, self.links, self.batch)


Loss = Callable[[GraphModel, Step], Tensor]


def cross_entropy(model: GraphModel, step: Step) -> Tensor:
    return F.cross_entropy(step.logits(model)[step.rows], step.labels)


@dataclass(frozen=True)
class Lesson:
    """What a model is trained on, and how."""

    dataset: Dataset
    x: Tensor
    epochs: int | None = None
    loss: Loss = cross_entropy
    purify: Callable[[Tensor, Links, Tensor | None], Links] = lambda x, links, batch: links

    def steps(self, model: GraphModel) -> Callable[[np.ndarray], Step]:
        """The function from some cases to the step that scores them."""
        graph, x = self.dataset.graph, self.x
        y = torch.as_tensor(self.dataset.y, device=x.device)

        def of_graphs(cases: np.ndarray) -> Step:
            piece = graph_batch(graph, EdgeOrder(), cases)
            edges = torch.as_tensor(piece.edge_index, device=x.device)
            batch, features = torch.as_tensor(piece.batch, device=x.device), rows_of(x, piece.nodes)
            links = self.purify(features, Links(edges), batch)
            return Step(features, links, batch, torch.arange(len(cases)), y[cases])

        if graph.task == "graph":
            return of_graphs
        edges = torch.as_tensor(graph.edge_index(0, as_flips()), device=x.device)
        links = self.purify(x, Links(edges), None)
        if model.sparse_input and links.plain:  # weighted layers project before they aggregate
            links = replace(links, weight=links.weights(x))
        if model.sparse_input and model.units is None:
            x = compact(x)
        return lambda cases: Step(x, links, None, torch.as_tensor(cases), y[cases])


def fit(
    model: nn.Module,
    dataset: Dataset,
    predict: Callable[[np.ndarray], Tensor],
    batch_size: int,
    epochs: int,
    rate: float,
    decay: float,
    anneal: bool = False,
    loss: Callable[[np.ndarray], Tensor] | None = None,
) -> None:
    """Minimise `loss(cases)`, or the cross-entropy of `predict(cases)`. Keep the best epoch."""
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs, 0 if anneal else rate)
    val = dataset.val if len(dataset.val) else dataset.train

    def batches(cases: np.ndarray) -> list[np.ndarray]:
        return [cases[start : start + batch_size] for start in range(0, len(cases), batch_size)]

    def error(logits: Tensor, cases: np.ndarray) -> Tensor:
        return F.cross_entropy(logits, torch.as_tensor(dataset.y[cases], device=logits.device))

    best, weights = (-1.0, 0.0), model.state_dict()
    for epoch in track(range(epochs), "Training the victim"):
        model.train()
        for cases in batches(dataset.train[torch.randperm(len(dataset.train)).numpy()]):
            optimizer.zero_grad()
            (loss(cases) if loss else error(predict(cases), cases)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
            optimizer.step()
        schedule.step()
        if anneal and epoch < epochs // 2:  # a few validation graphs would favour a lucky start
            continue
        model.eval()
        with torch.no_grad():
            logits = torch.cat([predict(cases) for cases in batches(val)])
        right = np.count_nonzero(logits.argmax(1).cpu().numpy() == dataset.y[val])
        if (score := (float(right), -float(error(logits, val)))) > best:
            best, weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)


def train(model: GraphModel, lesson: Lesson) -> None:
    dataset, step = lesson.dataset, lesson.steps(model)

    def predict(cases: np.ndarray) -> Tensor:
        inputs = step(cases)
        return inputs.logits(model)[inputs.rows]

    def loss(cases: np.ndarray) -> Tensor:
        return lesson.loss(model, step(cases))

    if dataset.graph.task == "node":
        fit(model, dataset, predict, len(lesson.x), lesson.epochs or 200, 0.01, 5e-4, loss=loss)
        return
    batch_size = 32 if len(dataset.train) < 5000 else 64
    epochs = lesson.epochs or int(np.clip(4_000_000 // dataset.graph.num_nodes, 15, 300))
    fit(model, dataset, predict, batch_size, epochs, 0.005, 0.0, anneal=True, loss=loss)
