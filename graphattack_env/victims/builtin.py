"""Built-in victims: trained on first use, then read from a cache that is keyed by content."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.storage import atomic, cache_folder, content_hash
from graphattack_env.victims.architectures import Architecture
from graphattack_env.victims.fastgcn import train_by_sampling
from graphattack_env.victims.network import Network
from graphattack_env.victims.training import train_on_graphs, train_on_nodes

FORMAT_VERSION = 1  # part of the key: raise it when an architecture or its training changes
FULL_BATCH_EDGES = 2_000_000
LARGE = 100  # features beyond this, such as raw counts, are scaled to at most 1


def feasible(architecture: Architecture, dataset: Dataset) -> Architecture:
    """The architecture as it will be trained on this data, or an error that says why it cannot."""
    graph = dataset.graph
    if len(dataset.classes) < 2 or not len(dataset.train):
        raise ValueError(
            f"a built-in victim needs labelled training cases of two classes or more, and "
            f"{dataset.name} has {len(dataset.classes)}. Name the labels or pass your own model"
        )
    if graph.task == "graph" and architecture.name == "fastgcn":
        raise ValueError("fastgcn samples the nodes of one large graph; for graph labels use gcn")
    if graph.task == "graph" or graph.num_edges <= FULL_BATCH_EDGES:
        return architecture
    if architecture.name not in ("gcn", "fastgcn"):
        raise ValueError(
            f"{architecture.name} trains on the whole graph at once, up to {FULL_BATCH_EDGES:,} "
            f"edges, and this one has {graph.num_edges:,}. Use fastgcn or your own model"
        )
    return replace(architecture, name="fastgcn")


def trained(
    architecture: Architecture, dataset: Dataset, seed: int, device: torch.device
) -> Network:
    key = content_hash(FORMAT_VERSION, architecture, dataset.digest, seed, device.type)
    path = cache_folder("victims") / f"{architecture.name}-{key}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    task, classes = dataset.graph.task, len(dataset.classes)
    with (
        FileLock(f"{path}.lock"),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.enable_grad(),
    ):
        torch.manual_seed(seed)
        network = architecture.network(task, dataset.x.shape[1], classes)
        if (
            largest := np.maximum(dataset.x.max(axis=0), -1.0 * dataset.x.min(axis=0))
        ).max() > LARGE:
            network.units = torch.tensor(np.maximum(largest, 1), dtype=torch.float32)
        network.to(device)
        with suppress(FileNotFoundError, SafetensorError):  # a damaged copy is trained again
            network.load_state_dict(load_file(path))
            return network.eval().requires_grad_(False)
        train = train_on_graphs if task == "graph" else train_on_nodes
        if architecture.name == "fastgcn":
            train = train_by_sampling
        x = torch.as_tensor(dataset.x, dtype=torch.float32, device=device)
        train(network, dataset, x, architecture.epochs)
        weights = {name: value.cpu().clone() for name, value in network.state_dict().items()}
        with atomic(path) as draft:
            save_file(weights, draft, {"format_version": str(FORMAT_VERSION)})
    return network.eval().requires_grad_(False)
