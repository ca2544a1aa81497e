"""Queries to hand-written models: fast where that is safe, and never wrong."""

import copy
import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from kit import Net, as_data, fitted, graphs, make, small_data, wordy_data
from layers import (
    GRAPH_WIDE,
    LOCAL,
    WIDTH,
    around,
    dataset_of,
    degrees,
    dense,
    flip_lists,
    some_of,
    stack_of,
    trained,
    victim_of,
)
from torch_geometric import nn as gnn
from torch_geometric import utils

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips, no_flips, stack_flips
from graphattack_env.victims.backends.replayed import Replayed, ReplayedBatches
from graphattack_env.victims.backends.spliced import Spliced
from graphattack_env.victims.backends.whole_model import WholeModel
from graphattack_env.victims.binding import bind

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:Converting sparse")


@pytest.fixture(autouse=True)
def judge_on_part_of_the_graph(monkeypatch):
    """As on large graphs."""
    monkeypatch.setattr("graphattack_env.victims.backends.spliced_field.SMALL", 0)


def sparse_graph(nodes=24):
    """With a hub, leaves and an isolated node."""
    graph = nx.gnm_random_graph(nodes, nodes, seed=1)
    graph.add_edges_from((2, v) for v in range(3, 11))
    graph.remove_edges_from(list(graph.edges(1)))
    graph.add_edges_from([(0, 5), (nodes - 1, 6), (nodes - 1, 7)])
    return graph


def random_lists(graph, count, seed=0):
    rng, edges = np.random.default_rng(seed), list(graph.edges)
    absent = list(nx.non_edges(graph))
    sizes = rng.integers(3, size=(count, 2))
    return [
        edge_flips([*rng.permutation(edges)[:a], *rng.permutation(absent)[:b]]) for a, b in sizes
    ]


def compare_everywhere(victim, lists, scores=None):
    """All nodes under each list, in one batch. Returns the share that `scores` answered."""
    nodes = np.arange(victim.dataset.graph.num_nodes)
    batch = stack_flips([flips for flips in lists for _ in nodes])
    found = (scores or victim.scores)(np.tile(nodes, len(lists)), batch)
    expected = np.vstack([victim.everywhere(flips) for flips in lists])
    answered = ~np.isnan(found).any(axis=1)
    np.testing.assert_allclose(found[answered], expected[answered], atol=1e-4)
    return answered.mean()


@pytest.mark.parametrize("name", LOCAL)
def test_each_kind_of_layer_is_spliced(name):
    victim = victim_of([LOCAL[name]] * 2, graph := sparse_graph())
    assert isinstance(victim.backend, Spliced)
    assert compare_everywhere(victim, random_lists(graph, 6), victim.backend.scores) > 0.6


@settings(max_examples=30)
@given(graphs(least=4, most=16), some_of(LOCAL), st.booleans(), st.data())
def test_random_stacks_equal_the_plain_model(graph, names, features, data):
    assume(graph.number_of_edges() > 4)
    victim = victim_of([*(LOCAL[name] for name in names), LOCAL["gcn"]], graph)
    lists = [data.draw(flip_lists(graph, features)) for _ in range(3)]
    assert compare_everywhere(victim, lists) == 1
    assert victim.forms.tracer.program.global_step is None
    expected = victim.everywhere(lists[0])[2]
    np.testing.assert_allclose(victim.plain(2, lists[0]), expected, atol=1e-4)


def test_feature_flips_are_spliced_for_own_and_built_in_models():
    data = wordy_data()
    for model in (fitted(Net(), data), "sage"):
        problem = make(dataset=data, victim=model, feature_flips=True).unwrapped.problem
        moves = problem.threat.moves(3, no_flips())[:, 0]
        assert compare_everywhere(problem.victim, [moves[[0, -1]], moves[-2:]]) == 1
        assert isinstance(problem.victim._for_features, Spliced)


@pytest.mark.parametrize("name", GRAPH_WIDE)
def test_a_step_over_the_whole_graph_is_replayed_whole(name):
    victim = victim_of([LOCAL["gcn"], GRAPH_WIDE[name]], graph := sparse_graph(12))
    assert isinstance(victim.backend, Replayed)
    assert compare_everywhere(victim, random_lists(graph, 5), victim.backend.scores) == 1


EDGES, HUB = 2 * sparse_graph().number_of_edges(), sparse_graph().degree(2)


def sampled(conv, h, edge_index):
    generator = torch.Generator().manual_seed(0)
    return conv(h, edge_index[:, torch.rand(edge_index.size(1), generator=generator) < 0.99])


def sampled_by_numpy(conv, h, edge_index):
    kept = np.random.default_rng(0).random(edge_index.size(1)) < 0.8
    return conv(h, edge_index[:, torch.from_numpy(kept)])


def last_one_wins(_, h, edge_index):
    out = torch.zeros_like(h)
    out[edge_index[1]] += h[edge_index[0]]
    return out


def caught(conv, h, edge_index):
    try:
        lonely = (np.bincount(edge_index[0].numpy(), minlength=len(h)) == 0).sum()
    except Exception:
        lonely = 0
    return conv(h, edge_index) * (1 if lonely < 5 else -1)


def through_a_second_name(_, h, edge_index):
    column = h.clone()[:, 0].unsqueeze_(1)
    return column.masked_fill_(degrees(h, edge_index) == 0, 5.0)._base


def through_numpy(_, h, edge_index):
    counts = torch.zeros(len(h))
    array = counts.numpy()
    counts.index_add_(0, edge_index[0], torch.ones(edge_index.size(1)))
    return h * float(array[1] == 0)


def through_sparse_values(_, h, edge_index):
    weights = torch.ones(edge_index.size(1))
    matrix = torch.sparse_coo_tensor(edge_index, weights, (24, 24), check_invariants=False)
    weights[degrees(h, edge_index)[edge_index[0], 0] > HUB] = 0
    return matrix @ h


def teleporting(_, h, edge_index):
    matrix = dense(edge_index, 24) + torch.diag(torch.arange(24) == 1)
    return (matrix / matrix.sum(1, keepdim=True)).nan_to_num(1.0) @ h


def redirected(_, h, edge_index):
    source, sink = edge_index
    return h.index_add(0, sink, h[torch.where((source == 2) & (sink == 1), sink, source)])


def least_byte(_, h, edge_index):
    is_joined = (degrees(h, edge_index)[:, 0] > 1).to(torch.uint8)
    return h * is_joined.scatter_reduce(0, edge_index[1], is_joined[edge_index[0]], "amin")[:, None]


def summed_over(divisor):
    def layer(_, h, edge_index):
        messages = h.abs()[edge_index[0]] / divisor(degrees(h, edge_index))[edge_index[1]]
        return h.index_add(0, edge_index[1], messages).clamp(-3, 3)

    return around(layer)


def signed(condition):
    return around(lambda conv, h, e: conv(h, e) * (1 if condition(h, e) else -1))


TRAPS = {
    "a table by node": around(
        lambda t, h, e: t.weight * degrees(h, e), lambda: torch.nn.Embedding(24, WIDTH)
    ),
    "a node's number": around(lambda c, h, e: c(h, e) * torch.arange(len(h))[:, None] / 9),
    "a branch on nodes": signed(lambda h, e: len(h) > 20),
    "a branch on fewer edges": signed(lambda h, e: e.size(1) > EDGES - 4),
    "a branch on one count": signed(lambda h, e: e.shape[1] != EDGES + 4),
    "a branch on a degree": signed(lambda h, e: degrees(h, e)[1] < 1),
    "a branch on any node": signed(lambda h, e: not (degrees(h, e) > HUB).any()),
    "a branch on a mask's count": signed(lambda h, e: len(e[0][e[0] == 1]) < 1),
    "a branch on a whole number": signed(lambda h, e: e[0].bincount().max() <= HUB),
    "the mean degree": around(lambda c, h, e: c(h, e) * e.size(1) / len(h)),
    "the largest message": around(lambda c, h, e: c(h, e) / (h[e[0]] * h[e[1]]).abs().max()),
    "the first edges": around(lambda c, h, e: c(h, e[:, :EDGES])),
    "weights by position": around(lambda c, h, e: c(h, e, torch.arange(1.0, 1 + e.size(1)))),
    "a stored graph": around(lambda c, h, e: c(c(h, e), as_data(nx.cycle_graph(24)).edge_index)),
    "a softmax over edges": around(lambda c, h, e: c(h, e, 50 * h[e[0], 0].softmax(0))),
    "masked rows of attention": around(
        lambda _, h, e: (utils.to_dense_adj(e, max_num_nodes=24)[0] * 1e9 - 1e9).softmax(1) @ h
    ),
    "a number in a list": around(lambda c, h, e: c(h, e) * torch.tensor([degrees(h, e)[1, 0] + 1])),
    "a copy": around(lambda c, h, e: c(h, e) * copy.deepcopy(1.0 + (degrees(h, e)[1] > 0))),
    "ones like a mask's rows": around(
        lambda c, h, e: c(h, e) + torch.ones_like(e[0][e[0] == 1]).sum()
    ),
    "any negative number": signed(lambda h, e: not (HUB - degrees(h, e)).clamp(max=0).long().any()),
    "a write through a second name": around(through_a_second_name),
    "a write through NumPy": around(through_numpy),
    "a write to a sparse matrix's values": around(through_sparse_values),
    "0 / 0 in a dense matrix": around(teleporting),
    "an index with one exception": around(redirected),
    "the minimum of bytes": around(least_byte),
    "an infinite factor": summed_over(lambda degree: HUB + 1 - degree),
    "a look-up that fails without edges": around(
        lambda table, h, e: h.index_add(0, e[1], table(degrees(h, e).long()[e[0], 0] - 1)),
        lambda: torch.nn.Embedding(24, WIDTH),
    ),
    "sampling": around(sampled),
    "sampling by NumPy": around(sampled_by_numpy),
    "the last one wins": around(last_one_wins),
    "NumPy in a try block": around(caught),
}


@pytest.mark.parametrize("name", TRAPS)
def test_traps_never_get_a_wrong_answer(name):
    victim = victim_of([LOCAL["sage"], TRAPS[name]], graph := sparse_graph())
    leaves = [edge for edge in graph.edges if min(graph.degree(v) for v in edge) == 1]
    aimed = [edge_flips([(1, 2)]), edge_flips([(2, 20), (2, 21)]), edge_flips(leaves)]
    lists = [*random_lists(graph, 8), *aimed]
    assert compare_everywhere(victim, lists) == 1
    for flips in aimed:
        np.testing.assert_allclose(victim.plain(12, flips), victim.everywhere(flips)[12], atol=1e-4)


def test_a_guarded_maximum_leaves_only_the_edits_that_move_it_to_the_plain_model():
    def unsized(_, h, edge_index):  # PyG takes the number of nodes from the largest one at an edge
        sums = utils.scatter(h[edge_index[0]], edge_index[1])
        return torch.nn.functional.pad(sums, (0, 0, len(h) - len(sums), 0))

    victim = victim_of([around(unsized)], graph := sparse_graph())
    at_the_last = list(graph.edges(23))
    assert compare_everywhere(victim, [edge_flips(at_the_last[1:])], victim.backend.scores) == 1
    assert compare_everywhere(victim, [edge_flips(at_the_last)], victim.backend.scores) == 0
    assert compare_everywhere(victim, [edge_flips(at_the_last)]) == 1


def test_labels_that_are_close_calls_are_left_to_the_plain_model():
    model, dataset = stack_of([LOCAL["gcn"]]), dataset_of(graph := sparse_graph())

    def labels(x, edge_index):
        scores = model(x, edge_index)[:, 0]
        return torch.stack([scores, scores * (1 + 1e-7), -scores], dim=1).argmax(1)

    victim, flips = bind(labels, dataset), random_lists(graph, 3)[2]
    is_close = (model(victim.model.x, torch.tensor(dataset.subgraph([0], flips).edge_index)))[
        :, 0
    ] > 0
    found = victim.backend.scores(np.arange(24), stack_flips([flips] * 24))
    assert np.isnan(found[:, 0]).tolist() == is_close.tolist()
    assert 0 < is_close.sum() < 24


def test_a_model_so_deep_that_each_layer_changes_everywhere_runs_on_the_whole_graph():
    graph = nx.connected_watts_strogatz_graph(500, 6, 0.5, seed=0)
    assert isinstance(victim_of([lambda: gnn.APPNP(8, 0.1)], nx.cycle_graph(500)).backend, Spliced)
    assert "its depth of 30 hops" in str(victim_of([lambda: gnn.APPNP(30, 0.1)], graph).backend)


def test_queries_of_any_size_fit(monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.backends.splicing.splicer.MOST_ARCS", 8)
    victim = victim_of([LOCAL["cheb"], LOCAL["gat"]], graph := sparse_graph())
    assert isinstance(victim.backend, Spliced)
    assert compare_everywhere(victim, random_lists(graph, 4), victim.backend.scores) == 1


def test_work_without_edges_is_done_once_and_the_model_is_not_called():
    data = small_data()
    model, calls = fitted(Net(), data), []
    env = make(dataset=data, victim=model, edits="remove")
    ga.evaluate(env, "exhaustive", targets="sample:5")
    problem = env.unwrapped.problem
    model.register_forward_hook(lambda *_: calls.append(1))
    moves = problem.threat.moves(0, no_flips())
    with torch.profiler.profile(record_shapes=True) as profile:
        problem.oracle_on("test").labels(np.zeros(len(moves), int), moves)
    shapes = [
        shape for event in profile.events() for shape in event.input_shapes if len(shape) == 2
    ]
    assert not calls
    assert any(16 in shape for shape in shapes)
    assert [32, 16] not in shapes


@pytest.mark.parametrize("conv", [gnn.GCNConv, gnn.GATConv, lambda a, b: gnn.SAGEConv(a, b, "max")])
def test_a_huge_graph_never_goes_through_the_model_whole(conv, monkeypatch):
    dataset, shown = ga.load_dataset("sbm:nodes=600"), []
    model = trained(conv, ga.to_pyg(dataset))
    keywords = {"dataset": dataset, "victim": model, "edits": "remove"}
    expected = ga.evaluate(make(**keywords), "exhaustive", targets="sample:30")
    monkeypatch.setattr("graphattack_env.victims.subgraphs.WHOLE_GRAPH_EDGES", 10)
    monkeypatch.setattr("graphattack_env.victims.backends.spliced_field.MOST_ARCS", 0)
    model.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[1]))
    assert ga.evaluate(make(**keywords), "exhaustive", targets="sample:30").cases == expected.cases
    assert expected.successes
    assert max(edges.size(1) for edges in shown) < dataset.graph.num_edges


def test_a_model_that_counts_the_edges_of_a_huge_graph_is_followed_on_all_of_them(monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.subgraphs.WHOLE_GRAPH_EDGES", 10)
    victim = victim_of([LOCAL["sage"], TRAPS["a branch on fewer edges"]], graph := sparse_graph())
    assert compare_everywhere(victim, random_lists(graph, 8)) == 1


def similar(x, edge_index):
    kept = torch.cosine_similarity(x[edge_index[0]], x[edge_index[1]]) > 0.1
    return utils.to_undirected(edge_index[:, kept], num_nodes=len(x))


@pytest.mark.parametrize(
    ("own", "defense"),
    [
        (False, "soft-median"),
        (False, "rgcn"),
        (False, similar),
        (True, similar),
        (True, "jaccard:threshold=0.1"),
        (True, ["jaccard:threshold=0.05", similar]),
    ],
)
def test_local_defenses_are_spliced(own, defense):
    data = small_data()
    keywords = {"victim": fitted(Net(), data)} if own else {}
    victim = make(dataset=data, defense=defense, **keywords).unwrapped.problem.victim
    lists = random_lists(nx.Graph(data.edge_index.T.tolist()), 6)
    assert isinstance(victim.backend, Spliced)
    assert compare_everywhere(victim, lists, victim.backend.scores) == 1


class Pooling(torch.nn.Module):
    def __init__(self, pool, layer="gin"):
        super().__init__()
        self.nodes, self.pool = stack_of([LOCAL[layer], LOCAL["gat"]]), pool

    def forward(self, x, edge_index, batch):
        return self.pool(self.nodes(x, edge_index), batch, edge_index)


APART = {
    "sum": lambda h, batch, _: gnn.global_add_pool(h, batch),
    "mean and max": lambda h, b, _: gnn.global_mean_pool(h, b) * gnn.global_max_pool(h, b),
    "a virtual node": lambda h, b, _: torch.zeros(b[-1].item() + 1, 3).index_add(0, b, h),
    "attention": lambda h, b, _: gnn.global_add_pool(h * utils.softmax(h[:, :1], b), b),
    "a norm for each graph": lambda h, b, _: gnn.global_max_pool(gnn.PairNorm()(h, b), b),
}
MIXING = {
    "a mean over the batch": lambda h, b, _: gnn.global_max_pool(h - h.mean(0), b),
    "a sum without the batch": lambda h, b, _: h.sum(0, keepdim=True),
    "a threshold on nodes": lambda h, b, e: gnn.global_add_pool(
        h * (degrees(h, e) > len(h) - 3), b
    ),
    "the number of nodes": lambda h, b, _: gnn.global_add_pool(h, b) / len(h),
    "a branch on few edges": lambda h, b, e: (
        gnn.global_add_pool(h, b) * (1 if e.size(1) > 8 else -1)
    ),
}


@pytest.mark.parametrize("name", [*APART, *MIXING])
def test_graphs_are_batched_only_if_they_stay_apart(name):
    shapes = [nx.cycle_graph(5), nx.wheel_graph(7), nx.path_graph(8), *map(nx.star_graph, (8, 9))]
    dataset = ga.load_dataset([as_data(shape) for shape in shapes])
    victim = bind(Pooling((APART | MIXING)[name]), dataset)
    pairs = [(i, pair) for i in range(3) for pair in itertools.combinations(shapes[i], 2)]
    targets = np.array([i for i, _ in pairs])
    batch = stack_flips([edge_flips(np.add(pair, dataset.graph.parts[i])) for i, pair in pairs])
    expected = WholeModel(victim.model, dataset).scores(targets, batch)
    np.testing.assert_allclose(victim.scores(targets, batch), expected, atol=1e-4)
    assert (victim.forms.tracer.program is None) == (name in MIXING and "branch" not in name)
    if name in APART:
        assert isinstance(victim.backend, ReplayedBatches)
        np.testing.assert_allclose(victim.backend.scores(targets, batch), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("layer", "line"),
    [
        (LOCAL["gat"], "queries run on spliced subgraphs; true gradients"),
        (
            GRAPH_WIDE["GraphNorm"],
            "the whole graph, because of scatter_add in GraphNorm; true grad",
        ),
        (TRAPS["the mean degree"], "the whole model, because of arithmetic or a branch on the"),
        (TRAPS["NumPy in a try block"], "a surrogate's gradients, because of numpy in caught"),
    ],
)
def test_one_line_says_what_a_model_got_and_why(layer, line, capsys):
    make(dataset=dataset_of(sparse_graph()), victim=stack_of([layer]))
    (said,) = [row for row in capsys.readouterr().err.splitlines() if "queries" in row]
    assert line in said


def test_an_own_model_stays_fast_after_pickling():
    data = small_data()
    env = make(dataset=data, victim=fitted(Net(), data))
    expected = ga.evaluate(env, "gradient", targets="sample:5")
    twin = pickle.loads(pickle.dumps(env))
    assert isinstance(twin.unwrapped.problem.victim.backend, Spliced)
    assert ga.evaluate(twin, "gradient", targets="sample:5").cases == expected.cases
