import itertools
import os
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import as_data, graphs, is_compiled, make, small_data
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips, no_flips, stack_flips
from graphattack_env.victims.backends.compiled_network import CompiledNetwork
from graphattack_env.victims.builtin.architectures import Architecture
from graphattack_env.victims.stock import as_network

FAMILIES = ["gcn", "sage", "gin", "gat", "s2v"]


def shaken(model, seed=0):
    """Give every parameter a value, since biases start at zero."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.4)
    return model.eval()


def edit_lists(graph):
    pairs = st.sampled_from(list(itertools.combinations(graph, 2)))
    present = st.sampled_from(list(graph.edges)) if graph.edges else pairs
    return st.lists(pairs | present, max_size=5, unique_by=frozenset)


def edited(graph, pairs):
    result = graph.copy()
    for pair in pairs:
        (result.remove_edge if graph.has_edge(*pair) else result.add_edge)(*pair)
    return as_data(result)


def assert_close(found, expected):
    expected = expected.detach().numpy()
    np.testing.assert_allclose(found, expected, atol=2e-5 * (1 + np.abs(expected).max()))


def check_all_nodes(model, network, graph, pairs):
    dataset, after = ga.load_dataset(as_data(graph)), edited(graph, pairs)
    batch = stack_flips([edge_flips(pairs)] * len(graph))
    found = CompiledNetwork(network, dataset).scores(np.arange(len(graph)), batch)
    assert_close(found, model(after.x, after.edge_index))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=60)
@given(graphs(most=30), st.integers(1, 4), st.sampled_from([5, 16, 32, 40]), st.data())
def test_node_queries_equal_the_plain_model(family, graph, layers, width, data):
    network = shaken(Architecture(family, layers, width).network(3, 5))
    check_all_nodes(network, network, graph, data.draw(edit_lists(graph)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (GCN, {}),
        (GCN, {"bias": False, "act": "elu"}),
        (GraphSAGE, {}),
        (GraphSAGE, {"bias": False}),
        (GIN, {"eps": 0.3, "act": "elu"}),
        (GIN, {"train_eps": True}),
        (GAT, {"heads": 4, "act": "elu", "negative_slope": 0.1}),
        (GAT, {"heads": 3, "concat": False, "bias": False}),
    ],
)
@settings(max_examples=20)
@given(graphs(most=20), st.integers(1, 3), st.data())
def test_stock_models_equal_their_kernels(kind, options, graph, layers, data):
    model = shaken(kind(3, 20, layers, 5, **options))
    check_all_nodes(model, as_network(model), graph, data.draw(edit_lists(graph)))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=30)
@given(
    st.lists(graphs(), min_size=2, max_size=3),
    st.integers(1, 3),
    st.sampled_from(["sum", "mean", "max"]),
    st.data(),
)
def test_graph_queries_equal_the_plain_model(family, shapes, layers, pool, data):
    network = shaken(Architecture(family, layers, 20, pool).network(3, 5, pools=True))
    dataset = ga.load_dataset([as_data(shape) for shape in shapes])
    edits = [data.draw(edit_lists(shape)) for shape in shapes]
    batch = stack_flips(
        [edge_flips(np.array(e) + dataset.graph.parts[i]) for i, e in enumerate(edits)]
    )
    found = CompiledNetwork(network, dataset).scores(np.arange(len(shapes)), batch)
    after = map(edited, shapes, edits)
    assert_close(found, torch.cat([network(one.x, one.edge_index) for one in after]))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=15)
@given(graphs(least=10, most=30), st.integers(1, 3), st.data())
def test_the_judges_part_of_the_graph_gives_the_whole_models_logits(family, graph, layers, data):
    graph.add_edge(0, 1)
    network = shaken(Architecture(family, layers, 16).network(3, 5))
    victim = make(dataset=as_data(graph), victim=network).unwrapped.problem.victim
    pairs = data.draw(edit_lists(graph))
    after = edited(graph, pairs)
    assert is_compiled(victim)
    assert_close(
        [victim.plain(v, edge_flips(pairs)) for v in graph], network(after.x, after.edge_index)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_weight_zero_is_no_edge_and_gradients_match_differences(family):
    network = shaken(Architecture(family, 2, 16).network(3, 5, pools=True)).double()
    data = as_data(nx.complete_graph(5))
    x, edges, kept = data.x.double(), data.edge_index, data.edge_index.sum(0) % 3 != 0
    assert torch.allclose(network(x, edges, edge_weight=kept.double()), network(x, edges[:, kept]))
    weight = torch.linspace(0.4, 0.9, 20, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda w: network(x, edges, edge_weight=w), weight)


class Halved(GCN):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) / 2


def patched():
    model = GCN(32, 16, 2, 4)
    model.forward = lambda x, edge_index: GCN.forward(model, x, edge_index).flip(1)
    return model


@pytest.mark.parametrize(
    ("build", "tuned"),
    [
        (lambda: GCN(32, 16, 2, 4, dropout=0.5, cached=True), True),
        (lambda: GAT(32, 16, 3, 4, heads=2).double(), True),
        (lambda: GraphSAGE(32, 16, 2, 4), True),
        (lambda: GIN(32, 16, 2, 4), True),
        (lambda: GCN(32, 16, 2, 4, norm="graph_norm"), False),
        (lambda: GCN(32, 16, 2, 4, jk="cat"), False),
        (lambda: GAT(32, 16, 2, 4, v2=True), False),
        (lambda: GAT(32, 16, 2, 4, residual=True), False),
        (lambda: GraphSAGE(32, 16, 2, 4, aggr="max"), False),
        (lambda: Halved(32, 16, 2, 4), False),
        (patched, False),
    ],
)
def test_only_models_that_the_kernel_reproduces_take_it(build, tuned):
    torch.manual_seed(0)
    model = build()
    env = make(dataset=small_data(), victim=model, edits="remove")
    whole = make(dataset=small_data(), victim=lambda x, e: model(x, e), edits="remove")
    assert is_compiled(env.unwrapped.problem.victim) == tuned
    assert ga.evaluate(env, "exhaustive").cases == ga.evaluate(whole, "exhaustive").cases


def test_near_ties_get_the_plain_models_verdict():
    model, data = shaken(GCN(32, 16, 2, 2)), small_data()
    with torch.no_grad():  # the two classes differ by rounding error alone
        last = model.convs[1]
        last.lin.weight[1] = last.lin.weight[0] * (1 + 1e-7 * (-1) ** torch.arange(16))
        last.bias[1] = last.bias[0]
    data.y %= 2
    problem = make(dataset=data, victim=model, radius=None).unwrapped.problem
    flips = problem.threat.moves(0, no_flips())[0]
    targets, batch = np.arange(200), stack_flips([flips] * 200)
    edges = torch.tensor(problem.dataset.graph.edge_index(range(200), flips))
    expected = model(data.x, edges).argmax(1).tolist()
    assert problem.oracle_on("test").labels(targets, batch).tolist() == expected
    assert problem.victim.backend.scores(targets, batch).argmax(axis=1).tolist() != expected


def test_a_huge_graph_gives_the_same_report_without_a_whole_pass(monkeypatch):
    expected = ga.evaluate(make(), "exhaustive")
    monkeypatch.setattr("graphattack_env.victims.subgraphs.WHOLE_GRAPH_EDGES", 10)
    monkeypatch.delattr("graphattack_env.victims.victim.Victim.everywhere")
    monkeypatch.setattr("graphattack_env.victims.backends.whole_model.WholeModel.one", None)
    monkeypatch.setattr("graphattack_env.victims.model.Model.clean_answers", None)
    assert ga.evaluate(make(), "exhaustive").cases == expected.cases


def test_an_environment_survives_pickling():
    env = make()
    assert (
        ga.evaluate(pickle.loads(pickle.dumps(env)), "random").cases
        == ga.evaluate(env, "random").cases
    )


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    code = (
        "import gymnasium as gym, graphattack_env as ga;"
        "env = gym.make('GraphAttack/NodeEdgeFlip-v0', dataset='karate');"
        "env.reset(); env.step(0); ga.evaluate(env, 'exhaustive')"
    )
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for _ in range(2):
        log = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "data loaded" in log
    assert "data saved" not in log
