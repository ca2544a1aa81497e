"""The ensemble, and the attacks that are there for it."""

import networkx as nx
import numpy as np
import pytest
import torch
from kit import Net, as_data, fitted, make, opaque, small_data, wordy_data

import graphattack_env as ga
from graphattack_env.attacks import auto
from graphattack_env.attacks.finding import Finding
from graphattack_env.attacks.gradient import Gradient
from graphattack_env.attacks.one_by_one import OneByOne
from graphattack_env.attacks.steps import Adaptive, Member
from graphattack_env.core.flips import no_flips
from graphattack_env.evaluation.comparison import Comparison
from graphattack_env.moves.edge_move import EdgeMove


def degrees(x, edge_index):
    return torch.zeros(len(x)).index_add(0, edge_index[0], torch.ones(edge_index.shape[1]))


def behind_a_hill(x, edge_index):
    """On a ring, one removal at a node helps it and two break it. New edges do a little harm."""
    degree = degrees(x, edge_index)
    lead = 1.5 + (2 - degree).relu() - 4 * (1 - degree).relu() - (degree - 2).relu() / 10
    return torch.stack([lead, torch.zeros(len(x))], dim=1)


def ring(victim, **keywords):
    return make(dataset=as_data(nx.cycle_graph(12)), victim=victim, radius=0, hops=None, **keywords)


def test_a_beam_crosses_a_hill_that_greedy_steps_do_not():
    attacks = ["beam:width=1", "beam", "auto:exhaustive=false"]
    table = ga.compare(ring(behind_a_hill, budget=2), attacks, targets=[0, 5])
    assert [report.successes for report in table] == [0, 2, 2]
    assert table["auto:exhaustive=false"].cases[0].found_by == "beam"


@pytest.mark.parametrize("name", ["NodeEdgeFlip", "NodeRewire", "GraphRewire", "LinkEdgeFlip"])
def test_without_exhaustive_search_it_finds_what_that_would(name):
    keywords = {"NodeEdgeFlip": {"victim": "gin", "budget": 2}, "LinkEdgeFlip": {}}
    env = make(name, **keywords.get(name, {}))
    found, optimum = ga.compare(env, ["auto:exhaustive=false", "exhaustive"], targets="sample:30")
    assert found.successes == optimum.successes > 2
    assert found.certified_accuracy == 0 < optimum.certified_accuracy == optimum.attacked_accuracy


def test_it_keeps_no_move_that_a_win_can_do_without(monkeypatch):
    class Wasteful(Gradient):
        def __call__(self, context):
            yield context.threat.graph.flips([(0, 6), (0, 1), (0, 7), (0, 11), (0, 8)])

    def by_two_edges(x, edge_index):
        return ~torch.isin(torch.arange(len(x)), edge_index[0, torch.isin(edge_index[1], kept)])

    kept = torch.tensor([1, 11])
    monkeypatch.setattr(auto, "FOR_ONE_CASE", [Member(Wasteful())])
    (case,) = ga.evaluate(ring(by_two_edges, budget=5), "auto", targets=[0]).cases
    assert case.edits == [("remove", 0, 1), ("remove", 0, 11)]


def test_exhaustive_search_certifies_any_model():
    data = small_data()
    env = make(dataset=data, victim=opaque(fitted(Net(), data)), edits="remove", radius=0)
    found, optimum = ga.compare(env, ["auto", "exhaustive"], targets="sample:12")
    assert [case.verdict for case in found.cases] == [case.verdict for case in optimum.cases]
    assert (found.exact, found.knowledge, found.versions["auto"]) == (True, "white box", "4")
    assert {"broken", "certified"} <= {case.verdict for case in found.cases}


def test_a_search_that_is_cut_short_certifies_nothing():
    report = ga.evaluate(make(), "exhaustive", max_queries=2, targets="sample:20")
    assert report.certified_accuracy == 0 < report.attacked_accuracy


def test_it_says_what_makes_it_unsure(monkeypatch):
    def never(x, edge_index):
        return degrees(x, edge_index) > 1.5

    report = ga.evaluate(ring(never, edits="add"), "auto:exhaustive=false", targets=[0])
    for doubt in ("labels alone", "no harmful edit", "no bounds"):
        assert any(doubt in note for note in report.notes)

    monkeypatch.setattr(auto, "FOR_ONE_CASE", [auto.FOR_ONE_CASE[-2]])
    env = make(hops=None)
    assert "black-box search beat" in str(ga.evaluate(env, "auto", targets="sample:9"))


def test_a_certificate_that_an_attack_breaks_is_flagged_and_dropped():
    safe, broken = (ga.evaluate(ring(behind_a_hill, budget=b), "auto", targets=[0]) for b in (1, 2))
    table = Comparison([safe, broken])
    assert "1 certified cases were broken" in str(table)
    assert table.worst_case.certified_accuracy == 0


def test_against_all_nodes_it_is_as_strong_as_its_members():
    env = make("GlobalEdgeFlip", budget=12)
    found, direct, *others = ga.compare(env, ["auto", OneByOne(), "pgd", "gradient"])
    assert found.attacked_accuracy <= min(report.attacked_accuracy for report in others)
    assert direct.successes > direct.edits / 2  # most flips break a node that was right
    assert (found.exact, found.certified_accuracy) == (False, 0)


def test_it_blows_up_svd_with_a_few_flips(data_folder, monkeypatch):
    monkeypatch.setattr("graphattack_env.defenses.adaptive.SUNK_NODES", 2)
    monkeypatch.setattr(auto, "FOR_MANY_CASES", [Adaptive()])
    env = make("GlobalEdgeFlip", dataset="cora", defense="svd", budget=8)
    report = ga.evaluate(env, "auto")
    assert report.attacked_accuracy < 0.25 < 0.7 < report.clean_accuracy


def test_the_stand_in_for_svd_beats_chance(monkeypatch):
    monkeypatch.setattr("graphattack_env.defenses.adaptive.SUNK_NODES", 0)
    monkeypatch.setattr(auto, "FOR_MANY_CASES", [Adaptive()])
    env = make("GlobalEdgeFlip", defense="svd:rank=30,floor=1", budget=25)
    chance, adaptive = ga.compare(env, ["random", "auto"])
    assert adaptive.successes > chance.successes + 5


def test_under_poisoning_it_attacks_and_certifies_nothing():
    env = make(victim="gcn:epochs=30", poisoned=1, budget=3, radius=0, hops=None)
    report = ga.evaluate(env, "auto", targets="sample:3")
    assert report.successes > 0 == report.certified_accuracy
    assert not report.exact


def test_among_millions_of_rewirings_it_ranks_a_sample(monkeypatch):
    def by_the_second_hub(x, edge_index):
        second = degrees(x, edge_index).topk(2).values[1]
        return torch.stack([2.5 - second, 0 * second]).expand(len(x), 2)

    star = as_data(nx.star_graph(1500))
    env = make("NodeRewire", dataset=star, victim=by_the_second_hub, budget=3)
    threat = env.unwrapped.problem.threat
    assert threat.count_candidates(0, no_flips()) > 2_000_000
    some = threat.some_candidates(0, no_flips(), 5000, np.random.default_rng(0))
    assert 5000 <= len(some) < 20_000
    assert threat.allows(0, some).all()

    monkeypatch.delattr(EdgeMove, "listing")
    monkeypatch.setattr("graphattack_env.attacks.beam.MOST_MOVES", 100_000)
    assert ga.evaluate(env, "beam:queries=300", targets=[0]).cases[0].edits


def test_under_poisoning_it_tries_metattack_with_both_losses(monkeypatch):
    tried, offer = [], Finding.offer

    def spy(self, oracle, target, batch, source):
        tried.append((source, batch.tobytes()))
        offer(self, oracle, target, batch, source)

    monkeypatch.setattr(Finding, "offer", spy)
    ga.evaluate(make("GlobalEdgeFlip", victim="gcn:epochs=30", poisoned=1, budget=6), "auto")
    assert len({flips for source, flips in tried if source == "metattack"}) == 2


def test_it_flips_features():
    env = make(dataset=wordy_data(), feature_flips=True, edits="none", radius=0, budget=2)
    found, optimum = ga.compare(env, ["auto:exhaustive=false", "exhaustive"], targets="sample:15")
    assert found.successes == optimum.successes > 0


def test_compare_has_a_default_list():
    table = ga.compare(make(), targets="sample:9")
    assert [report.attack for report in table] == ["random", "gradient", "auto", "exhaustive"]
    with pytest.raises(ValueError, match="transfer is an option"):
        ga.evaluate(make(), "auto:transfer=true")
