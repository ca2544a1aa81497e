"""DeepRobust's RL-S2V environment on the same graph, where DeepRobust is installed."""

import sys
from typing import Any
from unittest.mock import MagicMock

import networkx as nx
import numpy as np
import torch
from plain import Work

import graphattack_env as ga
from graphattack_env.envs.single import problem_of

BATCH = 10  # what its RL-S2V plays at once


def stub_unused_imports() -> None:
    for unused in ("torch_scatter", "torch_sparse"):  # it imports them, but this code calls neither
        sys.modules.setdefault(unused, MagicMock())


def deeprobust_episodes(env: Any) -> Work:
    stub_unused_imports()
    from deeprobust.graph.defense import GCN
    from deeprobust.graph.rl.env import GraphNormTool, NodeAttackEnv, StaticGraph

    dataset = problem_of(env).dataset
    data = ga.to_pyg(dataset)
    graph = StaticGraph.graph = nx.empty_graph(data.num_nodes)
    graph.add_edges_from(data.edge_index.T.tolist())
    victim = GCN(data.num_features, 16, len(dataset.classes), device="cpu").eval()
    victim.norm_tool = GraphNormTool(normalize=True, gm="gcn", device="cpu")
    targets, rng = dataset.test.tolist(), np.random.default_rng(0)
    rival = NodeAttackEnv(data.x, data.y, targets, nx.to_dict_of_lists(graph), victim)

    @torch.no_grad()
    def episodes() -> int:
        rival.setup(rng.choice(targets, BATCH).tolist())
        while not rival.isTerminal():
            rival.step(rival.uniformRandActions())
        return BATCH

    return episodes
