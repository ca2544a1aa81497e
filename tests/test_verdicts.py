"""A figure that may flatter the victim says so, and a search that would take hours is refused."""

import time

import networkx as nx
import numpy as np
import pytest
import torch
from kit import as_data, by_degree, fitted, make, opaque, small_data
from torch_geometric.nn import GATConv

import graphattack_env as ga
from graphattack_env.attacks.exhaustive import SearchTooLarge
from graphattack_env.victims.victim import Victim


class HandWritten(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = GATConv(32, 8), GATConv(8, 4)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def test_every_gradient_row_that_a_search_beats_is_flagged():
    env = make(dataset=small_data(), victim=opaque(fitted(HandWritten(), small_data())))
    table = ga.compare(env, ["random", "gradient", "pgd:steps=5", "random-search"])
    assert table["gradient"].knowledge == "transfer"
    assert table["random-search"].successes > table["gradient"].successes
    assert table.to_frame().beaten_by.tolist() == ["", "random-search", "random-search", ""]
    assert "random-search beats gradient" in str(table)
    assert "random-search beats pgd" in str(table)
    assert "beat" not in str(ga.compare(env, ["random", "gradient"]))


def test_a_worst_case_that_is_not_exact_is_an_upper_bound(tmp_path):
    env = make(defense="jaccard")
    blind = ga.compare(env, ["random", "nettack"], targets="sample:20")
    blind.save(tmp_path)
    for text in (str(blind), str(blind.worst_case), (tmp_path / "report.html").read_text("utf-8")):
        assert "at most" in text
        assert "no adaptive attack ran" in text
    assert "no adaptive attack ran" in str(ga.compare(make(), ["random", "nettack"], targets=[3]))
    adaptive = str(ga.compare(env, ["random", "gradient"], targets="sample:20"))
    assert "at most" in adaptive
    assert "no adaptive" not in adaptive
    assert "at most" not in str(ga.compare(env, ["random", "exhaustive"], targets="sample:20"))


def test_an_attack_that_helps_the_victim_is_no_worst_case():
    data = as_data(nx.cycle_graph(8), y=[1, 1] + [0] * 6)
    env = make("GlobalEdgeFlip", dataset=data, victim=by_degree, budget=1)
    table = ga.compare(env, [lambda case: [("remove", 0, 1)]])
    assert (table[0].clean_accuracy, table[0].attacked_accuracy) == (0.75, 1)
    assert "raised the accuracy" in str(table)
    assert (table.worst_case.attacked_accuracy, table.worst_case.cases[0].edits) == (0.75, [])


def test_every_printed_figure_has_its_threat_and_its_targets():
    table = ga.compare(make(), ["random", "exhaustive"], targets="sample:17")
    for text in (str(table), str(table[1]), str(table.worst_case), table.to_frame().to_csv()):
        assert "budget 1, edits both, hops 2, radius 1" in text
        assert "17" in text


def test_the_worst_case_replays(tmp_path):
    env = make()
    worst = ga.compare(env, ["random", "gradient"]).worst_case
    worst.save(tmp_path / "worst.json")
    for given in (worst, tmp_path / "worst.json"):
        assert [c.outcome for c in ga.replay(env, given).cases] == [c.outcome for c in worst.cases]


def test_a_search_is_refused_from_the_measured_cost_of_its_queries(monkeypatch):
    """On a clock by which only queries at the hub take time."""
    graph = nx.disjoint_union(nx.star_graph(300), nx.cycle_graph(300))
    env = make(dataset=as_data(graph, np.arange(601) % 2), victim="gcn:epochs=1")
    clock, scores = [0.0], Victim.scores

    def slow_at_the_hub(victim, targets, batch):
        clock[0] += 0.1 * np.count_nonzero(targets <= 300)
        return scores(victim, targets, batch)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Victim, "scores", slow_at_the_hub)
    env.unwrapped.problem.victim.pass_seconds = 1.0
    with pytest.raises(SearchTooLarge, match=r"at 100 ms each, about 2\.\d hours"):
        ga.evaluate(env, "exhaustive", targets=range(1, 301))
    assert ga.evaluate(env, "exhaustive", targets=range(301, 601)).exact
    assert ga.evaluate(env, "exhaustive:limit=1e9", targets=range(1, 301)).exact


def test_a_search_is_not_refused_for_a_delay_that_a_whole_batch_shares(monkeypatch):
    env = make(dataset=as_data(nx.star_graph(300), np.arange(301) % 2), victim="gcn:epochs=1")
    clock, scores = [0.0], Victim.scores

    def delayed(victim, targets, batch):
        clock[0] += 0.05
        return scores(victim, targets, batch)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Victim, "scores", delayed)
    env.unwrapped.problem.victim.pass_seconds = 1.0
    assert ga.evaluate(env, "exhaustive", targets=range(1, 301)).exact


def test_an_attack_that_makes_no_edit_is_flagged():
    def flagged(attack, **keywords):
        return "made no edit" in str(ga.evaluate(make(**keywords), attack, targets="sample:10"))

    assert flagged(lambda case: [])
    assert not flagged(lambda case: [], budget=0)
    assert not flagged("none")
    assert not flagged("random")
