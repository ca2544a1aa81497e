"""The imitation of a victim of graph labels, and planning with it."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import as_data, by_leaves, graphs, make

import graphattack_env as ga
from graphattack_env.agents.edited_graphs import EditedGraphs
from graphattack_env.agents.graph_imitation import ImitatedVictim
from graphattack_env.agents.graph_probing import imitate, probe_graphs
from graphattack_env.agents.planning import proposals
from graphattack_env.agents.pretrained import load_pretrained
from graphattack_env.attacks import auto
from graphattack_env.attacks.steps import Pretrained
from graphattack_env.core.flips import no_flips, stack_flips
from graphattack_env.evaluation.attackers import named_attack
from graphattack_env.threats.oracle import Oracle


@settings(max_examples=25)
@given(st.lists(graphs(), min_size=2, max_size=3), st.booleans(), st.integers(0, 99))
def test_edited_copies_have_the_edited_edges(shapes, directed, seed):
    rng = np.random.default_rng(seed)
    if directed:
        shapes = [
            nx.compose(nx.empty_graph(len(s), nx.DiGraph), nx.DiGraph(list(s.edges)))
            for s in shapes
        ]
    data = [as_data(shape) for shape in shapes]
    env = make("GraphEdgeFlip", dataset=data, victim=by_leaves, hops=None, directed=directed)
    threat, cases = env.unwrapped.game.threat, rng.integers(len(shapes), size=5)
    attacks = [threat.draw(case, rng.integers(4), rng)[:, 0] for case in cases]
    x = np.arange(threat.graph.num_nodes, dtype=np.float32)[:, None]
    batch = EditedGraphs(threat.graph, x).batch(cases, stack_flips(attacks))

    for i, (case, flips) in enumerate(zip(cases, attacks, strict=True)):
        matrix, first = nx.to_numpy_array(shapes[case]), threat.graph.parts[case]
        for u, v in flips[:, :2] - first:
            matrix[u, v] = 1 - matrix[u, v]
            if not directed:
                matrix[v, u] = matrix[u, v]
        wanted, start = matrix + matrix.T if directed else matrix, batch.starts[i]
        for v, row in enumerate(wanted):
            heard = batch.neighbours[batch.rows[start + v] : batch.rows[start + v + 1]] - start
            assert np.bincount(heard, minlength=len(row)).tolist() == row.tolist()
            assert batch.nodes[start + v] == first + v


class Exact(ImitatedVictim):
    """An imitation without fault."""

    def __init__(self, problem):
        super().__init__(problem.game)
        self.victim = problem.victim

    def logits(self, cases, flips):
        return torch.tensor(self.victim.scores(cases, np.ascontiguousarray(flips)))


@pytest.mark.parametrize("name", ["GraphEdgeFlip", "GraphRewire"])
def test_with_a_faultless_imitation_each_move_is_the_best_one(name):
    problem = make(name, budget=2).unwrapped.problem
    exact, agent = Exact(problem), load_pretrained(f"{name}-v0", "label")
    agent.settings["shortlist"], cases = 1000, problem.dataset.test[:3]
    oracle, size = problem.oracle_on("test"), problem.threat.flips_per_move
    for case, plan in zip(
        cases, proposals(agent, problem.game, oracle, cases, 1, exact), strict=True
    ):
        (flips,) = plan.ranked
        for made in (0, size):
            moves = problem.threat.candidates(case, flips[:made])
            tries = [flips[: made + size], *(np.vstack([flips[:made], move]) for move in moves)]
            chosen, *others = exact.margins(np.full(len(tries), case), stack_flips(tries))
            assert chosen == pytest.approx(min(others), abs=1e-4)
    assert oracle.queries.sum() == 0


def test_probes_are_counted_and_improve_the_order_of_moves_on_other_graphs(monkeypatch):
    problem = make("GraphRewire").unwrapped.problem
    game, rng, exact = problem.game, np.random.default_rng(0), Exact(problem)
    imitated, asked, ask = imitate(game, rng), [], Oracle._ask

    def disagreement():
        found = []
        for case in problem.dataset.test:
            moves = game.threat.candidates(case, no_flips())
            margins = [one.margins(np.full(len(moves), case), moves) for one in (imitated, exact)]
            found.append(np.corrcoef(margins)[0, 1])
        return 1 - np.nanmean(found)

    before = disagreement()
    monkeypatch.setattr(Oracle, "_ask", lambda self, t, b: asked.extend(t) or ask(self, t, b))
    assert probe_graphs(game, imitated, 6000, rng) == len(asked) > 1000
    assert set(asked) <= set(game.cases("train"))
    assert disagreement() < 0.7 * before < 0.2


def test_an_agent_keeps_its_imitation_for_its_own_victim_alone(tmp_path):
    env = make("GraphRewire")
    trained = ga.train(env, episodes=60, out=tmp_path)
    weights = trained.imitation.head[0].weight

    def weights_in(env, agent):
        return named_attack(agent, env.unwrapped.problem).attack.imitated.imitation.head[0].weight

    for again in (ga.load_agent(tmp_path), ga.train(env, episodes=60, out=tmp_path)):
        assert torch.equal(weights_in(env, again), weights)
        assert again.training_queries == trained.training_queries
    assert not torch.equal(weights_in(make("GraphRewire", victim="gin:epochs=5"), trained), weights)


def test_an_imitation_that_misleads_is_dropped(monkeypatch, tmp_path):
    """Only the removal of the one edge to a leaf changes the label."""
    shapes = [nx.lollipop_graph(5 + i % 3, 1) for i in range(120)]

    def has_a_loner(x, edge_index, batch):
        alone = (edge_index[0].bincount(minlength=len(x)) == 0).long()
        return torch.zeros(int(batch.max()) + 1, dtype=torch.long).index_add(0, batch, alone) > 0

    margins = ImitatedVictim.margins
    monkeypatch.setattr(ImitatedVictim, "margins", lambda *given: -margins(*given))
    data = [as_data(shape) for shape in shapes]
    env = make("GraphEdgeFlip", dataset=data, victim=has_a_loner, edits="remove")
    for _ in range(2):  # the second run resumes
        ga.train(env, episodes=1500, out=tmp_path)
        agent = ga.load_agent(tmp_path)
        assert (agent.imitation, agent.settings["shortlist"]) == (None, 0)
        assert ga.evaluate(env, agent).success_rate == 1


def test_auto_tries_the_plans_of_the_pretrained_agent(monkeypatch):
    monkeypatch.setattr(
        auto, "FOR_ONE_CASE", [s for s in auto.FOR_ONE_CASE if type(s) is Pretrained]
    )
    report = ga.evaluate(make("GraphRewire", budget=2), "auto")
    assert {case.found_by for case in report.cases if case.fooled} == {"pretrained"}


def test_guessed_rewirings_of_a_large_graph_are_legal_and_equally_likely(monkeypatch):
    monkeypatch.setattr("graphattack_env.moves.rewire.MANY_NODES", 0)
    data = [as_data(nx.path_graph(3)), as_data(nx.lollipop_graph(4, 2))]
    threat = make("GraphRewire", dataset=data, victim=by_leaves, budget=2).unwrapped.game.threat
    first, rng = threat.candidates(1, no_flips())[0], np.random.default_rng(0)
    legal = {move.tobytes() for move in threat.candidates(1, first)}
    drawn = Counter(threat.random_move(1, first, rng).tobytes() for _ in range(200 * len(legal)))
    assert drawn.keys() == legal
    assert 150 < min(drawn.values()) <= max(drawn.values()) < 250
