"""Training a built-in victim on the labels of the training cases, chosen on validation."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.progress import track
from graphattack_env.victims.batches import graph_batch
from graphattack_env.victims.network import Network

Predict = Callable[[np.ndarray], Tensor]


def fit(
    network: Network,
    dataset: Dataset,
    predict: Predict,
    batch_size: int,
    epochs: int,
    rate: float,
    decay: float,
    anneal: bool = False,
) -> None:
    """Minimise the cross-entropy of `predict(cases)`. Keep the epoch that validates best."""
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs, 0 if anneal else rate)
    val = dataset.val if len(dataset.val) else dataset.train

    def run(cases: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(cases), batch_size):
            some = cases[start : start + batch_size]
            logits = predict(some)
            yield logits, torch.as_tensor(dataset.y[some], device=logits.device)

    best, weights = (-1.0, 0.0), network.state_dict()
    for epoch in track(range(epochs), "Training the victim"):
        network.train()
        for logits, labels in run(dataset.train[torch.randperm(len(dataset.train)).numpy()]):
            optimizer.zero_grad()
            F.cross_entropy(logits, labels).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
        schedule.step()
        if anneal and epoch < epochs // 2:  # a few validation graphs would favour a lucky start
            continue
        network.eval()
        with torch.no_grad():
            logits, labels = map(torch.cat, zip(*run(val), strict=True))
        score = (float((logits.argmax(1) == labels).sum()), -float(F.cross_entropy(logits, labels)))
        if score > best:
            best, weights = score, copy.deepcopy(network.state_dict())
    network.load_state_dict(weights)


def train_on_nodes(network: Network, dataset: Dataset, x: Tensor, epochs: int | None) -> None:
    edge_index = torch.as_tensor(dataset.graph.edge_index(0, as_flips()), device=x.device)
    ones = x.new_ones(edge_index.shape[1])  # the weighted layers project before they aggregate

    def predict(cases: np.ndarray) -> Tensor:
        return network(x, edge_index, edge_weight=ones)[cases]

    fit(network, dataset, predict, len(x), epochs or 200, rate=0.01, decay=5e-4)


def train_on_graphs(network: Network, dataset: Dataset, x: Tensor, epochs: int | None) -> None:
    def predict(cases: np.ndarray) -> Tensor:
        nodes, edge_index, batch = (
            torch.as_tensor(array, device=x.device) for array in graph_batch(dataset.graph, cases)
        )
        return network(x[nodes], edge_index, batch)

    batch_size = 32 if len(dataset.train) < 5000 else 64
    epochs = epochs or int(np.clip(4_000_000 // dataset.graph.num_nodes, 15, 300))
    fit(network, dataset, predict, batch_size, epochs, rate=0.005, decay=0.0, anneal=True)
