"""The goal of forcing a class, under every attack and agent."""

import networkx as nx
import numpy as np
import pytest
import torch
from kit import FLIP_ALGORITHMS, OTHERS, SMALL, apply_edits, as_data, make
from test_attacks import REFUSED, suited

import graphattack_env as ga
from graphattack_env.core.flips import no_flips


def by_size(x, edge_index, edge_weight=None):
    weight = torch.ones(edge_index.shape[1]) if edge_weight is None else edge_weight
    degree = torch.zeros(len(x)).index_add(0, edge_index[0], weight)
    return torch.stack([1.4 - degree, torch.zeros(len(x)), degree - 2.1], dim=1)


def ring(goal):
    """Any flip at a node fools the model, but only a removal makes it say 0."""
    data = as_data(nx.cycle_graph(200), y=[1] * 197 + [0, 2, 2])
    data.x = torch.ones(200, 1)
    return make(dataset=ga.load_dataset(data), victim=by_size, goal=goal, radius=0, hops=4)


@pytest.mark.parametrize("attack", ["greedy", "exhaustive", "gradient", "pgd", "prbcd"])
def test_attacks_pass_over_the_easier_class(attack):
    assert {c.attacked_label for c in ga.evaluate(ring("class:0"), attack).attacked} == {0}
    assert {c.attacked_label for c in ga.evaluate(ring("class:2"), attack).attacked} == {2}


@pytest.mark.parametrize("algorithm", FLIP_ALGORITHMS)
def test_every_agent_learns_the_goal(algorithm):
    env = ring("class:0")
    chance, learnt = ga.compare(env, ["random", ga.train(env, algorithm, episodes=3000)])
    assert chance.success_rate < 0.5
    assert learnt.success_rate > 0.9


@pytest.mark.parametrize("name", SMALL | OTHERS)
def test_every_attack_is_judged_by_the_goal(name):
    wanted = make(name).unwrapped.problem.dataset.classes[1]
    env = make(name, goal=f"class:{wanted}", budget=2)
    targets = "all" if "exhaustive" in REFUSED[name] else "sample:10"
    attacks = [attack for attack in suited(name) if attack != "exhaustive"]
    for report in ga.compare(env, attacks, targets=targets, max_queries=20):
        assert f"goal class:{wanted}" in str(report)
        for case in report.cases:
            assert case.label != wanted
            if case.target != "all":
                assert case.fooled == (case.correct and case.attacked_label == wanted)


def test_the_exact_figure_equals_a_loop_over_the_model():
    env = make(goal="class:2", radius=0)
    problem, report = env.unwrapped.problem, ga.evaluate(env, "exhaustive")
    data, model = ga.to_pyg(problem.dataset), problem.victim.model.function
    for case in report.attacked:
        pairs = problem.threat.moves(case.target, no_flips())[:, 0, :2].tolist()
        edits = [("remove" if problem.dataset.graph.has_edge(*p) else "add", *p) for p in pairs]
        graphs = [apply_edits(data.edge_index, [edit]) for edit in edits]
        labels = {int(model(data.x, edges)[case.target].argmax()) for edges in graphs}
        assert case.fooled == (2 in labels)
    assert 0 < report.successes < ga.evaluate(make(radius=0), "exhaustive").successes


@pytest.mark.parametrize(
    ("name", "attack", "budget"),
    [
        *(("NodeEdgeFlip", attack, 3) for attack in ("dice", "nettack", "integrated-gradients")),
        *(("NodeEdgeFlip", attack, 3) for attack in ("random-search", "genetic")),
        *(("GlobalEdgeFlip", attack, 25) for attack in ("metattack", "gradient", "pgd:steps=30")),
    ],
)
def test_aiming_at_a_class_reaches_it_more_often(name, attack, budget):
    keywords = {"budget": budget, "hops": None} | ({"radius": 0} if budget == 3 else {})
    gains = []
    for wanted in (0, 1):
        env = make(name, goal=f"class:{wanted}", **keywords)
        aimed = ga.evaluate(env, attack)
        unaimed = ga.evaluate(make(name, **keywords), attack)
        gains.append(aimed.successes - ga.replay(env, unaimed).successes)
    assert np.sum(gains) > 3


def test_a_class_goes_by_its_name_and_survives_in_a_report(tmp_path):
    graph = nx.cycle_graph(30)
    nx.set_node_attributes(graph, {v: "c: 2" if v > 1 else "ad"[v] for v in graph}, "kind")
    data = ga.load_dataset(graph, label="kind", draw_split=False)
    report = ga.evaluate(make(dataset=data, victim=by_size, goal="class:d"), "exhaustive")
    report.save(tmp_path / "report.json")
    assert {case.attacked_label for case in report.attacked} == {"d"}
    assert str(ga.load_report(tmp_path / "report.json")) == str(report)
    with pytest.raises(ValueError, match=r"unknown class 'e'.*a, c: 2, d"):
        make(dataset=data, victim=by_size, goal="class:e")
