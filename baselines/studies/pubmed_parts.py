"""Five parts of PubMed that share no node: one to attack, and four clean ones for PA-GNN."""

import functools
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.defenses.pa_gnn import PAGNN

PARTS, NODES = 5, 1500


@functools.cache
def parts() -> list[Data]:
    """Each is the surroundings of a random node, among the nodes that are left."""
    whole = ga.to_pyg(ga.load_dataset("pubmed"))
    whole = Data(x=whole.x, edge_index=whole.edge_index, y=whole.y)
    left, rng = nx.Graph(whole.edge_index.T.tolist()), np.random.default_rng(0)
    found = []
    for _ in range(PARTS):
        start = rng.choice(sorted(max(nx.connected_components(left), key=len)))
        nodes = list(nx.bfs_tree(left, int(start)))[:NODES]
        left.remove_nodes_from(nodes)
        found.append(whole.subgraph(torch.tensor(sorted(nodes))))
    return found


def target() -> Data:
    """With the paper's split: 10% for training, 20% for validation, and 70% for the test."""
    data = parts()[0].clone()
    tenth = torch.tensor(np.random.default_rng(0).permutation(NODES) % 10)
    data.train_mask, data.test_mask = tenth == 0, tenth >= 3
    data.val_mask = ~data.train_mask & ~data.test_mask
    return data


@dataclass(frozen=True)
class WithCleanGraphs(PAGNN):
    graphs: Any = field(default_factory=lambda: parts()[1:], repr=False)
    penalty: float = 1.0


@dataclass(frozen=True)
class WithoutPenalty(WithCleanGraphs):
    penalty: float = 0.0
