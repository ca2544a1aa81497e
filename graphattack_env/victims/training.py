"""The loop that trains every victim, and its setting for labels on nodes or graphs."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.graph import Graph
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.progress import track
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.operators import EdgeOperator, GraphModel, compact
from graphattack_env.victims.subgraphs import clean_batch


class Step(NamedTuple):
    """One forward pass, and the labels of those rows of its output that are learnt from."""

    x: Tensor
    adjacency: EdgeOperator
    batch: Tensor | None
    rows: Tensor
    labels: Tensor

    def logits(self, model: GraphModel) -> Tensor:
        return model.propagate(self.x, self.adjacency, self.batch)


Loss = Callable[[GraphModel, Step], Tensor]
Steps = Callable[[np.ndarray], Step]
"""From some cases to the step that scores them."""


def cross_entropy(model: GraphModel, step: Step) -> Tensor:
    return F.cross_entropy(step.logits(model)[step.rows], step.labels)


def _column_by_column(loss: Callable[..., Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    def on_known_labels(outputs: Tensor, labels: Tensor) -> Tensor:
        known = ~labels.isnan()
        return loss(outputs[:, -labels.shape[1] :][known], labels[known].to(outputs.dtype))

    return on_known_labels


LOSSES: dict[LabelKind, Callable[[Tensor, Tensor], Tensor]] = {
    LabelKind.CLASSES: F.cross_entropy,
    LabelKind.MULTI_LABEL: _column_by_column(F.binary_cross_entropy_with_logits),
    LabelKind.VALUES: _column_by_column(F.mse_loss),
}


def plain_loss(kind: LabelKind) -> Loss:
    return lambda model, step: LOSSES[kind](step.logits(model)[step.rows], step.labels)


def unpurified(x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> EdgeOperator:
    return adjacency


@dataclass(frozen=True)
class TrainingSetup:
    """What a model is trained on, and how. Training takes edges in the graph's own order."""

    dataset: Dataset
    x: Tensor
    epochs: int | None = None
    loss: Loss = cross_entropy
    purify: Callable[[Tensor, EdgeOperator, Tensor | None], EdgeOperator] = unpurified

    @property
    def graph(self) -> Graph:
        graph = self.dataset.graph
        return replace(graph, listed=None) if graph.is_simple else graph

    def all_edges(self) -> EdgeOperator:
        """Of one graph."""
        return self._operator(clean_batch(self.graph, np.zeros(1, np.int64)))

    def _operator(self, subgraph: Subgraph) -> EdgeOperator:
        x, given = self.x, subgraph.values or {}
        values = {key: torch.as_tensor(rows).to(x.device, x.dtype) for key, rows in given.items()}
        return EdgeOperator(torch.as_tensor(subgraph.edge_index, device=x.device), values=values)

    def node_steps(self, model: GraphModel) -> Steps:
        x, y = self.x, torch.as_tensor(self.dataset.truth, device=self.x.device)
        edges = self.purify(x, self.all_edges(), None)
        if model.sparse_input and edges.plain:  # weighted layers project before they aggregate
            edges = replace(edges, weight=edges.weights(x))
        if model.sparse_input and model.units is None:
            x = compact(x)
        return lambda cases: Step(x, edges, None, torch.as_tensor(cases), y[cases])

    def graph_steps(self) -> Steps:
        graph, device = self.graph, self.x.device
        y = torch.as_tensor(self.dataset.truth, device=device)

        def step(cases: np.ndarray) -> Step:
            subgraph = clean_batch(graph, cases)
            x, batch = rows_of(self.x, subgraph.nodes), torch.as_tensor(subgraph.batch).to(device)
            edges = self.purify(x, self._operator(subgraph), batch)
            return Step(x, edges, batch, torch.arange(len(cases)), y[cases])

        return step


@dataclass(frozen=True)
class Schedule:
    epochs: int
    rate: float
    weight_decay: float = 0.0
    anneal: bool = False  # the rate falls to 0, and only the second half of the epochs can be best
    clip: float = 5.0  # the norm of the gradients


def fit(
    model: nn.Module,
    schedule: Schedule,
    batches: Callable[[], Iterable[Any]],
    loss: Callable[[Any], Tensor],
    score: Callable[[], tuple[float, ...]],
) -> None:
    """Minimise `loss` on each of an epoch's `batches`, and keep the epoch with the best `score`."""
    optimizer = torch.optim.Adam(
        model.parameters(), schedule.rate, weight_decay=schedule.weight_decay, fused=True
    )
    last_rate = 0 if schedule.anneal else schedule.rate
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, schedule.epochs, last_rate)
    best: tuple[float, ...] = (-np.inf,)
    weights = model.state_dict()
    for epoch in track(range(schedule.epochs), "Training the victim"):
        model.train()
        for batch in batches():
            optimizer.zero_grad()
            loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), schedule.clip, foreach=True)
            optimizer.step()
        rates.step()
        if schedule.anneal and epoch < schedule.epochs // 2:  # a lucky start is no merit
            continue
        model.eval()
        with torch.no_grad():
            if (now := score()) > best:
                best, weights = now, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)


def fit_classifier(
    model: nn.Module,
    schedule: Schedule,
    dataset: Dataset,
    batch_size: int,
    predict: Callable[[np.ndarray], Tensor],
    loss: Callable[[np.ndarray], Tensor],
) -> None:
    """Learn from shuffled batches of the training cases. Validation picks the epoch."""
    val = dataset.val if len(dataset.val) else dataset.train

    def in_batches(cases: np.ndarray) -> list[np.ndarray]:
        return [cases[start : start + batch_size] for start in range(0, len(cases), batch_size)]

    def shuffled() -> list[np.ndarray]:
        return in_batches(dataset.train[torch.randperm(len(dataset.train)).numpy()])

    def score() -> tuple[float, float]:
        logits = torch.cat([predict(cases) for cases in in_batches(val)])
        labels = torch.as_tensor(dataset.truth[val], device=logits.device)
        right = float((logits.argmax(1) == labels).sum()) if dataset.values is None else 0.0
        return right, -float(LOSSES[dataset.kind](logits, labels))

    fit(model, schedule, shuffled, loss, score)


def train_on_nodes(model: GraphModel, setup: TrainingSetup) -> None:
    schedule = Schedule(setup.epochs or 200, rate=0.01, weight_decay=5e-4)
    _train(model, setup, setup.node_steps(model), schedule, batch_size=len(setup.x))


def train_on_graphs(model: GraphModel, setup: TrainingSetup) -> None:
    dataset = setup.dataset
    epochs = setup.epochs or int(np.clip(4_000_000 // dataset.graph.num_nodes, 15, 300))
    batch_size = 32 if len(dataset.train) < 5000 else 64
    _train(model, setup, setup.graph_steps(), Schedule(epochs, 0.005, anneal=True), batch_size)


def _train(
    model: GraphModel, setup: TrainingSetup, steps: Steps, schedule: Schedule, batch_size: int
) -> None:
    def predict(cases: np.ndarray) -> Tensor:
        step = steps(cases)
        return step.logits(model)[step.rows]

    def loss(cases: np.ndarray) -> Tensor:
        return setup.loss(model, steps(cases))

    fit_classifier(model, schedule, setup.dataset, batch_size, predict, loss)
