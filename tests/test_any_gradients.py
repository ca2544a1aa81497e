"""Edge gradients of hand-written models."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from kit import DRIFT, as_data, graphs, make, small_data, wordy_data
from layers import GRAPH_WIDE, LOCAL, SMOOTH, flip_lists, some_of, trained, victim_of
from test_any_model import APART, MIXING, Pooling, similar, sparse_graph
from torch_geometric import nn as gnn

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips, no_flips
from graphattack_env.goals.classes import Misclassify
from graphattack_env.victims.binding import bind
from graphattack_env.victims.gradients import Relaxed, WhiteBox
from graphattack_env.victims.traced import Traced

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:Converting sparse")


def relaxed(victim, targets, flips, features=False):
    """Its gain is the lead of the second class over the first, in the model's own logits."""
    white_box = WhiteBox.of(victim, Misclassify(), features)
    assert any(isinstance(part, Traced) for part in white_box.module.modules())

    def gain(goal, logits, labels):
        return logits[:, 1] - logits[:, 0]

    return Relaxed(
        white_box, np.atleast_1d(targets), np.zeros_like(np.atleast_1d(targets)), gain, flips
    )


def lead(victim, target, flips):
    logits = victim.model.answers(victim.dataset, np.array([target]), flips)[0]
    return logits[1] - logits[0]


def assert_whole_flips_are_exact(victim, target, flips, features=False):
    problem = relaxed(victim, target, flips, features)
    for made in (np.arange(0), np.arange(1), np.arange(len(flips))):
        state = np.isin(np.arange(len(flips)), made).astype(np.float32)
        gain = sum(
            problem._gains(problem._logits(np.arange(len(flips)), torch.tensor(state[None]), None))
        )
        assert float(gain) == pytest.approx(lead(victim, target, flips[made]), abs=1e-4)
        assert np.abs(problem.gradient(state)).max() < 1e3


@settings(max_examples=40)
@given(graphs(least=4, most=12), some_of(LOCAL | GRAPH_WIDE), st.booleans(), st.data())
def test_weights_of_0_and_1_equal_the_plain_model(graph, names, features, data):
    assume(graph.number_of_edges() > 4)
    victim = victim_of([*((LOCAL | GRAPH_WIDE)[name] for name in names), LOCAL["gcn"]], graph)
    assert_whole_flips_are_exact(victim, 1, data.draw(flip_lists(graph, features)), features)


@pytest.mark.parametrize("name", SMOOTH)
def test_slopes_match_differences(name):
    victim = victim_of([SMOOTH[name]] * 2, sparse_graph())
    problem = relaxed(victim, 5, edge_flips([(5, 2), (5, 0), (5, 1), (2, 20)]))
    state, everything = torch.tensor([[0.3, 0.6, 0.4, 0.7]]), np.arange(4)
    ahead, behind = (
        [
            float(sum(problem._gains(problem._logits(everything, state + step, None))))
            for step in steps
        ]
        for steps in (torch.eye(4) / 200, -torch.eye(4) / 200)
    )
    differences = 100 * np.subtract(ahead, behind)
    assert np.abs(differences).max() > 0.005
    np.testing.assert_allclose(
        problem.gradient(state[0].numpy()), differences, atol=2e-3, rtol=0.02
    )


@pytest.mark.parametrize(
    "layer",
    [
        lambda: gnn.SAGEConv(3, 2),
        lambda: gnn.SAGEConv(3, 2, "max"),
        lambda: gnn.SAGEConv(3, 2, "min"),
        lambda: gnn.TransformerConv(3, 2),
        lambda: gnn.GATConv(3, 2, add_self_loops=False),
        lambda: gnn.GCNConv(3, 2, add_self_loops=False),
    ],
)
def test_a_first_or_last_edge_has_a_slope_of_the_right_sign_and_size(layer):
    torch.manual_seed(0)
    graph, conv = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 1)]), layer()
    graph.add_node(4)
    victim = bind(lambda x, edge_index: conv(x, edge_index), ga.load_dataset(as_data(graph)))
    for target, flips in [(0, edge_flips([(0, 1)])), (4, edge_flips([(4, 1), (4, 2), (4, 3)]))]:
        slopes = relaxed(victim, target, flips).gradient(np.zeros(len(flips)))
        effects = [lead(victim, target, f[None]) - lead(victim, target, no_flips()) for f in flips]
        assert ((slopes / effects > 0.25) & (slopes / effects < 2)).all()


def test_the_slope_of_a_maximum_is_the_effect_of_the_whole_flip():
    torch.manual_seed(0)
    graph, conv = sparse_graph(), gnn.SAGEConv(3, 2, "max")
    data = as_data(graph)
    data.x = data.x.round()  # so that some maxima are tied
    victim = bind(lambda x, edge_index: conv(x, edge_index), ga.load_dataset(data))
    flips = edge_flips([(2, v) for v in graph if v != 2])
    effects = [lead(victim, 2, flip[None]) - lead(victim, 2, no_flips()) for flip in flips]
    assert np.count_nonzero(effects) > 1
    np.testing.assert_allclose(relaxed(victim, 2, flips).gradient(np.zeros(23)), effects, atol=1e-5)


@pytest.mark.parametrize("name", ["gcn", "sage", "dense gcn"])
def test_slopes_for_all_pairs_by_the_tape_equal_autograds(name):
    victim = victim_of([LOCAL[name]] * 2, graph := sparse_graph())
    problem = relaxed(victim, np.arange(9), edge_flips([*itertools.combinations(graph, 2)]))
    state = np.zeros(len(problem.slots), np.float32)
    state[[26, 50]] = 0.5  # the first joins the isolated node
    expected, problem.taped = problem.gradient(state), True
    assert problem.module.taped
    np.testing.assert_allclose(problem.gradient(state), expected, atol=1e-5)


@pytest.mark.parametrize("victim", ["gcn", "sage"])
def test_a_removal_far_from_the_target_has_no_slope(victim):
    problem = make(victim=victim, radius=None, edits="remove").unwrapped.problem
    flips = problem.threat.moves(0, no_flips())[:, 0]
    white_box = WhiteBox.of(problem.victim, problem.goal)
    gradient = Relaxed(white_box, np.array([0]), np.array([0]), lambda g, z, y: g.lead(z, y), flips)
    hops = nx.shortest_path_length(nx.Graph(flips[:, :2].tolist()), 0)
    is_far = np.array([min(hops.get(u, 9), hops.get(v, 9)) > 2 for u, v, _ in flips])
    slopes = gradient.gradient(np.zeros(len(flips)))
    assert is_far.any()
    assert slopes[~is_far].any()
    assert not slopes[is_far].any()


@pytest.mark.parametrize("name", ["sum", "attention", "a mean over the batch"])
def test_graph_classifiers_are_white_box(name):
    dataset = ga.load_dataset(
        [as_data(g) for g in (nx.wheel_graph(7), nx.path_graph(6), nx.empty_graph(4))]
    )
    victim = bind(Pooling((APART | MIXING)[name], "max"), dataset)
    assert_whole_flips_are_exact(victim, 1, edge_flips([(7, 8), (7, 12), (9, 11)]))
    assert_whole_flips_are_exact(victim, 2, edge_flips([(13, 14), (14, 15)]))


class Recurrent(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.cell = gnn.SAGEConv(features, 8), torch.nn.GRUCell(8, 8)

    def forward(self, xs, edge_indices, pairs):
        h = None
        for x, edge_index in zip(xs, edge_indices, strict=True):
            h = self.cell(self.conv(x, edge_index), h)
        return (h[pairs[0]] * h[pairs[1]]).sum(1) - 0.3


def test_a_link_model_on_a_history_is_white_box():
    history = ga.load_history(DRIFT)
    env = make("LinkEdgeFlip", dataset=history, victim=Recurrent(history.x.shape[1]))
    problem = env.unwrapped.problem
    target = int(problem.dataset.test[0])
    moves = problem.threat.moves(target, no_flips())[:, 0]
    present = moves[problem.dataset.graph.has_edges(moves)]
    assert_whole_flips_are_exact(problem.victim, target, np.vstack([present[[0, -1]], moves[[-1]]]))
    assert ga.evaluate(env, "gradient", targets="sample:3").knowledge == "white box"


@pytest.mark.parametrize("conv", [lambda a, b: gnn.SAGEConv(a, b, "max"), gnn.GATv2Conv, "gat"])
def test_the_gradient_attack_finds_nearly_all_that_there_is(conv):
    data = small_data()
    env = make(dataset=data, victim=conv if conv == "gat" else trained(conv, data), hops=None)
    found, exact = (ga.evaluate(env, attack) for attack in ("gradient", "exhaustive"))
    assert found.knowledge == "white box"
    assert found.successes >= 0.9 * exact.successes > 4
    assert not any(case.queries for case in found.cases)


@pytest.mark.parametrize(
    "defense", ["jaccard:threshold=0.1", similar, lambda x, e: e[:, e[0].numpy() > -1]]
)
def test_gradients_pass_through_purifiers_to_a_model_without_edge_weights(defense):
    data = wordy_data()
    victim = make(
        dataset=data, victim=trained(gnn.GATv2Conv, data), defense=defense
    ).unwrapped.problem.victim
    flips = edge_flips([(0, v) for v in (*victim.dataset.graph.neighbours(0)[:2], 150, 199)])
    assert_whole_flips_are_exact(victim, 0, flips)


def test_the_gradient_attack_sees_a_win_by_a_class_that_is_not_the_runner_up():
    def model(x, edge_index):
        return x.index_add(0, edge_index[1], x[edge_index[0]])

    data = as_data(nx.star_graph(40))
    data.x = torch.tensor([[6.5, 9.9, 7.0], *[[0.0, -0.1, 0.0]] * 39, [0.0, 0.0, -6.0]])
    # Node 0 scores 6.5, 6 and 1. Each of 39 removals helps the second class a little.
    env = make(dataset=data, victim=model, edits="remove", radius=0)
    (case,) = ga.evaluate(env, "gradient", targets=[0]).cases
    assert (case.edits, case.attacked_label) == ([("remove", 0, 40)], 2)


def test_top_k_pooling_has_the_slopes_of_its_present_choice():
    torch.manual_seed(0)
    pool, conv = gnn.TopKPooling(3, 0.7), gnn.GraphConv(3, 3)

    def pooled(h, batch, edge_index):
        h, edge_index, _, batch, *_ = pool(h, edge_index, batch=batch)
        return gnn.global_mean_pool(conv(h, edge_index), batch)

    dataset = ga.load_dataset([as_data(nx.complete_graph(3)), as_data(nx.wheel_graph(9))])
    victim = bind(Pooling(pooled), dataset)
    problem = relaxed(victim, 1, edge_flips([(3, 4), (4, 6), (5, 9)]))
    assert problem.outcome(np.arange(0))[0] == pytest.approx(lead(victim, 1, no_flips()), abs=1e-5)
    assert problem.gradient(np.zeros(3)).any()
