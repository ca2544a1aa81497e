"""Directions, loops, repeats, weights and attributes reach the model, whatever answers a query."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import make, small_data
from layers import LOCAL, stack_of
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, HeteroData
from valued import NEW, READERS, WIDTH, Reader, all_edits, edited, random_graph, rich_graphs

import graphattack_env as ga
from graphattack_env.core.flips import no_flips, stack_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.moves.edits import from_edits
from graphattack_env.victims import gradients
from graphattack_env.victims.backends.replayed import Replayed, ReplayedBatches
from graphattack_env.victims.backends.spliced import Spliced
from graphattack_env.victims.gradients import GAINS, Relaxed, WhiteBox

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
ANYWHERE = {"hops": None, "radius": None, "new_edge": NEW}
some_readers = st.lists(st.sampled_from(list(READERS)), min_size=1, max_size=2)


def edit_sets(data, directed, budget):
    flips = all_edits(data, directed)
    return [edits for size in range(1, budget + 1) for edits in itertools.combinations(flips, size)]


@settings(max_examples=20)
@given(rich_graphs(most=5), some_readers, st.booleans())
@torch.no_grad()
def test_exhaustive_equals_brute_force_on_nodes(data, names, directed):
    model, budget = Reader(names).eval(), 2 if data.num_nodes == 4 else 1
    env = make(dataset=data, victim=model, directed=directed, budget=budget, **ANYWHERE)
    report, clean = ga.evaluate(env, "exhaustive"), model(data).argmax(1)
    sets = edit_sets(data, directed, budget)
    changed = torch.stack([model(edited(data, e, directed)).argmax(1) != clean for e in sets])
    assert report.exact
    assert [case.fooled for case in report.cases] == changed.any(dim=0).tolist()
    for case in report.cases:
        outputs = model(edited(data, case.edits, directed))[case.target]
        assert case.attacked_output == pytest.approx(outputs.tolist(), abs=1e-5)


@settings(max_examples=8)
@given(st.lists(rich_graphs(most=5), min_size=3, max_size=3), some_readers, st.booleans())
@torch.no_grad()
def test_exhaustive_equals_brute_force_on_graphs(graphs, names, directed):
    model = Reader(names, pool=gnn.global_add_pool).eval()
    env = make("GraphEdgeFlip", dataset=graphs, victim=model, directed=directed, **ANYWHERE)
    assert isinstance(env.unwrapped.problem.victim.backend, ReplayedBatches)
    for case, data in zip(ga.evaluate(env, "exhaustive").cases, graphs, strict=True):
        others = [edited(data, edits, directed) for edits in edit_sets(data, directed, 1)]
        labels = model(Batch.from_data_list(others)).argmax(1)
        assert case.fooled == bool((labels != case.clean_label).any())


def mixed_edits(data, directed, target, rng):
    """An addition each way, a removal at the target and one elsewhere."""
    edits = all_edits(data, directed)
    other = next(
        e for e in rng.permutation(np.array(edits, object)) if e[0] == "add" and target in e[1:]
    )
    removals = [edit for edit in edits if edit[0] == "remove"]
    chosen = [e for e in edits if set(e[1:]) == set(other[1:])]
    return list(
        dict.fromkeys([*chosen, *[e for e in removals if target in e[1:]][:1], removals[target]])
    )


def assert_queries_and_slopes_are_the_models(data, model, directed, backend=Spliced):
    env = make(dataset=data, victim=model, directed=directed, budget=4, **ANYWHERE)
    problem, rng, targets = env.unwrapped.problem, np.random.default_rng(0), np.arange(0, 30, 5)
    assert isinstance(problem.victim.backend, backend)
    edits = [mixed_edits(data, directed, target, rng) for target in targets]
    flips = [from_edits(problem.task, t, some) for t, some in zip(targets, edits, strict=True)]
    with torch.no_grad():
        expected = [
            model(edited(data, e, directed))[t] for t, e in zip(targets, edits, strict=True)
        ]
    found = problem.victim.backend.scores(targets, stack_flips(flips))
    np.testing.assert_allclose(found, np.array(expected), atol=1e-5)

    white_box = WhiteBox.of(problem.victim, problem.goal)
    for target, some, logits in zip(targets, flips, expected, strict=True):
        relaxed = Relaxed(white_box, target[None], np.zeros(1, int), GAINS["margin"], some)
        lead = float(logits[1:].max() - logits[0]) * white_box.scale
        assert relaxed.outcome(np.arange(len(some)))[0] == pytest.approx(lead, abs=1e-3)
        assert np.abs(relaxed.gradient(np.zeros(len(some)))).max() < 1e3


@pytest.mark.parametrize("name", READERS)
def test_a_layer_is_fast_and_white_box_on_any_arcs(name):
    data, model = random_graph(loops=8, repeats=9), Reader([name, name]).eval()
    assert_queries_and_slopes_are_the_models(data, model, directed=len(name) % 2 == 0)


@pytest.mark.parametrize(
    "name", ["dense gcn", "dense attention", "sparse mean", "undirected", "outgoing", "gat"]
)
def test_matrices_and_reversed_lists_know_the_directions(name):
    stack = stack_of([LOCAL[name]] * 2)
    assert_queries_and_slopes_are_the_models(
        random_graph(loops=8), lambda data: stack(data.x[:, :3], data.edge_index), directed=True
    )


def test_a_step_over_all_nodes_runs_on_the_whole_graph():
    reader = Reader(["gated", "gcn"]).eval()

    def centred(data):
        logits = reader(data)
        return logits - logits.mean(dim=0)

    assert_queries_and_slopes_are_the_models(
        random_graph(loops=4, repeats=4), centred, True, Replayed
    )


@pytest.mark.parametrize("victim", ["both directions", "gcn", "gat"])
def test_slopes_of_arcs_match_differences_with_and_without_the_tape(victim, monkeypatch):
    data = random_graph(keys=())
    data.y = torch.arange(30) % 3
    own = Reader([victim] * 2).eval() if victim == "both directions" else f"{victim}:epochs=5"
    problem = make(
        dataset=data, victim=own, directed=True, hops=None, radius=None
    ).unwrapped.problem
    white_box, flips = (
        WhiteBox.of(problem.victim, problem.goal),
        problem.threat.moves(0, no_flips())[:, 0],
    )
    state = np.zeros(len(flips), np.float32)
    state[::37] = 0.4

    def relaxed():
        return Relaxed(white_box, np.arange(30), problem.predictions, GAINS["ce"], flips)

    slopes = relaxed().gradient(state)
    monkeypatch.setattr(gradients, "TAPE_FROM", 0)
    assert relaxed().taped
    np.testing.assert_allclose(relaxed().gradient(state), slopes, atol=1e-4 * np.abs(slopes).max())
    some, problem = np.flatnonzero(state), relaxed()
    for place, step in enumerate(torch.eye(len(some))[:6] / 100):
        ahead, behind = (
            sum(problem._gains(problem._logits(some, 0.4 + s[None], None))) for s in (step, -step)
        )
        assert slopes[some[place]] == pytest.approx(50 * float(ahead - behind), rel=0.05, abs=2e-4)


@pytest.mark.parametrize("takes_graph", [False, True])
def test_new_edge_may_be_a_function_of_its_ends(takes_graph):
    graphs = [random_graph(8, 9, both_ways=True, keys=["edge_attr"], seed=i) for i in range(6)]
    model = Reader(["gine", "gine"], pool=gnn.global_add_pool).eval()

    def of_graph(graph, u, v):
        assert graph.y is None
        return {"edge_attr": (graph.x[u] - graph.x[v])[:3]}

    def of_numbers(u, v):
        return {"edge_attr": torch.tensor([u, v, 1.0])}

    new_edge = of_graph if takes_graph else of_numbers
    env = make(
        "GraphEdgeFlip", dataset=graphs, victim=model, new_edge=new_edge, edits="add", budget=2
    )
    for report in ga.compare(env, ["random", "gradient", "exhaustive"]):
        for case in report.cases:
            data = graphs[case.target]
            new = (lambda u, v, d=data: of_graph(d, u, v)) if takes_graph else of_numbers
            expected = model(Batch.from_data_list([edited(data, case.edits, False, new)]))[0]
            assert case.attacked_output == pytest.approx(expected.tolist(), abs=1e-4)
            assert torch.allclose(
                model(Batch.from_data_list([case.to_pyg()]))[0], expected, atol=1e-4
            )


@pytest.mark.parametrize(
    ("new_edge", "cause"),
    [
        ({"edge_atr": [0, 1, 0]}, "Did you mean 'edge_attr'"),
        ({"edge_attr": [0, 1]}, r"shape \(2,\)"),
        ({"edge_type": 0.5}, "int64"),
        ({"edge_weight": float("nan")}, "finite"),
        ({"edge_weight": 1}, "reads edge_attr"),
        (lambda u, v: 1, "must return a dict"),
        (0.5, "must be a dict"),
    ],
)
def test_a_bad_new_edge_says_why(new_edge, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make(dataset=random_graph(), victim=Reader(["gated"]), new_edge=new_edge)


def test_a_new_edge_weighs_1_and_needs_no_value_that_the_model_ignores():
    data, model = random_graph(), Reader(["gcn"]).eval()
    report = ga.evaluate(make(dataset=data, victim=model, edits="add"), "random")
    assert "the model does not read edge_attr" in report.notes
    for case in report.cases:
        after = edited(data, case.edits, True, NEW | {"edge_weight": torch.tensor(1.0)})
        assert case.attacked_output == pytest.approx(model(after)[case.target].tolist(), abs=1e-5)
    assert "edge_attr" not in report.cases[0].to_pyg()


def test_a_flip_is_one_arc_by_default_only_for_your_model_on_a_directed_graph():
    one_way, both_ways = random_graph(keys=()), random_graph(both_ways=True, keys=())
    one_way.y = torch.arange(30) % 2
    for data, victim, directed in (
        (one_way, Reader(["sage"]), True),
        (both_ways, Reader(["sage"]), False),
        (one_way, "gcn:epochs=2", False),
    ):
        assert (
            "directed" in str(ga.evaluate(make(dataset=data, victim=victim), "none").heading())
        ) == directed


def test_a_matrix_holds_the_weights_in_the_row_of_the_source():
    data, seen = random_graph(keys=["edge_weight"], loops=3), []

    def model(x, adj):
        seen.append(adj.to_dense().detach())
        return adj.to_dense() @ x

    make(dataset=data, victim=model)
    expected = torch.zeros(30, 30).index_put(tuple(data.edge_index), data.edge_weight)
    assert torch.equal(seen[0], expected)


@pytest.mark.parametrize("name", ["gcn", "sage", "gin", "gat", "s2v"])
def test_a_built_in_victim_takes_directions_and_weights_when_asked(name):
    data = random_graph(keys=["edge_weight"], loops=3, repeats=3)
    data.y = torch.arange(30) % 3
    plain = ga.evaluate(make(dataset=data, victim=f"{name}:epochs=3"), "none")
    assert any("weighted=true" in note for note in plain.notes)

    new = {"edge_weight": NEW["edge_weight"]}
    env = make(dataset=data, victim=f"{name}:epochs=3", directed=True, new_edge=new, budget=2)
    problem = env.unwrapped.problem
    model, simple = problem.victim.model.function, ga.to_pyg(problem.dataset)
    assert isinstance(problem.victim.backend, Spliced)
    assert (simple.num_edges, simple.is_directed()) == (70, True)
    assert simple.edge_weight.sum() == pytest.approx(
        data.edge_weight[data.edge_index.diff(dim=0)[0] != 0].sum()
    )
    for case in ga.evaluate(env, "gradient", targets=range(30)).attacked:
        after = edited(simple, case.edits, True)
        expected = model(after.x, after.edge_index, edge_weight=after.edge_weight)[case.target]
        assert case.attacked_output == pytest.approx(expected.tolist(), abs=1e-5)


def test_victims_on_other_directions_or_weights_are_not_taken_from_the_cache():
    data = random_graph(keys=["edge_weight"])
    data.y, digests = torch.arange(30) % 3, set()
    reverse, heavier = data.clone(), data.clone()
    reverse.edge_index, heavier.edge_weight = data.edge_index.flip(0), 9 * data.edge_weight
    for graph in (data, reverse, heavier):
        env = make(dataset=graph, victim="gcn:epochs=3,weighted=true", directed=True)
        digests.add(env.unwrapped.problem.victim.model.digest)
    assert len(digests) == 3


def test_jaccard_and_poisoning_keep_the_values_and_other_defenses_are_refused():
    data, model = random_graph(loops=5), Reader(["gated", "sage"]).eval()
    data.y = torch.arange(30) % 3
    env = make(dataset=data, victim=model, new_edge=NEW, defense="jaccard")
    for case in ga.evaluate(env, "gradient").attacked:
        after = edited(data, case.edits, True)
        alike = torch.cosine_similarity(*after.x[after.edge_index]) >= 0.01
        expected = model(after.edge_subgraph(alike))[case.target]
        assert case.attacked_output == pytest.approx(expected.tolist(), abs=1e-5)
    with pytest.raises(Mismatch, match=r"svd needs a simple.*simplify=True"):
        make(dataset=data, victim=model, new_edge=NEW, defense="svd")

    seen = []

    def train(model, data):
        seen.append(data)
        model(data).sum().backward()
        torch.optim.SGD(model.parameters(), 0.01).step()

    env = make(dataset=data, victim=model, new_edge=NEW, defense=train, poisoned=1)
    target = ga.evaluate(env, "none").attacked[0].target
    (case,) = ga.evaluate(env, "random", targets=[target]).cases
    assert seen[-1].edge_weight.sum() == pytest.approx(
        edited(data, case.edits, True).edge_weight.sum()
    )


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_features_reach_a_model_of_a_directed_graph(layout):
    data, layouts = random_graph(keys=["edge_weight"]), set()
    conv = gnn.GCNConv(WIDTH, 3)
    data.x = data.x.relu().to_sparse(layout=layout)

    def model(x, edge_index, edge_weight):
        layouts.add(x.layout)
        return conv(x, edge_index, edge_weight)

    assert ga.evaluate(make(dataset=data, victim=model), "gradient").knowledge == "white box"
    assert layouts == {layout}


def test_edits_of_arcs_replay_only_on_a_directed_threat():
    data, model = random_graph(keys=()), Reader(["sage"])
    report = ga.evaluate(make(dataset=data, victim=model), "gradient")
    assert ga.replay(make(dataset=data, victim=model), report).successes == report.successes > 0
    with pytest.raises(Mismatch, match="directed=True"):
        ga.replay(make(dataset=data, victim=model, directed=False), report)


@pytest.mark.parametrize("attack", ["nettack", "metattack"])
def test_attacks_on_undirected_surrogates_refuse_arcs(attack):
    name = "NodeEdgeFlip" if attack == "nettack" else "GlobalEdgeFlip"
    with pytest.raises(Mismatch, match="undirected"):
        ga.evaluate(make(name, dataset=small_data(), victim="gcn:epochs=2", directed=True), attack)


def test_hetero_data_is_refused_with_a_way_that_works():
    data = HeteroData()
    data["user"].x, data["item"].x = torch.eye(4, WIDTH), -torch.eye(4, WIDTH)
    for kind in ("buys", "returns"):
        data["user", kind, "item"].edge_index = torch.tensor([[0, 1, 2], [len(kind) % 4, 1, 2]])
    with pytest.raises(TypeError, match=r"HeteroData.*to_homogeneous"):
        make(dataset=data)
    env = make(
        dataset=data.to_homogeneous(), victim=Reader(["relations"]), new_edge={"edge_type": 0}
    )
    assert ga.evaluate(env, "exhaustive").exact
