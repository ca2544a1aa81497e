"""A verdict depends on the model and the graph, and not on how either is written down."""

import copy
import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import Net, as_data, fitted, graphs, make
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE, global_mean_pool

import graphattack_env as ga
from graphattack_env.attacks.registry import ATTACKS

QUICK = {"pgd": "pgd:steps=15", "prbcd": "prbcd:steps=15,block=2000"}
UNFIT = {
    "NodeEdgeFlip": {"metattack"},
    "GlobalEdgeFlip": {"nettack", "random-direct", "exhaustive", "integrated-gradients", "beam"},
    "GraphEdgeFlip": {"metattack", "nettack", "dice", "random-direct"},
}


def scaled(model, factor):
    """A stock model whose last layer is multiplied."""
    model = copy.deepcopy(model)
    with torch.no_grad():
        for parameter in model.convs[-1].parameters():
            parameter *= factor
    return model


class Wrapper(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *inputs, **keywords):
        return self.inner(*inputs, **keywords)


def with_softmax(model):
    return lambda x, edge_index, edge_weight=None: model(x, edge_index, edge_weight).softmax(1)


def shuffled_edges(data, seed=0):
    order = np.random.default_rng(seed).permutation(data.num_edges)
    return Data(**data.to_dict() | {"edge_index": data.edge_index[:, order]})


def shuffled_nodes(data, seed=0):
    order = torch.tensor(np.random.default_rng(seed).permutation(data.num_nodes))
    values = {key: value[order] for key, value in data.items() if len(value) == data.num_nodes}
    return Data(**data.to_dict() | values | {"edge_index": order.argsort()[data.edge_index]})


NODE_CHANGES = {
    "logits times 100": lambda data, model: (data, scaled(model, 100)),
    "logits times 1e-6": lambda data, model: (data, scaled(model, 1e-6)),
    "a module around it": lambda data, model: (data, Wrapper(model)),
    "a confident softmax": lambda data, model: (data, with_softmax(scaled(model, 30))),
    "edges shuffled": lambda data, model: (shuffled_edges(data), model),
    "nodes shuffled": lambda data, model: (shuffled_nodes(data), model),
}


@settings(max_examples=30)
@given(graphs(least=4), st.sampled_from([GCN, GraphSAGE]), st.sampled_from(list(NODE_CHANGES)))
def test_an_exact_figure_is_invariant(graph, kind, change):
    graph.add_edge(0, 1)
    torch.manual_seed(graph.size())
    model, data = kind(3, 8, 2, 3).eval(), as_data(graph, y=np.arange(len(graph)) % 3)
    data.y[:3] = model(data.x, data.edge_index)[:3].argmax(1)

    def exact(data, victim):
        report = ga.evaluate(make(dataset=data, victim=victim, radius=0, hops=None), "exhaustive")
        assert report.exact
        return report.tally

    assert exact(*NODE_CHANGES[change](data, model)) == exact(data, model)


def strengths(name, data, victim, **keywords):
    attacks = [
        QUICK.get(attack, attack)
        for attack in ATTACKS
        if attack not in {*UNFIT[name], "inject-gradient"}
    ]
    table = ga.compare(make(name, dataset=data, victim=victim, **keywords), attacks, max_queries=30)
    return {report.attack: report for report in table}


def assert_as_strong(found, expected, exactly=False):
    for attack, report in expected.items():
        other = found[attack]
        assert (other.knowledge, other.clean_accuracy) == (report.knowledge, report.clean_accuracy)
        # An attack that draws at random draws other edits once the nodes have other numbers.
        three_sigma = 3 * (report.successes + other.successes) ** 0.5
        noise = 1 if exactly or report.knowledge == "white box" else three_sigma
        noise = 0 if report.exact else noise
        assert abs(other.successes - report.successes) <= noise, attack
        assert abs(other.tally.after - report.tally.after) <= noise, attack


@functools.cache
def stock_case(name):
    data = ga.to_pyg(ga.load_dataset("sbm:nodes=120"))
    torch.manual_seed(0)
    model = fitted(GCN(32, 16, 2, 4), data).eval()
    keywords = {"budget": 8} if name == "GlobalEdgeFlip" else {"radius": 0}
    keywords["feedback"] = "scores"
    return data, model, keywords, strengths(name, data, model, **keywords)


@pytest.mark.parametrize("change", NODE_CHANGES)
@pytest.mark.parametrize("name", ["NodeEdgeFlip", "GlobalEdgeFlip"])
def test_the_strength_of_every_attack_on_nodes_is_invariant(name, change):
    data, model, keywords, expected = stock_case(name)
    assert expected["gradient"].successes > expected["random"].successes + 2
    found = strengths(name, *NODE_CHANGES[change](data, model), **keywords)
    assert_as_strong(found, expected, exactly=change.startswith(("logits", "a module", "edges")))


class Pooled(torch.nn.Module):
    def __init__(self, factor=1.0):
        super().__init__()
        self.nodes, self.factor = Net(), factor

    def forward(self, x, edge_index, edge_weight=None, batch=None):
        return self.factor * global_mean_pool(self.nodes(x, edge_index, edge_weight).sin(), batch)


@functools.cache
def graph_case():
    dataset, rng = ga.load_dataset("families:graphs=14,nodes=8"), torch.Generator().manual_seed(0)
    data = [Data(3 * torch.randn(8, 32, generator=rng), g.edge_index) for g in ga.to_pyg(dataset)]
    return data, strengths("GraphEdgeFlip", data, Pooled())


@pytest.mark.parametrize(
    "change",
    [
        lambda data: (data[::-1], Pooled()),
        lambda data: ([shuffled_edges(shuffled_nodes(graph)) for graph in data], Pooled()),
        lambda data: (data, Wrapper(Pooled(1000))),
    ],
    ids=["graphs reversed", "nodes and edges shuffled", "scaled and wrapped"],
)
@pytest.mark.slow
def test_the_strength_of_every_attack_on_graphs_is_invariant(change):
    data, expected = graph_case()
    assert expected["gradient"].successes > expected["random"].successes
    assert_as_strong(strengths("GraphEdgeFlip", *change(data)), expected)
