"""Thresholds, several labels and values: their goals, their outputs and their metrics."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kit import apply_edits, make, opaque, small_data
from torch_geometric import nn as gnn
from valued import NEW, Reader, all_edits, edited, random_graph

import graphattack_env as ga
from graphattack_env.attacks.attack import Attack
from graphattack_env.core.traits import Mismatch
from graphattack_env.evaluation.metrics import auc, average_precision

DATA = random_graph(14, 18, both_ways=True, keys=["edge_weight"])
THREAT = {"hops": None, "radius": None, "new_edge": {"edge_weight": NEW["edge_weight"]}}


def reader(outputs):
    model = Reader(["gcn", "sage"], outputs).eval().requires_grad_(False)
    return lambda data: 5 * model(data)


ONE, THREE = reader(1), reader(3)
MIDDLE = float(ONE(DATA).quantile(0.6))
KINDS = {  # a model, its keywords, its kind of label, and whether outputs win against clean ones
    "logit": (ONE, {"threshold": MIDDLE}, None, lambda z, c: (z > MIDDLE) != (c > MIDDLE)),
    "probability": (
        lambda data: (ONE(data) - MIDDLE - 1).sigmoid()[:, 0],
        {"threshold": 0.3, "output": "probabilities"},
        None,
        lambda p, c: ((p > 0.3) != (c > 0.3))[:, None],
    ),
    "two columns": (
        lambda data: THREE(data)[:, :2],
        {"threshold": 0.6},
        None,
        lambda z, c: (z.softmax(1)[:, 1:] > 0.6) != (c.softmax(1)[:, 1:] > 0.6),
    ),
    "any label": (THREE, {}, "multi-label", lambda z, c: (z > 0) != (c > 0)),
    "one label": (
        lambda data: THREE(data).sigmoid(),
        {"goal": "label:2", "threshold": 0.4},
        "multi-label",
        lambda p, c: (p[:, 2:] > 0.4) != (c[:, 2:] > 0.4),
    ),
    "value": (ONE, {"goal": "error:0.8"}, "values", lambda z, c: (z - c).abs() > 0.8),
    "values": (
        lambda data: 1000 + THREE(data),
        {"goal": "error:1"},
        "values",
        lambda z, c: (z - c).abs() > 1,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_exhaustive_equals_brute_force_and_gradients_come_close(kind, tmp_path):
    model, keywords, label_kind, wins = KINDS[kind]
    env = make(
        dataset=ga.load_dataset(DATA, label_kind=label_kind, draw_split=False),
        victim=model,
        **keywords,
        **THREAT,
    )
    clean = model(DATA)
    after = [model(edited(DATA, [edit], False)) for edit in all_edits(DATA, False)]
    breakable = torch.stack([wins(outputs, clean).any(dim=1) for outputs in after]).any(dim=0)
    table = ga.compare(env, ["exhaustive", "gradient", "pgd:steps=20", "greedy", "random"])
    assert [case.fooled for case in table[0].cases] == breakable.tolist()
    assert 2 < table[0].successes < 14
    assert min(table[1].successes, table[2].successes) >= 0.75 * table[0].successes
    for case in (case for report in table for case in report.cases):
        outputs = model(edited(DATA, case.edits, False))
        assert case.fooled == bool(wins(outputs, clean)[case.target].any())
        for kept, plain in ((case.clean_output, clean), (case.attacked_output, outputs)):
            np.testing.assert_allclose(kept, plain[case.target].squeeze(), rtol=1e-5, atol=1e-5)

    table.save(tmp_path)
    stored = ga.load_report(tmp_path / "gradient.report.json", env)
    assert (stored.predictions, str(stored)) == (table[1].predictions, str(table[1]))
    assert ga.replay(env, stored).cases[0].outcome == stored.cases[0].outcome


@pytest.mark.parametrize("keywords", [{"threshold": 1.0}, {"goal": "error:0.5"}])
def test_a_close_call_of_the_goal_is_left_to_the_plain_model(keywords, monkeypatch):
    def degrees(x, edge_index):
        return torch.zeros(len(x)).index_add(
            0, edge_index[1], torch.full([edge_index.shape[1]], 0.5)
        )

    env = make(
        dataset=DATA, victim=degrees, output=None if "goal" in keywords else "logits", **keywords
    )
    expected, backend = ga.evaluate(env, "exhaustive"), env.unwrapped.problem.victim.backend
    fast = backend.scores
    for error in (1e-6, -1e-6):
        monkeypatch.setattr(
            backend, "scores", lambda *query, e=error: fast(*query) + np.float32([0, e])
        )
        assert ga.evaluate(env, "exhaustive").cases == expected.cases


def labelled(kind):
    """Labels that follow from the classes of the small graph."""
    data = small_data()
    table = torch.tensor([[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 1.0]])
    data.y = table[data.y] if kind == "multi-label" else 500 + 20.5 * table[data.y, 0]
    return data


@pytest.mark.parametrize(("kind", "goal"), [("multi-label", "class:1"), ("values", "error:3")])
@pytest.mark.parametrize("name", ["NodeEdgeFlip", "NodeRewire", "GlobalEdgeFlip"])
def test_built_in_victims_and_agents_serve_labels_that_are_not_classes(kind, goal, name):
    env = make(name, dataset=labelled(kind), goal=goal, feedback="scores")
    assert env.reset(seed=0)[1]["scores"].shape == (3 if kind == "multi-label" else 1,)
    agent = ga.train(env, "rl-s2v", episodes=20 if "Global" in name else 200)
    chance, _, gradient = ga.compare(env, ["random", agent, "gradient"])
    metrics = gradient.metrics
    assert metrics.clean["mae"] < 8 if kind == "values" else metrics.clean["auc"] > 0.8
    assert gradient.successes > chance.successes + 2


def test_a_stand_in_learns_values_for_a_model_without_gradients():
    data = labelled("values")
    model = make(dataset=data, goal="error:3").unwrapped.problem.victim.model.function
    env = make(dataset=data, victim=opaque(lambda x, e: model(x, e)[:, 1]), goal="error:3")
    chance, transfer = ga.compare(env, ["random", "gradient"])
    assert (transfer.knowledge, transfer.successes > chance.successes + 5) == ("transfer", True)


def test_graphs_may_have_several_labels_with_gaps():
    graphs = [random_graph(6, 7, both_ways=True, keys=(), seed=i) for i in range(12)]
    model = Reader(["sage"], pool=gnn.global_add_pool).eval()
    for i, graph in enumerate(graphs):
        graph.y = (model(graph) > 0).float()
        graph.y[0, i % 3] = torch.nan if i % 2 else 1 - graph.y[0, i % 3]
    report = ga.evaluate(make("GraphEdgeFlip", dataset=graphs, victim=model), "exhaustive")
    assert [case.correct for case in report.cases] == [False, True] * 6
    assert report.metrics.clean["label_accuracy"] == 24 / 30


def test_no_attacker_is_given_the_values():
    seen = []

    class Spy(Attack):
        name, knowledge = "spy", "black box"

        def __call__(self, context):
            seen.append(context.data.values)
            return (np.zeros((0, 3)) for _ in context.targets)

    env = make(dataset=labelled("values"), goal="error:3")
    ga.evaluate(env, Spy())
    ga.evaluate(env, lambda case: seen.append(case.to_pyg().y) or [], targets="sample:1")
    assert np.isnan(seen[0]).all()
    assert seen[1] is None


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=12))
def test_auc_and_average_precision_follow_their_definitions(rows):
    y, scores = np.array([(True, 2), (False, 2), *rows]).T
    y = y.astype(bool)
    duels = [np.sign(a - b) / 2 + 0.5 for a, b in itertools.product(scores[y], scores[~y])]
    assert auc(y, scores) == pytest.approx(np.mean(duels))
    precisions = [y[scores >= score].mean() for score in scores[y]]
    assert average_precision(y, scores) == pytest.approx(np.mean(precisions))


@pytest.mark.parametrize("name", ["NodeEdgeFlip", "GlobalEdgeFlip"])
def test_metrics_count_the_cases_that_a_forced_class_leaves_out(name):
    data = small_data()
    data.y = (data.y == 0).long()
    env = make(name, dataset=data, goal="class:0", threshold=0.4)
    model, report = env.unwrapped.problem.victim.model.function, ga.evaluate(env, "gradient")
    clean = model(data.x, data.edge_index).softmax(1)[:, 1]
    after = clean.clone()
    for case in report.cases:
        moved = slice(None) if case.target == "all" else case.target
        after[moved] = model(data.x, apply_edits(data.edge_index, case.edits)).softmax(1)[moved, 1]
    y = data.y[data.test_mask].numpy() == 1
    assert report.targets == y.sum() < len(report.predictions) == len(y)
    for side, risks in (("clean", clean), ("attacked", after)):
        risks, found = risks[data.test_mask].numpy(), report.metrics[side]
        recalls = [(risks[~y] <= 0.4).mean(), (risks[y] > 0.4).mean()]
        assert report.by_class[f"{side}_recall"].tolist() == pytest.approx(recalls)
        assert found[["balanced_accuracy", "auc"]].tolist() == pytest.approx(
            [np.mean(recalls), auc(y, risks)]
        )
    assert report.metrics.attacked["recall"] < report.metrics.clean["recall"]
    assert ga.replay(env, report).metrics.equals(report.metrics)


def test_the_worst_case_is_worst_in_its_other_metrics_too():
    table = ga.compare(make(dataset=labelled("values"), goal="error:3"), ["exhaustive", "random"])
    errors = [report.metrics.attacked["mae"] for report in table]
    assert table.worst_case.metrics.attacked["mae"] > max(errors)
    assert table.to_frame().attacked_mae.tolist() == errors
    assert "accuracy" not in str(table)


def test_targets_of_a_class():
    report = ga.evaluate(make(), "none", targets="class:2")
    data = small_data()
    assert report.judged_ids == (data.test_mask & (data.y == 2)).nonzero()[:, 0].tolist()
    with pytest.raises(ValueError, match="unknown class '9'"):
        ga.evaluate(make(), "none", targets="class:9")


@pytest.mark.parametrize(
    ("kind", "keywords", "cause"),
    [
        ("values", {}, "goal='error:T'"),
        ("values", {"goal": "error:0"}, "above 0"),
        ("values", {"goal": "error:1", "threshold": 0.5}, "labels are values"),
        ("values", {"goal": "error:1", "defense": "jaccard"}, "one class for each case"),
        ("values", {"goal": "error:1", "poisoned": True}, "one class for each case"),
        ("multi-label", {"goal": "label:7"}, "unknown class"),
        ("multi-label", {"threshold": 1.5}, "between 0 and 1"),
        ("multi-label", {"victim": lambda x, e: x[:, :2] + e.size(1)}, "2 numbers"),
        (None, {"threshold": 0.5}, "two classes"),
        (None, {"goal": "label:1"}, "must each be 0 or 1"),
    ],
)
def test_goals_that_cannot_work_are_refused(kind, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        make(dataset=labelled(kind) if kind else small_data(), **keywords)


@pytest.mark.parametrize("attack", ["dice", "nettack"])
def test_attacks_that_learn_classes_refuse_values(attack):
    with pytest.raises(Mismatch, match="one class for each case"):
        ga.evaluate(make(dataset=labelled("values"), goal="error:3"), attack)
