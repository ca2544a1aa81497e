"""New nodes: the threat, the episodes, the edits and what is made of them."""

import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import Net, as_data, by_degree, fitted, graphs, injected, make, small_data, wordy_data
from layers import LOCAL, stack_of

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips, flip_set, no_flips
from graphattack_env.core.injections import NO_LABEL, injections, value_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.threats.threat import IllegalEdits
from graphattack_env.wrappers import Poisoned

KARATE = {"dataset": "karate", "victim": "gcn:width=4"}


def tiny(graph, name="NodeInject", **keywords):
    return make(name, dataset=as_data(graph), victim=by_degree, **keywords).unwrapped


def threat_of(env):
    return env.unwrapped.problem.threat


def as_nodes(flips, nodes):
    """Each new node as its source and its partners, whatever its account."""
    partners = {}
    for partner, account, _ in flips.tolist():
        partners.setdefault(account, []).append(partner)
    return tuple(sorted((a % nodes, tuple(sorted(own))) for a, own in partners.items()))


def all_injections(nodes, partners, most, budget):
    """Straight from the definition."""
    subsets = [s for k in range(1, budget + 1) for s in itertools.combinations(partners, k)]
    kinds = sorted(itertools.product(range(nodes), subsets))
    for count in range(1, most + 1):
        for some in itertools.combinations_with_replacement(kinds, count):
            if sum(len(own) for _, own in some) <= budget:
                yield some


@pytest.mark.parametrize(("most", "budget"), [(1, 1), (1, 3), (2, 2)])
def test_exhaustive_equals_a_brute_force_on_the_users_own_model(most, budget):
    graph = nx.gnm_random_graph(9, 10, seed=3)
    data, model = as_data(graph), stack_of([LOCAL["gcn"], LOCAL["sage"]], seed=2)
    env = make("NodeInject", dataset=data, victim=model, inject=most, budget=budget)
    clean, breakable = model(data.x, data.edge_index).argmax(1), set()
    for target in graph:
        for some in all_injections(9, [target, *graph[target]], most, budget):
            edits = []
            for name, (source, partners) in enumerate(some, 9):
                edits += [("inject", name, data.x[source]), *(("add", name, v) for v in partners)]
            if model(*injected(data, edits))[target].argmax() != clean[target]:
                breakable.add(target)
                break
    report = ga.evaluate(env, "exhaustive")
    assert report.exact
    assert {case.target for case in report.cases if case.fooled} == breakable
    assert 0 < len(breakable) < 9


@settings(max_examples=25)
@given(graphs(least=3, most=5), st.integers(1, 2), st.integers(1, 3), st.sampled_from([0, 1, None]))
def test_the_enumeration_holds_every_injection_and_no_other(graph, most, budget, radius):
    graph.add_edge(0, 1)
    threat = threat_of(tiny(graph, inject=most, budget=budget, radius=radius))
    near = sorted(nx.single_source_shortest_path_length(graph, 0, radius))
    count, batches = threat.move.enumeration(threat.rules, 0)
    batches = list(batches)
    listed = [as_nodes(flips, len(graph)) for batch in batches for flips in batch]
    assert set(listed) == set(all_injections(len(graph), near, most, budget))
    assert len(listed) <= count
    assert all(threat.allows(0, batch).all() for batch in batches)


@settings(max_examples=60)
@given(graphs(least=3, most=6), st.integers(1, 3), st.sampled_from([0, 1, None]), st.data())
def test_masks_lists_and_observations_follow_the_definition(graph, most, radius, data):
    graph.add_edge(0, 1)
    n, controlled = (
        len(graph),
        data.draw(st.none() | st.sets(st.sampled_from(list(graph)), min_size=1)),
    )
    keywords = {} if controlled is None else {"controlled": [*controlled, *controlled] * n}
    env = tiny(graph, inject=most, budget=4, radius=radius, **keywords)
    observation, _ = env.reset(options={"target": 0})
    near = set(
        nx.single_source_shortest_path_length(graph, 0, radius) if radius is not None else graph
    )
    near &= controlled or near
    now, sources, ended = graph.copy(), [], False

    def pick(expected):
        nonlocal observation, ended
        assert observation in env.observation_space
        assert {env.window()[s] for s in np.flatnonzero(observation["action_mask"])} == expected
        node = data.draw(st.sampled_from(sorted(expected)))
        observation, _, ended, _, _ = env.step(env.window().index(node))
        return node

    while not ended and near:
        open_ends = {v: near - set(now[v]) for v in range(n, len(now))}
        copies = set(graph) if len(sources) < most else set()
        flips = env.episodes.flips(0)
        moves = threat_of(env).candidates(0, flips)
        assert len(moves) == len(copies) * len(near) + sum(map(len, open_ends.values()))
        assert len({flip_set(move) for move in moves}) == len(moves)
        assert all(threat_of(env).allows(0, np.vstack([flips, move])[None]) for move in moves)
        new = pick(copies | {v for v, ends in open_ends.items() if ends})
        if new < n:
            sources, new = [*sources, new], len(now)
        now.add_edge(new, pick(open_ends.get(new, near)))
        window, count = env.window(), observation["sizes"][1]
        shown = {
            frozenset((window[a], window[b]))
            for a, b in observation["edges"].reshape(-1, 2)[:count]
        }
        assert shown == set(map(frozenset, now.edges))
        rows = observation["nodes"].reshape(len(observation["action_mask"]), -1)[: len(window)]
        assert np.allclose(
            rows[:, env.columns.index("inverse_degree")], [1 / (1 + now.degree[v]) for v in window]
        )
    assert now.number_of_edges() - graph.number_of_edges() == min(4, most * len(near))
    x, edge_index = injected(as_data(graph), env.edits())
    assert torch.equal(x[n:], x[sources])
    assert set(map(tuple, edge_index.T.tolist())) == set(now.to_directed().edges)


def test_a_small_window_still_offers_the_sources_that_win():
    env = make("NodeInject", window=40).unwrapped
    optimum = [case.target for case in ga.evaluate(env, "exhaustive").cases if case.fooled]

    def wins(target, source):
        env.reset(options={"target": target})
        env.step(source)
        return env.step(0)[1] > 0

    assert np.mean([any(wins(target, slot) for slot in range(40)) for target in optimum]) > 0.8


@pytest.mark.parametrize(
    ("flips", "fault"),
    [
        (injections(np.array([0, 1, 1, 0]), np.array([5, 5, 6, 6]), NO_LABEL), "exceed the budget"),
        (injections(0, np.array([5, 6, 7]), NO_LABEL), "more nodes than `inject`"),
        (injections(np.array([0, 0]), 5, NO_LABEL), "edited twice"),
        (injections(33, 5, NO_LABEL), "outside the radius"),
        (injections(34, 5, NO_LABEL), "does not join"),
        (injections(np.array([0, 1]), 5, np.array([0, 1])), "two labels"),
        (injections(0, 5, 9), "no class"),
        (injections(0, -1, NO_LABEL), "no copy"),
        (np.vstack([value_flips(-1, np.ones(34)), injections(0, -1, NO_LABEL)]), "no copy"),
        (edge_flips([0, 1]), "kind of edit"),
    ],
)
def test_the_judge_refuses_what_the_threat_does_not_allow(flips, fault):
    threat = threat_of(make("NodeInject", **KARATE, inject=2, budget=3))
    with pytest.raises(IllegalEdits, match=fault):
        threat.check(np.zeros(1, int), flips[None])


def test_a_flip_environment_takes_no_injection():
    assert not threat_of(make(**KARATE)).allows(0, injections(0, 5, NO_LABEL)[None])[0]


def attack_with(row):
    return lambda case: [("inject", "mine", row), ("add", case.target, "mine")]


@pytest.mark.parametrize("sparse", [False, True])
def test_free_features_keep_the_range_the_sparsity_and_whole_numbers(sparse, monkeypatch):
    data = wordy_data()
    data.x[:, 0] = torch.linspace(-0.5, 2, len(data.x))
    most, model = int((data.x != 0).sum(1).float().mean().ceil()), fitted(Net(), data)
    if sparse:
        data = ga.load_dataset(data)
        data = type(data)(**vars(data) | {"x": sp.csr_array(data.x)})
    env = make("NodeInject", dataset=data, victim=model, new_features="free")
    fine = [1.25, *[1] * (most - 1), *[0] * (32 - most)]
    case = ga.evaluate(env, attack_with(fine), targets="sample:9").attacked[0]
    assert case.to_pyg().x[-1].tolist() == list(case.edits[0][2]) == fine
    for column, value in [(0, 2.5), (0, -0.75), (1, 0.5), (31, 1)]:
        with pytest.raises(ValueError, match="range and average sparsity"):
            ga.evaluate(env, attack_with([*fine[:column], value, *fine[column + 1 :]]))
    with pytest.raises(ValueError, match=r"copies the features of an old one$"):
        ga.evaluate(make("NodeInject", dataset=data, victim=model), attack_with(fine))
    with pytest.raises(Mismatch, match="use inject-gradient"):
        ga.evaluate(env, "exhaustive")
    auto = ga.evaluate(env, "auto", targets="sample:30")
    assert auto.successes > 0 == auto.certified_accuracy


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([("inject", 3, "row")], "a node 3 already"),
        ([("inject", "a", "row")], "needs an edge"),
        ([("inject", "a", [1, 0])], "34 finite numbers"),
        ([("inject", "a", [np.nan] * 34)], "34 finite numbers"),
        ([("inject", "a", [0.5] * 34), ("add", "a", 0)], "break the rule"),
        ([("add", 0, 9)], "from a new node to an old one"),
        ([("inject", "a", "row"), ("inject", "b", "row"), ("add", "a", "b")], "to an old one"),
        ([("remove", 0, 1)], "leaves the old nodes alone"),
        ([("label", 0, 1)], "only a new node"),
        ([("inject", "a", "row"), ("label", "a", "cat")], "unknown class"),
    ],
)
def test_mistaken_edits_are_named(edits, message):
    env = make("NodeInject", **KARATE)
    row = env.unwrapped.problem.dataset.x[0]
    edits = [(word, a, row if b == "row" else b) for word, a, b in edits]
    with pytest.raises(ValueError, match=message):
        ga.evaluate(env, lambda _: edits)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("NodeEdgeFlip", {"inject": 2}, "inject is for NodeInject"),
        ("NodeEdgeFlip", {"new_features": "free"}, "new_features is for NodeInject"),
        ("NodeInject", {"inject": 0}, "inject"),
        ("NodeInject", {"inject": 10**9}, "the limit for this data"),
        ("NodeInject", {"hops": 2}, "radius limits"),
        ("NodeInject", {"edits": "remove"}, "only adds nodes"),
        ("NodeInject", {"feature_flips": True}, "not rewirings or new nodes"),
        ("NodeInject", {"new_edge": lambda u, v: {"edge_weight": 1}}, "give a dict"),
    ],
)
def test_keywords_that_do_not_fit_are_refused(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        make(name, dataset="karate", **keywords)


def test_a_function_can_build_on_the_listed_moves():
    def twice(case):
        first = case.moves()[0]
        more = next(move for move in case.moves(first) if len(move) == 1)
        another = case.moves([*first, *more])[-1]
        return [*first, *more, *another]

    case = ga.evaluate(make("NodeInject", **KARATE, inject=2, budget=3), twice).attacked[0]
    assert [edit[:2] for edit in case.edits] == [
        ("inject", 34), ("add", 34), ("add", 34), ("inject", 35), ("add", 35)
    ]  # fmt: skip


@pytest.fixture(scope="module")
def named():
    """A graph with names, one of which looks like that of a new node."""
    data, graph = small_data(), nx.Graph()
    names = ["new-1", *(f"n{v}" for v in range(1, 200))]
    for name, x, y in zip(names, data.x.numpy(), data.y.tolist(), strict=True):
        graph.add_node(name, x=x, y="abcd"[y])
    graph.add_edges_from((names[u], names[v]) for u, v in data.edge_index.T.tolist())
    return graph


@pytest.mark.parametrize("features", ["copied", "free"])
@pytest.mark.parametrize("name", ["NodeInject", "GlobalInject"])
def test_reports_exports_and_pictures_show_the_new_nodes(name, features, named, tmp_path):
    env = make(name, dataset=named, inject=2, budget=4, new_features=features)
    table = ga.compare(env, ["inject-gradient", "random"], targets="sample:30")
    table.save(tmp_path)
    report = ga.load_report(tmp_path / "inject-gradient.report.json", env)
    assert report.cases == table[0].cases == ga.replay(env, report).cases
    case = max(report.cases, key=lambda case: len(case.edits))
    word, node, row = case.edits[0]
    assert (word, node, case.edits[1][:2]) == ("inject", "new-new-1", ("add", node))

    data, graph, clean = case.to_pyg(), case.to_networkx(), ga.to_pyg(env.unwrapped.problem.dataset)
    assert torch.equal(data.x[200], torch.tensor(row))
    assert torch.equal(data.x[:200], clean.x)
    assert (data.node_ids[200], data.y[200], data.test_mask[200]) == (node, -1, False)
    added = {frozenset(edit[1:]) for edit in case.edits if edit[0] == "add"}
    assert set(map(frozenset, graph.edges)) == set(map(frozenset, named.edges)) | added
    assert added <= set(map(frozenset, case.edge_table().to_numpy().tolist()))
    assert graph.nodes[node]["x"].tolist() == list(row)

    texts = [text.get_text() for text in case.plot().axes[0].texts]
    remark = "(copy of n" if features == "copied" else "(new)"
    assert any(text.startswith("new-new-") and remark in text for text in texts)
    cells = pd.read_csv(tmp_path / "inject-gradient.edits.csv").query("edit == 'inject'").v
    columns, values = zip(*(cell.split(":") for cell in cells.iloc[0].split()), strict=True)
    first = next(case for case in report.cases if case.edits).edits[0][2]
    assert np.array_equal(np.float32(values), np.float32(first)[list(map(int, columns))])
    assert "new nodes with" in (tmp_path / "report.html").read_text("utf-8") + str(table)


def test_replay_takes_the_first_moves_and_refuses_other_moves():
    env = make("GlobalInject", inject=3, budget=12)
    report = ga.evaluate(env, "inject-gradient")
    (case,) = ga.replay(env, report, first=5).cases
    assert case.edits == report.cases[0].edits[:7]
    assert ga.replay(env, report, first=0).cases[0].edits == []
    with pytest.raises(Mismatch, match="whose moves differ"):
        ga.replay(make("GlobalEdgeFlip"), report)
    with pytest.raises(IllegalEdits, match="more nodes than"):
        ga.replay(make("GlobalInject", inject=2, budget=12), report)


def test_a_wide_row_is_stored_without_its_zeros(tmp_path):
    data = wordy_data()
    data.x = torch.nn.functional.pad(data.x, (0, 3000))
    report = ga.evaluate(make("NodeInject", dataset=data), "random", targets="sample:9")
    report.save(tmp_path / "report.json")
    edit = next(
        c for c in json.loads((tmp_path / "report.json").read_text())["cases"] if c["edits"]
    )["edits"][0]
    assert edit[2]["width"] == 3032 > 32 > len(edit[2]["values"])
    assert len(repr(report.attacked[0].edits)) < 200


def test_under_poisoning_the_victim_trains_on_the_new_nodes_with_their_labels():
    seen = []

    class Learner(Net):
        def __init__(self):
            super().__init__()

        def fit(self, data):
            seen.append(data)
            fitted(self, data)

    env = Poisoned(make("GlobalInject", victim=Learner, inject=3, budget=9), seeds=1)
    (case,) = ga.evaluate(env, "random").cases
    labels = [edit[2] for edit in case.edits if edit[0] == "label"]
    x, edge_index = injected(small_data(), case.edits)
    assert torch.equal(seen[-1].x, x)
    assert sorted(seen[-1].edge_index.T.tolist()) == sorted(edge_index.T.tolist())
    assert seen[-1].y[200:].tolist() == labels == case.to_pyg().y[200:].tolist()
    assert seen[-1].train_mask[200:].tolist() == [True] * 3


def test_a_label_is_picked_as_a_node_that_is_predicted_to_have_it():
    env = make("GlobalInject", victim="gcn:epochs=20", poisoned=1, budget=2).unwrapped
    env.reset(seed=0)
    predictions = env.problem.predictions[env.window()]
    labels = np.flatnonzero(env.step(7)[0]["action_mask"])
    assert sorted(predictions[labels]) == [0, 1, 2, 3]
    env.step(labels[2])
    env.step(9)
    assert np.flatnonzero(env.step(200)[0]["action_mask"]).tolist() == [200]
    assert env.edits()[1] == ("label", 200, predictions[labels[2]])


@pytest.mark.parametrize(
    "keywords", [{"inject": 2, "budget": 3}, {"poisoned": 1, "inject": 2, "budget": 3}]
)
def test_an_attack_plays_its_edits_pick_by_pick(keywords):
    env = make("NodeInject", victim="gcn:epochs=20", window=12, split="test", **keywords)
    player = ga.as_agent(env, "random")
    for case in ga.evaluate(env, "random", targets="sample:3").attacked:
        (observation, _), done = env.reset(options={"target": case.target}), False
        while not done:
            observation, _, done, _, _ = env.step(player.act(observation))
        assert env.unwrapped.edits() == case.edits


def test_allow_sees_the_new_nodes_and_all_obey_it():
    def leaves_with_a_high_first_feature(graph):
        is_new = graph.edge_index[0] >= 200
        return bool((graph.x[200:, 0] > 0).all()) and int(is_new.sum()) == graph.num_nodes - 200

    env = make("NodeInject", inject=2, budget=3, window=20, allow=leaves_with_a_high_first_feature)
    table = ga.compare(env, ["random", "inject-gradient", "beam:queries=90"], targets="sample:6")
    assert all(report.edits > 0 for report in table)
    (observation, _), done = env.reset(seed=0), False
    while not done:
        observation, _, done, _, _ = env.step(env.action_space.sample(observation["action_mask"]))
    edits = env.unwrapped.edits()
    assert [edit[0] for edit in edits] == ["inject", "add"] * 2
    assert edits[0][2][0] > 0 < edits[2][2][0]


def test_an_audit_bounds_injections_beside_flips(tmp_path):
    threats, data = ["direct", "inject", "global-inject"], small_data()
    audit = ga.audit(
        data, fitted(Net(), data), threats=threats, budgets=[1, 2, 0.05], inject=1, out=tmp_path
    )
    one, two = audit["inject", 1], audit["inject", 2]
    assert one.exact and two.exact
    assert one.clean_accuracy > one.attacked_accuracy >= two.attacked_accuracy
    assert audit["global-inject", 0.05].successes > 0
    assert (
        audit.cases.query("threat == 'inject'").edits.str.contains(r"inject 200; add \(200, ").any()
    )
    assert 'class="new"' in (tmp_path / "report.html").read_text("utf-8")
    assert ga.load_audit(tmp_path)["inject", 2].cases == two.cases


def test_a_study_takes_the_keywords_and_verifies_its_edits(tmp_path, in_process):
    from graphattack_env.studies.running import verify

    (tmp_path / "study.toml").write_text(
        'env = "GlobalInject-v0"\ndatasets = ["sbm:nodes=200"]\ninject = 3\nnew_features = "free"\n'
        'budgets = [30]\nattacks = ["random", "inject-gradient", "pgd"]'
    )
    table = ga.run_study(tmp_path / "study.toml", tmp_path / "out").table.set_index("attack")
    assert table.attacked_accuracy["inject-gradient"] < table.attacked_accuracy["random"] - 0.1
    assert verify(tmp_path / "study.toml", tmp_path / "out") == (2, [])


def test_no_flips_are_no_edits():
    assert threat_of(make("NodeInject")).to_edits(0, no_flips()) == []
