import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from kit import (
    SMALL,
    Net,
    apply_edits,
    as_data,
    by_degree,
    fitted,
    graphs,
    make,
    opaque,
    reference_moves,
    rules,
    small_data,
)
from torch_geometric.nn import GCN

import graphattack_env as ga
from graphattack_env.attacks.attack import Attack, Knowledge
from graphattack_env.attacks.exhaustive import SearchTooLarge
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.core.flips import no_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.threats.oracle import OutOfQueries
from graphattack_env.threats.threat import IllegalEdits

QUICK = {"pgd": "pgd:steps=15", "prbcd": "prbcd:steps=15,block=40"}
QUICK |= {"beam": "beam:queries=300", "auto": "auto:effort=0.02"}
REFUSED = {
    "NodeEdgeFlip": {"metattack"},
    "NodeRewire": {"metattack", "nettack", "dice", "pgd", "prbcd"},
    "GraphEdgeFlip": {"metattack", "nettack", "dice", "random-direct"},
    "GraphRewire": {"metattack", "nettack", "dice", "random-direct", "pgd", "prbcd"},
    "GlobalEdgeFlip": {"nettack", "random-direct", "exhaustive", "integrated-gradients", "beam"},
    "LinkEdgeFlip": {"metattack", "nettack", "dice", "random-direct"},
}
REFUSED = {name: {*attacks, "inject-gradient"} for name, attacks in REFUSED.items()}
FOR_OLD_EDGES = {"random-direct", "metattack", "nettack", "dice", "pgd", "prbcd"}
REFUSED["NodeInject"] = FOR_OLD_EDGES
REFUSED["GlobalInject"] = FOR_OLD_EDGES | {"exhaustive", "beam"}
REFUSED["GlobalInject"] |= {"gradient", "integrated-gradients"}


def suited(name):
    return [QUICK.get(attack, attack) for attack in ATTACKS if attack not in REFUSED[name]]


@pytest.mark.parametrize("name", REFUSED)
def test_pairings_that_make_no_sense_are_refused_with_another_method(name):
    env = make(name)
    for attack in REFUSED[name]:
        with pytest.raises(Mismatch, match=f"{attack} .*; use "):
            ga.compare(env, ["random", attack])


@pytest.mark.parametrize("name", SMALL)
def test_the_contract_of_every_attack(name):
    env = make(name, budget=2)
    problem = env.unwrapped.problem
    data, model = ga.to_pyg(problem.dataset), problem.victim.model.function
    options = {"targets": "sample:8", "seed": 1, "max_queries": 50}
    for attack in suited(name):
        report = ga.evaluate(env, attack, **options)
        last = [case.target for case in report.cases[-3:]]
        assert report.cases[-3:] == ga.evaluate(env, attack, **options | {"targets": last}).cases
        for case in report.cases:
            assert case.queries <= (50 if report.knowledge == "black box" else 0)
            assert len(case.edits) <= 2 * problem.threat.flips_per_move * case.correct
            graph, row = (data, case.target) if name.startswith("Node") else (data[case.target], 0)
            label = model(graph.x, apply_edits(graph.edge_index, case.edits))[row].argmax()
            assert problem.dataset.classes[label] == case.attacked_label


@pytest.mark.parametrize("name", [*SMALL, pytest.param("LinkEdgeFlip", marks=pytest.mark.slow)])
def test_nothing_beats_exhaustive_and_search_beats_chance(name):
    table = ga.compare(make(name), suited(name), split="train", targets="sample:60")
    fooled = {
        report.attack: {case.target for case in report.cases if case.fooled} for report in table
    }
    assert all(cases <= fooled["exhaustive"] for cases in fooled.values())
    for search in ("random-search", "greedy", "genetic"):
        assert len(fooled["none"]) == 0 <= len(fooled["random"]) < len(fooled[search])
    exact = {report.attack for report in table if report.exact}
    assert exact - {QUICK["auto"]} == {"exhaustive"}
    assert all(fooled[attack] == fooled["exhaustive"] for attack in exact)
    assert table.worst_case.successes == len(fooled["exhaustive"])


@pytest.mark.parametrize("name", REFUSED)
def test_an_attack_plays_in_a_loop_as_it_does_in_evaluate(name):
    whole = name.startswith("Global")
    budget, window = (
        1 if "Rewire" in name else 3,
        8 if name.startswith(("Node", "Global")) else None,
    )
    env = make(name, budget=budget, window=window, split="test")
    for attack in suited(name):
        agent = ga.as_agent(env, attack, seed=2, max_queries=20)
        targets = "all" if whole else "sample:4"
        for case in ga.evaluate(env, attack, seed=2, max_queries=20, targets=targets).attacked:
            observation, _ = env.reset(seed=0, options=None if whole else {"target": case.target})
            done = False
            while not done:
                observation, reward, done, _, info = env.step(agent.act(observation))
            played = [(kind, {u, v}) for kind, u, v in env.unwrapped.edits()]
            assert played == [(kind, {u, v}) for kind, u, v in case.edits]
            if whole:
                assert reward * case.tally.total >= case.tally.fooled - 1e-9
            else:
                assert info["is_success"] == case.fooled


def test_no_attack_is_told_a_test_label():
    data, other = small_data(), small_data()
    other.y[other.test_mask] = (other.y[other.test_mask] + 1) % 4
    envs = [make("GlobalEdgeFlip", dataset=d, budget=4) for d in (data, other)]
    for attack in suited("GlobalEdgeFlip"):
        first, second = (ga.evaluate(env, attack, max_queries=12).cases[0] for env in envs)
        assert first.edits == second.edits
        assert first.tally != second.tally


def test_an_attack_can_be_one_function():
    def first_that_works(case):
        assert "y" not in case.to_pyg()
        return next((move for move in case.moves() if case.query(move) != case.clean_label), [])

    own, best = ga.compare(make(edits="remove"), [first_that_works, "exhaustive"])
    assert (own.attack, own.knowledge) == ("first_that_works", "black box")
    assert [case.fooled for case in own.cases] == [case.fooled for case in best.cases]
    with pytest.raises(OutOfQueries):
        ga.evaluate(make(), first_that_works, max_queries=1)
    with pytest.raises(IllegalEdits, match="that kind"):
        ga.evaluate(make(), lambda case: [("feature", case.target, 0)])


def test_scores_guide_the_searches():
    env = make("GlobalEdgeFlip", budget=12, feedback="scores")
    chance, *guided = ga.compare(env, ["random", "greedy", "genetic"], max_queries=300)
    assert all(report.successes > chance.successes for report in guided)


def test_the_footprint_is_measured_at_the_target():
    data = as_data(nx.star_graph(4), y=[0, 0, 0, 0, 1])
    env = make(dataset=data, victim=by_degree, budget=2)
    report = ga.evaluate(env, lambda _: [("remove", 0, 4), ("add", 1, 2)], targets=[0])
    assert (report.degree_shift, report.homophily_shift) == (1, 0.25)


@pytest.mark.parametrize("victim", ["gcn", "sage", "gin", "gat", "s2v"])
@pytest.mark.parametrize("name", ["NodeEdgeFlip", "NodeRewire"])
def test_gradient_finds_much_of_the_optimum(name, victim):
    chance, gradient, best = ga.compare(
        make(name, victim=victim), ["random", "gradient", "exhaustive"], split="train"
    )
    assert gradient.successes - chance.successes > 0.3 * (best.successes - chance.successes)


@settings(max_examples=40)
@given(graphs(least=4, most=6), rules())
def test_exhaustive_is_the_optimum_with_the_fewest_moves(graph, rule):
    graph.add_edge(0, 1)
    torch.manual_seed(graph.size())
    model, data = GCN(3, 8, 2, 3).eval(), as_data(graph)
    keywords = {key: value for key, value in rule.items() if key != "rewire"}
    env = make(
        "NodeRewire" if rule["rewire"] else "NodeEdgeFlip",
        dataset=data,
        victim=model,
        budget=2,
        **keywords,
    )
    (case,) = ga.evaluate(env, "exhaustive", targets=[1]).cases
    singles = [list(move) for move in reference_moves(graph, 1, [], **rule)]
    doubles = [
        [*done, *move] for done in singles for move in reference_moves(graph, 1, done, **rule)
    ]

    def fools(pairs):
        edits = [("remove" if graph.has_edge(*pair) else "add", *pair) for pair in pairs]
        return model(data.x, apply_edits(data.edge_index, edits))[1].argmax() != case.clean_label

    assert len(case.edits) == len(next(filter(fools, singles + doubles), []))


@pytest.mark.parametrize("name", ["GraphEdgeFlip", "GraphRewire"])
def test_attacks_on_components_keep_the_true_label(name):
    env = make(name, **SMALL["GraphEdgeFlip"], budget=4)
    for report, index in itertools.product(ga.compare(env, ["random", "gradient"]), range(30)):
        case = report.cases[index]
        assert nx.number_connected_components(case.to_networkx()) == case.label


def test_budgets_differ():
    accuracies = [ga.evaluate(make(budget=b), "gradient").attacked_accuracy for b in (0, 1, 3)]
    assert accuracies[0] > accuracies[1] > accuracies[2]


@pytest.mark.parametrize("attack", ["exhaustive", "random-search", "random"])
def test_a_counting_victim_agrees_with_the_queries(attack):
    model, data, calls = fitted(Net(), small_data()), small_data(), []

    def victim(x, edge_index):
        calls.append(edge_index.shape[1] != data.num_edges)
        return opaque(model)(x, edge_index)

    env = make(dataset=data, victim=victim, edits="remove")
    calls.clear()
    report = ga.evaluate(env, attack, targets="sample:15")
    judged = sum(bool(case.edits) for case in report.cases)
    assert sum(calls) - judged == sum(case.queries for case in report.cases)


def test_random_search_never_repeats_itself():
    seen = []

    def victim(x, edge_index):
        seen.append(frozenset(map(tuple, edge_index.T.tolist())))
        return by_degree(x, edge_index) + torch.tensor([5, 0])

    env = make(dataset=as_data(nx.star_graph(4)), victim=victim, edits="remove", budget=2)
    seen.clear()
    assert ga.evaluate(env, "random-search", targets=[0]).queries == 6
    asked = seen[:-1]  # the last call is the judge's
    assert len(set(asked)) == len(asked)


def test_a_search_that_is_too_large_is_refused_with_its_count():
    env = make(
        dataset=as_data(nx.cycle_graph(100)), victim=by_degree, budget=4, radius=0, hops=None
    )
    with pytest.raises(SearchTooLarge, match="3,926,175 queries"):
        ga.compare(env, ["random", "exhaustive"], targets=[0])
    with pytest.raises(SearchTooLarge, match="limit is 10"):
        ga.evaluate(make(), "exhaustive:limit=10")


def test_a_search_that_was_cut_short_is_not_exact():
    assert not ga.evaluate(make(), "exhaustive", max_queries=3).exact


class Cheat(Attack):
    name, knowledge = "cheat", Knowledge.BLACK_BOX

    def __call__(self, context):
        assert context.white_box is None
        return [
            np.vstack(context.threat.moves(target, no_flips())[:2]) for target in context.targets
        ]


def test_the_framework_enforces_the_budget():
    with pytest.raises(IllegalEdits, match="budget"):
        ga.evaluate(make(), Cheat())
