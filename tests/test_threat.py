import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import as_graph, graphs, make, reference_moves, rules

from graphattack_env.core.flips import edge_flips, no_flips
from graphattack_env.moves.edge_flip import EdgeFlip
from graphattack_env.moves.rewire import Rewire
from graphattack_env.tasks.node import NodeTask
from graphattack_env.threats.oracle import OutOfQueries
from graphattack_env.threats.threat import IllegalEdits, Threat


def convert(graph):
    return NodeTask(as_graph(graph))


def accepts(threat, target, pairs):
    try:
        threat.check(np.array([target]), edge_flips(pairs)[None])
    except IllegalEdits:
        return False
    return True


@settings(max_examples=250)
@given(graphs(most=7), rules(), st.booleans(), st.data())
def test_listing_and_checking_match_the_definitions(graph, rule, keep, data):
    move = Rewire() if rule["rewire"] else EdgeFlip()
    limits = {name: value for name, value in rule.items() if name != "rewire"}
    threat = Threat(convert(graph), 3, move, keep_components=keep, **limits)
    target, done = data.draw(st.sampled_from(list(graph))), []
    if rule["rewire"]:
        conceivable = [((a, b), (a, c)) for a, b, c in itertools.permutations(graph, 3)]
    else:
        conceivable = [(pair,) for pair in itertools.combinations(graph, 2)]
    for _ in range(3):
        expected = reference_moves(graph, target, done, keep_components=keep, **rule)
        listed = threat.moves(target, edge_flips(done))[..., :2]
        listed = listed if rule["rewire"] else np.sort(listed, axis=2)
        assert sorted(tuple(map(tuple, move)) for move in listed.tolist()) == sorted(expected)
        assert {m for m in conceivable if accepts(threat, target, [*done, *m])} == expected
        if not expected:
            break
        done += data.draw(st.sampled_from(sorted(expected)))


@pytest.mark.parametrize(
    "pairs",
    [[(0, 0)], [(0, 9)], [(0, -2)], [(-1, -1), (0, 1)], [(0, 2), (2, 0)], [(0, 1), (1, 2), (0, 2)]],
)
def test_nonsense_is_illegal(pairs):
    assert not accepts(Threat(convert(nx.path_graph(3)), 2), 0, pairs)


def test_random_moves_are_uniform():
    threat, rng = Threat(convert(nx.star_graph(4)), radius=1), np.random.default_rng(0)
    counts = Counter(str(threat.random_move(1, no_flips(), rng)) for _ in range(3500))
    assert len(counts) == 7
    assert all(420 < count < 580 for count in counts.values())


@pytest.mark.parametrize(
    ("budget", "moves"), [(0, 0), (3, 3), (0.29, 29), (0.001, 1), ("degree", 2)]
)
def test_budgets(budget, moves):
    assert Threat(convert(nx.cycle_graph(100)), budget).budgets[0] == moves


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        *(({"budget": budget}, "budget") for budget in (1.0, -1, 0.0, True, "all", float("nan"))),
        ({"budgte": 1}, "Did you mean 'budget'"),
        ({"edits": "delete"}, "edits"),
        ({"hops": 1}, "hops"),
        ({"goal": "missclassify"}, "Did you mean 'misclassify'"),
        ({"window": 2}, "window must be an int of at least 3"),
        ({"radius": -1}, "radius"),
        ({"feedback": "logits"}, "feedback"),
        ({"split": "dev"}, "split"),
        ({"victim": "gcnn"}, "Did you mean 'gcn'"),
        ({"victim": "gcn:depth=2"}, "option"),
        ({"device": "cuda:99"}, "not available"),
        ({"dataset": "families:graphs=30"}, "Use GraphEdgeFlip-v0"),
    ],
)
def test_bad_keywords_say_why(keywords, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make(**keywords)


def test_the_oracle_checks_counts_caps_and_hides():
    problem = make().unwrapped.problem
    oracle, target = problem.oracle_on("test", max_queries=3), 5
    moves = problem.threat.moves(target, no_flips())
    oracle.labels(np.full(2, target), moves[[0, 0]])
    with pytest.raises(OutOfQueries):
        oracle.labels(np.full(2, target), moves[:2])
    with pytest.raises(IllegalEdits, match="budget"):
        oracle.labels(np.array([target]), moves[:2].reshape(1, 2, 3))
    with pytest.raises(PermissionError):
        oracle.scores(np.array([target]), moves[:1])
    assert oracle.queries.sum() == oracle.queries[target] == 2
