"""Arcs, controlled nodes and `allow`, in lists of moves, masks, attacks and the judge."""

import itertools
import warnings

import networkx as nx
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import (
    DRIFT,
    FLIP_ALGORITHMS,
    OTHERS,
    SMALL,
    as_data,
    by_degree,
    make,
    make_vec,
    wordy_data,
)
from test_attacks import suited
from valued import rich_graphs

import graphattack_env as ga
from graphattack_env.core.flips import no_flips
from graphattack_env.threats.threat import IllegalEdits


def counts_arcs(x, edge_index):
    return torch.stack([x[:, 0], edge_index.flatten().bincount(minlength=len(x)) - 2.5], dim=1)


def by_chance(graph):
    """A test without any structure, which refuses a third of all graphs."""
    return hash(frozenset(map(tuple, graph.edge_index.T.tolist()))) % 3 > 0


def defined_moves(data, target, done, rewire, threat):
    """The legal moves after the flips `done`, straight from their definitions."""
    directed, controlled, allow = (threat[key] for key in ("directed", "controlled", "allow"))
    clean = nx.DiGraph() if directed else nx.Graph()
    clean.add_nodes_from(range(data.num_nodes))
    clean.add_edges_from((u, v) for u, v in data.edge_index.T.tolist() if u != v)
    distance = dict(nx.all_pairs_shortest_path_length(clean.to_undirected()))
    key = tuple if directed else frozenset

    def is_legal(u, v):
        hops, radius, edits = threat["hops"], threat["radius"], threat["edits"]
        near = radius is None or min(distance[target].get(w, 99) for w in (u, v)) <= radius
        short = hops is None or distance[u].get(v, 99) <= hops
        kind = edits != "add" if clean.has_edge(u, v) else edits != "remove" and short
        owned = controlled is None or u in controlled or (not directed and v in controlled)
        return near and kind and owned and key((u, v)) not in map(key, done)

    def is_allowed(flips):
        arcs, twin = set(map(tuple, data.edge_index.T.tolist())), data.clone()
        for u, v in flips:
            own = {(u, v)} if directed else {(u, v), (v, u)}
            arcs = arcs - own if clean.has_edge(u, v) else arcs | own
        twin.edge_index = torch.tensor(list(arcs)).reshape(-1, 2).T
        return allow is None or allow(twin)

    now = clean.copy()
    for u, v in done:
        now.remove_edge(u, v) if clean.has_edge(u, v) else now.add_edge(u, v)
    moves = [(pair,) for pair in itertools.permutations(clean, 2)]
    if rewire:
        moves = [
            ((a, b), (a, c))
            for a, b, c in itertools.permutations(clean, 3)
            if now.has_edge(a, b) and not now.has_edge(a, c) and any(c in now[w] for w in now[a])
        ]
    legal = (m for m in moves if all(is_legal(*p) for p in m) and is_allowed([*done, *m]))
    return {tuple(map(key, move)) for move in legal}


@st.composite
def threats(draw, rewire):
    return {
        "directed": draw(st.booleans()),
        "controlled": draw(st.none() | st.lists(st.integers(0, 3), min_size=1, max_size=2)),
        "allow": draw(st.sampled_from([None, by_chance])),
        "edits": "both" if rewire else draw(st.sampled_from(["both", "add", "remove"])),
        "hops": draw(st.sampled_from([2, 3, None])),
        "radius": draw(st.sampled_from([0, 1, None])),
    }


def moves_by_masks(env, target, picks, size):
    """Every way to finish the next move, as nodes, by trying each pick that a mask offers."""
    observation, _ = env.reset(options={"target": target})
    done = False
    for pick in picks:
        observation, _, done, *_ = env.step(pick)
    if done or env.unwrapped.episodes.buffers.status["stuck"][0]:
        assert len(picks) % size == 0  # no pick leads into a dead end
        return []
    slots = np.flatnonzero(observation["action_mask"]).tolist()
    if (len(picks) + 1) % size == 0:
        return [[*picks, slot] for slot in slots]
    return [line for slot in slots for line in moves_by_masks(env, target, [*picks, slot], size)]


@settings(max_examples=60)
@given(rich_graphs(), st.booleans(), st.data())
def test_lists_masks_and_the_judge_follow_the_definitions(data, rewire, draws):
    threat, size = draws.draw(threats(rewire)), 2 + rewire
    name, key = (
        "NodeRewire" if rewire else "NodeEdgeFlip",
        tuple if threat["directed"] else frozenset,
    )
    env = make(
        name,
        dataset=data,
        victim=lambda x, e: counts_arcs(x, e) + torch.tensor([99, 0]),
        budget=2,
        **threat,
    )
    rules, picks, done = env.unwrapped.problem.threat, [], []
    for _ in range(2):
        expected = defined_moves(data, 1, done, rewire, threat)
        flips = rules.graph.flips(done) if done else no_flips()
        listed = [tuple(map(key, move)) for move in rules.moves(1, flips)[..., :2].tolist()]
        assert (set(listed), len(listed)) == (expected, len(expected))
        assert rules.count_candidates(1, flips) == len(rules.candidates(1, flips))

        lines, window = moves_by_masks(env, 1, picks, size), env.unwrapped.window()
        played = [
            [(window[line[-size]], window[slot]) for slot in line[1 - size :]] for line in lines
        ]
        assert {tuple(map(key, move)) for move in played} == expected

        for a, *others in itertools.permutations(range(data.num_nodes), size):
            move = [(a, other) for other in others]
            is_legal = rules.allows(1, rules.graph.flips([*done, *move])[None])[0]
            is_a_twin = rewire and not threat["directed"] and move not in played
            assert is_legal == (tuple(map(key, move)) in expected) or is_a_twin
        if not lines:
            return
        picks, done = lines[0], [*done, *played[0]]


def by_parities(graph):
    """It depends on the whole set of edits, and not on each alone."""
    return (graph.edge_index[0].bincount() % 3 == 0).sum() % 2 == 0 or graph.num_edges % 8 == 0


@pytest.mark.parametrize("name", SMALL | OTHERS)
@pytest.mark.parametrize("directed", [False, True])
def test_every_attack_obeys_and_none_gives_up(name, directed):
    data = (
        {"dataset": "families:graphs=90,nodes=10", "victim": "gin:epochs=40"}
        if "Graph" in name
        else {}
    )
    controlled = set(range(0, 10 if "Graph" in name else 40, 2))
    env = make(name, budget=2, directed=directed, controlled=controlled, allow=by_parities, **data)
    problem, refused = (
        env.unwrapped.problem,
        {"exhaustive", "none", *["nettack", "metattack"] * directed},
    )
    attacks = [a.replace("prbcd", "prbcd:block=200") for a in suited(name) if a not in refused]
    attacks = [
        f"{a}{',' if ':' in a else ':'}steps=8" if a.startswith(("pgd", "prbcd")) else a
        for a in attacks
    ]
    needs_an_edit_nearby = "Node" in name or "Inject" in name
    targets = sorted(controlled)[:8] if needs_an_edit_nearby else "sample:6"
    for report in ga.compare(env, attacks, targets=targets, max_queries=5):
        assert "allow by_parities" in str(report)
        assert report.edits > 0 or report.attack == "dice", report.attack
        for case in (case for case in report.cases if case.edits):
            graphs = case.to_pyg() if "Link" in name else [case.to_pyg()]
            times = {u[0] for _, u, _ in case.edits} if "Link" in name else {None}
            assert all(by_parities(g) for g in graphs if g.get("snapshot") in times)
            for _, *ends in (edit for edit in case.edits if edit[0] != "inject"):
                names = [problem.task.display.node_name(None, end) for end in ends]
                if "Inject" in name:
                    assert names[1] in controlled
                else:
                    assert controlled.intersection(names[: 1 if directed else 2])


def ring(**keywords):
    return make(
        dataset=as_data(nx.cycle_graph(12)), victim=by_degree, radius=0, hops=None, **keywords
    )


def test_the_judge_refuses_what_the_threat_does():
    for keywords, cause in (
        ({"controlled": [5]}, "no controlled node"),
        ({"controlled": [0], "directed": True}, "starts at none"),
        ({"allow": lambda graph: graph.num_edges >= 24}, "allow"),
    ):
        with pytest.raises(IllegalEdits, match=cause):
            ga.evaluate(ring(**keywords), lambda case: [("remove", 1, 0)], targets=[0])


def test_exhaustive_finds_edits_that_are_allowed_only_together():
    threat = {"radius": None, "hops": None, "budget": 2, "allow": lambda g: g.num_edges == 14}
    report = ga.evaluate(
        make(dataset=as_data(nx.cycle_graph(7)), victim=by_degree, **threat), "exhaustive"
    )
    assert (report.successes, report.edits, report.exact) == (7, 2, True)


@pytest.mark.parametrize("attack", ["gradient", "pgd", "prbcd:block=60", "integrated-gradients"])
def test_gradient_attacks_find_the_best_of_the_few_allowed_flips(attack):
    data = ga.to_pyg(make().unwrapped.problem.dataset)
    clean = set(map(tuple, data.edge_index.T.tolist()))

    def at_every_seventh(graph):
        return all(
            u % 7 == 0 or v % 7 == 0
            for u, v in clean.symmetric_difference(map(tuple, graph.edge_index.T.tolist()))
        )

    env = make(radius=0, hops=None, allow=at_every_seventh)
    found, optimum = ga.compare(env, [attack, "exhaustive"], targets="sample:25")
    assert found.successes >= 0.8 * optimum.successes > 4


@pytest.mark.parametrize("algorithm", FLIP_ALGORITHMS)
def test_every_agent_learns_the_direction_that_matters(algorithm):
    def by_arcs_in(x, edge_index):
        return edge_index[1].bincount(minlength=len(x)) != 1

    data = as_data(nx.cycle_graph(100, nx.DiGraph))
    data.x = torch.ones(100, 1)
    env = make(
        dataset=ga.load_dataset(data),
        victim=by_arcs_in,
        radius=0,
        hops=3,
        allow=lambda g: g.num_edges >= 100,
    )
    episodes = 9000 if algorithm.endswith("-paper") else 1500
    chance, learnt = ga.compare(env, ["random", ga.train(env, algorithm, episodes=episodes)])
    assert chance.success_rate < 0.75 < 0.9 < learnt.success_rate


def test_a_window_shows_the_controlled_nodes_however_far():
    env = make(dataset="sbm", radius=0, hops=None, controlled=[1990, 1995], window=16)
    assert ga.evaluate(env, "random", targets=[3]).cases[0].edits[0][2] in (1990, 1995)
    env.reset(options={"target": 3})
    observation, *_ = env.step(0)
    window = np.array(env.unwrapped.window())
    assert sorted(window[observation["action_mask"][: len(window)] == 1]) == [1990, 1995]


@pytest.mark.parametrize("directed", [False, True])
def test_draws_among_many_pairs_are_even(directed):
    threat = make(
        "GlobalEdgeFlip", controlled=range(100), directed=directed
    ).unwrapped.problem.threat
    pairs = threat.draw(0, 2000, np.random.default_rng(0))[:, 0, :2]
    share = 99 / 199 if directed else 4950 / 14950
    assert (pairs < 100).all(axis=1).mean() == pytest.approx(share, abs=0.04)


def test_feature_flips_are_at_controlled_nodes_and_pass_allow():
    data = wordy_data()

    def gains_no_word(graph):
        return (graph.x <= data.x).all()

    keywords = {"feature_flips": True, "edits": "none", "controlled": range(0, 200, 2)}
    env = make(dataset=data, allow=gains_no_word, budget=2, **keywords)
    edits = [
        e
        for report in ga.compare(env, ["random", "gradient"], targets="sample:5")
        for c in report.cases
        for e in c.edits
    ]
    assert edits
    assert all(node % 2 == 0 and data.x[node, column] == 1 for _, node, column in edits)


def test_vector_episodes_and_the_checker_get_the_same_masks():
    keywords = {"directed": True, "allow": by_chance, "controlled": range(0, 200, 2), "budget": 2}
    envs, env = make_vec("NodeEdgeFlip", 3, **keywords), make(**keywords)
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped, skip_render_check=True)
    many, _ = envs.reset(options={"targets": [4, 5, 6]})
    one, _ = env.reset(options={"target": 6})
    for _ in range(3):
        assert np.array_equal(many["action_mask"][2], one["action_mask"])
        many, *_ = envs.step(many["action_mask"].argmax(axis=1))
        one, *_ = env.step(one["action_mask"].argmax())


def test_a_graph_that_allow_refuses_as_it_is_gets_a_note():
    report = ga.evaluate(ring(allow=lambda graph: False), "gradient")
    assert "allow refuses the clean graph of 12 attacked cases" in report.notes
    assert report.no_legal_move == 12


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"controlled": []}, "names no node"),
        ({"controlled": [12]}, "no node 12"),
        ({"controlled": 3}, "list of node ids"),
        ({"controlled": [True, False]}, "12 entries"),
        ({"allow": "valence"}, "must be a function"),
        ({"allow": lambda graph: None}, "True or False"),
        ({"allow": lambda graph: graph.x > 0}, "True or False"),
        ({"allow": lambda graph: graph.x.zero_().any()}, "changed the features"),
    ],
)
def test_bad_threats_are_refused_at_the_start(keywords, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        ring(**keywords)


def test_controlled_takes_a_mask_and_the_nodes_of_every_snapshot():
    mask = torch.arange(12) % 5 == 0
    for marks in (mask, mask.float()):
        assert ring(controlled=marks).unwrapped.problem.threat.controlled.tolist() == [0, 5, 10]
    env = make("LinkEdgeFlip", dataset=DRIFT, victim="gcn:epochs=1", controlled=[3])
    assert len(env.unwrapped.problem.threat.controlled) == 10
