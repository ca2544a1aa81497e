"""Small graphs, models and environments that the tests share."""

import itertools

import gymnasium as gym
import networkx as nx
import numpy as np
import torch
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

import graphattack_env as ga
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.core.graph import Graph
from graphattack_env.victims.backends.compiled_network import CompiledNetwork

SMALL = {
    "NodeEdgeFlip": {"dataset": "sbm:nodes=200"},
    "NodeRewire": {"dataset": "sbm:nodes=200"},
    "GraphEdgeFlip": {"dataset": "components:graphs=300", "victim": "s2v:epochs=40"},
    "GraphRewire": {"dataset": "families:graphs=90,nodes=10", "victim": "gcn:epochs=40"},
}
FLIP_ALGORITHMS = [name for name, (learner, _) in ALGORITHMS.items() if not learner.needs]
DRIFT = "drift:nodes=40,communities=3,snapshots=10"
OTHERS = {
    "GlobalEdgeFlip": {"dataset": "sbm:nodes=200"},
    "NodeInject": {"dataset": "sbm:nodes=200"},
    "GlobalInject": {"dataset": "sbm:nodes=200"},
    "LinkEdgeFlip": {"dataset": DRIFT, "victim": "evolvegcn-h:epochs=15"},
}


def make(name="NodeEdgeFlip", **keywords):
    base = {} if "dataset" in keywords else (SMALL | OTHERS)[name]
    return gym.make(f"GraphAttack/{name}-v0", **base | keywords)


def make_vec(name, count, **keywords):
    keywords = (SMALL | OTHERS)[name] | keywords
    return gym.make_vec(f"GraphAttack/{name}-v0", num_envs=count, **keywords)


def small_data():
    return ga.to_pyg(ga.load_dataset("sbm:nodes=200"))


def wordy_data():
    """The same with binary features."""
    data = small_data()
    data.x = (data.x > 0.8).float()
    return data


def as_data(graph, y=None, features=3):
    """A graph on nodes 0 to n - 1 with random features."""
    edges = torch.tensor(list(graph.to_directed().edges), dtype=torch.long).reshape(-1, 2).T
    x = torch.randn(len(graph), features, generator=torch.Generator().manual_seed(len(graph)))
    return Data(x=x, edge_index=edges, y=None if y is None else torch.as_tensor(y))


def by_degree(x, edge_index):
    """Class 1 for the nodes of odd degree, so that any edit at a node fools it."""
    return torch.nn.functional.one_hot(edge_index[0].bincount(minlength=len(x)) % 2, 2).float()


def by_leaves(x, edge_index, batch):
    leaves = (edge_index[0].bincount(minlength=len(x)) == 1).long()
    return torch.zeros(int(batch.max()) + 1, dtype=torch.long).index_add(0, batch, leaves) > 1


class Net(torch.nn.Module):
    """A model as a user writes one. It is built in training mode."""

    def __init__(self, **options):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = GCNConv(32, 16, **options), GCNConv(16, 4, **options)
        self.norm, self.drop = torch.nn.BatchNorm1d(16), torch.nn.Dropout(0.5)

    def forward(self, x, edge_index, edge_weight=None):
        h = self.drop(self.norm(self.first(x, edge_index, edge_weight)).relu())
        return self.second(h, edge_index, edge_weight)


def fitted(model, data):
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(20):
        optimizer.zero_grad()
        logits = model(data.x, data.edge_index)
        torch.nn.functional.cross_entropy(
            logits[data.train_mask], data.y[data.train_mask]
        ).backward()
        optimizer.step()
    return model


def opaque(model):
    """The same function, in a way that no tracer can follow."""
    return lambda x, edge_index: model(x, torch.tensor(edge_index.numpy()))


def legal_pick(observation, rng):
    return int(rng.choice(np.flatnonzero(observation["action_mask"])))


def apply_edits(edge_index, edits):
    edges = set(map(tuple, edge_index.T.tolist()))
    for kind, u, v in (edit for edit in edits if edit[0] != "feature"):
        assert ((u, v) in edges) == (kind == "remove")
        edges ^= {(u, v), (v, u)}
    return torch.tensor(sorted(edges), dtype=torch.long).reshape(-1, 2).T


def injected(data, edits):
    """The features and the edges of a graph without ids, after some edits that add nodes."""
    rows = [torch.as_tensor(edit[2])[None] for edit in edits if edit[0] == "inject"]
    pairs = torch.tensor([edit[1:] for edit in edits if edit[0] == "add"]).long().reshape(-1, 2).T
    return torch.cat([data.x, *rows]), torch.cat([data.edge_index, pairs, pairs.flip(0)], dim=1)


@st.composite
def graphs(draw, least=3, most=8):
    """Sparse and dense graphs, with isolated nodes and sometimes a hub."""
    graph = nx.empty_graph(draw(st.integers(least, most)))
    pairs = list(itertools.combinations(graph, 2))
    graph.add_edges_from(draw(st.lists(st.sampled_from(pairs), max_size=2 * len(graph))))
    if draw(st.booleans()) and draw(st.booleans()):
        graph.add_edges_from((0, v) for v in range(1, len(graph) - 1))
    return graph


def reference_moves(clean, target, done, *, rewire, edits, hops, radius, keep_components=False):
    """The legal moves after the flips `done`, straight from their definitions."""
    distance = dict(nx.all_pairs_shortest_path_length(clean))

    def flipped(pairs):
        return nx.symmetric_difference(
            clean, nx.compose(nx.empty_graph(len(clean)), nx.Graph(pairs))
        )

    def allowed(u, v):
        near = radius is None or any(distance[target].get(w, np.inf) <= radius for w in (u, v))
        short = hops is None or distance[u].get(v, np.inf) <= hops
        kind = edits != "add" if clean.has_edge(u, v) else edits != "remove" and short
        return near and kind and {u, v} not in map(set, done)

    now = flipped(done)
    if rewire:
        moves = [
            ((a, b), (a, c))
            for a, b, c in itertools.permutations(clean, 3)
            if now.has_edge(a, b) and not now.has_edge(a, c) and set(now[a]) & set(now[c])
        ]
    else:
        moves = [(pair,) for pair in itertools.combinations(clean, 2)]
    moves = [move for move in moves if all(allowed(*pair) for pair in move)]
    if keep_components:
        parts = list(nx.connected_components(clean))
        moves = [m for m in moves if list(nx.connected_components(flipped([*done, *m]))) == parts]
    return set(moves)


@st.composite
def rules(draw):
    rewire = draw(st.booleans())
    return {
        "rewire": rewire,
        "edits": "both" if rewire else draw(st.sampled_from(["both", "add", "remove"])),
        "hops": draw(st.sampled_from([2, 3, None])),
        "radius": draw(st.sampled_from([0, 1, 2, None])),
    }


def as_graph(graph):
    u, v = np.array(list(graph.edges), int).reshape(-1, 2).T
    return Graph.from_pairs(len(graph), u, v)


def is_compiled(victim):
    return isinstance(victim.backend, CompiledNetwork)
