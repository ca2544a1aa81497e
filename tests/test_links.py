import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import DRIFT, apply_edits, as_data, graphs, legal_pick, make, make_vec
from scipy.stats import mannwhitneyu

import graphattack_env as ga
from graphattack_env.attacks.random import random_flips
from graphattack_env.core.flips import edge_flips, no_flips, stack_flips
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.evolvegcn import EvolveGCN
from graphattack_env.victims.model import Model
from graphattack_env.victims.victim import Victim

VICTIMS = ["evolvegcn-h", "evolvegcn-o", "gcn"]


def linked(victim="evolvegcn-h", **keywords):
    return make("LinkEdgeFlip", victim=f"{victim}:epochs=15", **keywords)


def common_neighbours(xs, edge_indices, pairs):
    matrix = torch.zeros(len(xs[-1]), len(xs[-1]))
    for edges in edge_indices:
        matrix[tuple(edges[:, (edges < len(matrix)).all(dim=0)])] = 1
    return (matrix[pairs[0]] * matrix[pairs[1]]).sum(1) - 1.5


@st.composite
def histories(draw):
    """Five snapshots of differing sizes, each with a link and a gap among its first three nodes."""
    snapshots = [draw(graphs(least=3, most=6)) for _ in range(5)]
    for graph in snapshots:
        graph.add_edge(0, 1)
    return snapshots, ga.load_history([as_data(graph) for graph in snapshots], history=2)


@settings(max_examples=40)
@given(histories(), st.sampled_from([0, 1, None]), st.sampled_from([2, None]), st.data())
def test_moves_stay_in_a_snapshot_and_spare_the_target_pair(history, radius, hops, data):
    (snapshots, dataset), expected = history, set()
    graph, target = dataset.graph, data.draw(st.integers(0, dataset.task.num_cases - 1))
    future, u, v = dataset.task.case_id(target)
    for t in (future - 2, future - 1):
        far = dict(nx.all_pairs_shortest_path_length(snapshots[t]))
        for a, b in itertools.combinations(snapshots[t], 2):
            away = min(far.get(end, {}).get(w, np.inf) for end in (u, v) for w in (a, b))
            short = hops is None or far[a].get(b, np.inf) <= hops
            if {a, b} != {u, v} and short and (radius is None or away <= radius):
                expected.add(frozenset([(t, a), (t, b)]))
    threat = Threat(dataset.task, hops=hops, radius=radius)
    everything = edge_flips(list(itertools.combinations(range(graph.num_nodes), 2)))
    for pairs in (
        threat.moves(target, no_flips())[:, 0],
        everything[threat.allows(target, everything[:, None])],
    ):
        assert len(pairs) == len(expected)
        assert {frozenset(graph.ids[pair[:2]]) for pair in pairs} == expected


@settings(max_examples=25)
@given(histories(), st.sampled_from(["gru", "lstm", "static"]))
def test_queries_equal_the_plain_model_on_small_histories(history, cell):
    torch.manual_seed(0)
    dataset, network = history[1], EvolveGCN(3, cell).double().requires_grad_(False)
    forms = Forms(Model.of_ours(network, dataset), layers=network)
    assert_fast_equals_plain(Victim(cell, dataset, forms), 3)


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize("budget", [1, 4])
def test_queries_equal_the_plain_model(victim, budget):
    assert_fast_equals_plain(linked(victim).unwrapped.problem.victim, budget)


def assert_fast_equals_plain(victim, budget):
    task, compiled = victim.dataset.task, victim.backend
    threat, rng = Threat(task, budget, hops=None), np.random.default_rng(0)
    targets = rng.integers(task.num_cases, size=min(40, task.num_cases))
    flips = [random_flips(threat, target, rng) for target in targets]
    expected = [victim.plain(*query) for query in zip(targets, flips, strict=True)]
    assert np.allclose(compiled.scores(targets, stack_flips(flips)), expected, atol=1e-9)


@pytest.mark.parametrize(("victim", "matters"), [("evolvegcn-h", True), ("evolvegcn-o", False)])
def test_whether_an_earlier_snapshot_matters(victim, matters):
    problem = linked(victim).unwrapped.problem
    graph, target = problem.dataset.graph, problem.dataset.test[0]
    moves = problem.threat.moves(target, no_flips())
    early = moves[graph.part_of(moves[:, 0, 0]) < problem.task.case_id(target)[0] - 1][::5]
    changes = [problem.victim.plain(target, move) - problem.victim.clean[target] for move in early]
    assert len(changes) > 20
    assert (np.abs(changes).max() > 1e-9) == matters


@pytest.mark.parametrize("victim", VICTIMS)
def test_victims_learn(victim):
    problem = linked(victim).unwrapped.problem
    scores, y = (
        problem.victim.clean[problem.dataset.test, 1],
        problem.dataset.y[problem.dataset.test],
    )
    assert mannwhitneyu(scores[y == 1], scores[y == 0])[0] / (y.sum() * (1 - y).sum()) > 0.7


def test_nothing_from_the_future_reaches_the_victim_or_the_attacker():
    snapshots = ga.to_pyg(ga.load_history(DRIFT))
    other = [*snapshots[:-1], as_data(nx.gnm_random_graph(40, 90, seed=0))]
    envs = [linked(dataset=given) for given in (snapshots, other)]
    first, second = (env.unwrapped.problem for env in envs)
    assert first.victim.model.digest == second.victim.model.digest
    times = [
        [first.task.case_id(t)[0] for t in first.dataset.cases(s)] for s in ("train", "val", "test")
    ]
    assert max(times[0]) < min(times[1]) <= max(times[1]) < min(times[2])
    options = {"target": first.task.case_id(first.dataset.val[0])}
    seen = [env.reset(options=options)[0] for env in envs]
    assert all(np.array_equal(seen[0][key], seen[1][key]) for key in seen[0])
    assert max(t for t, _ in envs[0].unwrapped.window()) == options["target"][0] - 1


def test_an_own_model_reports_and_exports(tmp_path):
    env = make("LinkEdgeFlip", dataset=DRIFT, victim=common_neighbours)
    table = ga.compare(env, ["gradient", "random-search"], targets="sample:20", max_queries=30)
    assert table["gradient"].knowledge == "white box"
    report, snapshots = table["random-search"], ga.to_pyg(ga.load_history(DRIFT))
    assert report.successes
    for case in report.attacked:
        t, *pair = case.target
        edges = [
            apply_edits(
                snapshots[s].edge_index, [(k, u[1], v[1]) for k, u, v in case.edits if u[0] == s]
            )
            for s in range(t - 5, t)
        ]
        exported = case.to_pyg()
        assert [set(map(tuple, e.T.tolist())) for e in edges] == [
            set(map(tuple, data.edge_index.T.tolist())) for data in exported
        ]
        score = common_neighbours([data.x for data in exported], edges, torch.tensor([pair]).T)
        assert case.attacked_label == ("link" if score > 0 else "no link")
    table.save(tmp_path)
    edits = pd.read_csv(tmp_path / "random-search.edits.csv")
    assert (edits.snapshot < edits.target_snapshot).all()
    assert list(report.cases[0].edge_table()) == ["snapshot", "source", "target"]
    again = ga.replay(env, tmp_path / "random-search.report.json")
    assert [case.outcome for case in again.cases] == [case.outcome for case in report.cases]


@pytest.mark.parametrize(
    ("victim", "cause"),
    [
        (lambda xs, edges, pairs: torch.randn(pairs.shape[1]), "different outputs"),
        (lambda xs, edges, pairs: xs[-1][pairs[0], 0], "ignores the edges"),
        (lambda x, edge_index: x, "f.xs, edge_indices, pairs"),
        ("evolvegcn", "Did you mean"),
    ],
)
def test_unusable_link_models(victim, cause):
    with pytest.raises(ValueError, match=cause):
        make("LinkEdgeFlip", victim=victim)


def test_vector_episodes_and_agents():
    envs, rng = make_vec("LinkEdgeFlip", 4, budget=2), np.random.default_rng(0)
    masks = envs.reset(seed=0)[0]["action_mask"]
    for _ in range(4):
        observation, _, done, _, info = envs.step(
            [legal_pick({"action_mask": m}, rng) for m in masks]
        )
        masks = observation["action_mask"]
    assert done.all()
    assert info["queries"].tolist() == [1] * 4
    assert ga.evaluate(envs, ga.train(envs, episodes=200), targets="sample:9").edits == 2


RATINGS = [
    (f"{u:03}", f"{(u * day + 1) % 9:03}", day) for day in range(1, 7) for u in range(3 + day)
]


@pytest.mark.parametrize(
    ("head", "line", "options"),
    [
        ("", "{0},{1},5,{3}\n", {"period": 86400}),
        (
            "\ufeffExported ratings\n\nWhen;Target;Source\r\n",
            "2024-03-0{2};{1};{0}\r\n",
            {"time": "when"},
        ),
        ("a b time\n", "{0} {1} 2024-03-0{2}T12:00:00+02:00\n", {"period": "1D"}),
    ],
)
def test_tables_of_timed_edges(tmp_path, head, line, options):
    rows = [line.format(*row, 1_700_000_000 + 86400 * row[2]) for row in reversed(RATINGS)]
    (tmp_path / "edges.csv").write_text(head + "".join(rows), newline="")
    snapshots = ga.to_pyg(ga.load_history(tmp_path / "edges.csv", **options))
    assert len(snapshots) == 6
    for day, data in enumerate(snapshots, 1):
        edges = {frozenset(data.node_ids[v] for v in pair) for pair in data.edge_index.T.tolist()}
        assert edges == {
            frozenset(row[:2]) for row in RATINGS if row[2] == day and row[0] != row[1]
        }
        assert set(data.node_ids) == {v for row in RATINGS if row[2] <= day for v in row[:2]}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("source,target,time\n1,2,03/04/2024\n", {}, "line 2.*not a time"),
        ("source,target,when\n1,2,5\n", {}, "time="),
        ("1,2\n2,3\n", {}, "three columns"),
        ("1,2,0\n2,3,9999999999\n", {"period": 1}, "snapshots"),
        ("1,2,0\n2,3,1\n", {}, "has 2 snapshots"),
    ],
)
def test_bad_histories_say_why(tmp_path, text, options, cause):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        ga.load_history(tmp_path / "edges.csv", **options)
