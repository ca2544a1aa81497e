"""Training a GCN by layer-wise importance sampling (FastGCN: Chen, Ma and Xiao 2018).

A step reads a batch of labelled nodes and a bounded sample of nodes for each layer below, so its
cost does not depend on the size of the graph. As in the paper, `Â·X` is computed once, exactly, and
validation and inference use every neighbour.
"""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GCNConv

from graphattack_env.core.graph import Graph
from graphattack_env.data.arrays import as_features
from graphattack_env.data.tensors import feature_tensor
from graphattack_env.victims.network import Network
from graphattack_env.victims.training import Schedule, TrainingSetup, fit_classifier

BATCH_SIZE = 256
SAMPLES = 1024


def normalised_adjacency(graph: Graph) -> sp.csr_array:
    """A GCN's `Â`."""
    indptr, indices = graph.adjacency
    scale = sp.diags_array((graph.degrees + 1.0) ** -0.5, dtype=np.float32)
    links = sp.csr_array((np.ones(len(indices), np.float32), indices, indptr), scale.shape)
    return (scale @ links @ scale + scale @ scale).tocsr()


def train_by_sampling(network: Network, setup: TrainingSetup) -> None:
    dataset, x = setup.dataset, network.scaled(setup.x)
    normalised = normalised_adjacency(dataset.graph)
    smoothed = normalised @ (as_features(x) if x.is_sparse else x.cpu().numpy())
    rng = np.random.default_rng(int(torch.randint(2**31, ())))

    def layer(depth: int, nodes: np.ndarray) -> Tensor:
        conv: GCNConv = network.convs[depth]
        if depth == 0:
            return conv.lin(feature_tensor(smoothed[nodes]).to(x.device)) + conv.bias
        block = normalised[nodes].tocoo()
        below, column = np.unique(block.col, return_inverse=True)
        weight, row = block.data, block.row
        if network.training and len(below) > SAMPLES:
            # Keep a node with a chance that follows its column's squared norm, and reweight it.
            importance = np.bincount(column, weight**2)
            chance = np.minimum(1, SAMPLES * importance / importance.sum())
            kept = rng.random(len(below)) < chance
            entries = kept[column]
            weight, row = (weight / chance[column])[entries], row[entries]
            below, column = below[kept], (np.cumsum(kept) - 1)[column[entries]]
        h = F.dropout(network.act(layer(depth - 1, below)), network.dropout, network.training)
        messages = conv.lin(h)[column] * h.new_tensor(weight).unsqueeze(-1)
        rows = torch.as_tensor(row, device=x.device)
        return conv.bias.expand(len(nodes), -1).index_add(0, rows, messages)

    def predict(cases: np.ndarray) -> Tensor:
        return layer(len(network.convs) - 1, cases)

    def loss(cases: np.ndarray) -> Tensor:
        return F.cross_entropy(predict(cases), torch.as_tensor(dataset.y[cases], device=x.device))

    epochs = setup.epochs or int(np.clip(1_000_000 // len(dataset.train), 5, 200))
    schedule = Schedule(epochs, rate=0.01, weight_decay=5e-4)
    fit_classifier(network, schedule, dataset, BATCH_SIZE, predict, loss)
