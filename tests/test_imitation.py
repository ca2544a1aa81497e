"""The imitation of a victim of nodes, the windows that it chooses, and probes."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import as_data, by_degree, graphs, legal_pick, make
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.agents.credit import credit
from graphattack_env.agents.probing import imitating, probe
from graphattack_env.core.flips import edge_flips, no_flips
from graphattack_env.envs.episodes import Episodes
from graphattack_env.evaluation.attackers import named_attack
from graphattack_env.observations.imitation import SPREADS, Examples, Imitation, Imitator

WIDE = {"dataset": "sbm:nodes=400,features=300", "radius": 0, "hops": None, "window": 64}
ONLY = np.zeros(1, np.int64)


def two_hops(graph, spread):
    """The imitation's matrix, straight from its definition."""
    loops = nx.to_numpy_array(graph, range(len(graph))).T + np.eye(len(graph))
    sizes = loops.sum(axis=1)
    step = sizes[:, None] ** -spread.receive * loops * sizes**-spread.send
    return step @ step


def flipped(graph, u, v):
    graph = graph.copy()
    (graph.remove_edge if graph.has_edge(u, v) else graph.add_edge)(u, v)
    return graph


def with_random_imitation(graph, spread, name="NodeEdgeFlip"):
    data = as_data(graph)
    data = Data(x=data.x, edge_index=data.edge_index)
    keywords = {"budget": 3, "radius": None, "hops": None, "directed": graph.is_directed()}
    game = make(name, dataset=data, victim=by_degree, **keywords).unwrapped.game
    weights = np.random.default_rng(0).standard_normal((3, 2), np.float32)
    return imitating(game, Imitation(weights, spread))


def shown_margin(game, graph, v):
    evidence = game.observer.evidence
    scores = two_hops(graph, evidence.spread)[v] @ evidence.levels[:, 0]
    margin = np.clip(scores[~evidence.winning[v]][0] - scores[evidence.winning[v]][0], -10, 10)
    return pytest.approx(np.sign(margin) * np.log1p(8 * abs(margin)) / 2, abs=2e-3)


@settings(max_examples=40)
@given(graphs(least=4), st.sampled_from(SPREADS), st.booleans(), st.integers(0, 99))
def test_columns_and_paths_are_the_imitations_on_the_edited_graph(graph, spread, directed, seed):
    graph.add_edge(0, 1)
    graph, rng = nx.DiGraph(list(graph.edges)) if directed else graph, np.random.default_rng(seed)
    graph.add_nodes_from(range(max(graph) + 3))
    game, target = with_random_imitation(graph, spread), int(rng.integers(len(graph)))
    episodes = Episodes(game, 1, game.oracle("train"))
    episodes.start(ONLY, np.array([target]))
    window, margin, after = episodes.window(0), *map(game.columns.index, ["margin", "margin_after"])
    while not episodes.buffers.done[0]:
        first = legal_pick(episodes.observe(0), rng)
        episodes.step(np.array([first]))
        rows, u = episodes.buffers.nodes[0], window[first]
        assert rows[0, margin] == shown_margin(game, graph, target)
        for slot in np.flatnonzero(episodes.buffers.mask[0]):
            if not (directed and graph.has_edge(window[slot], u)):  # that case is only estimated
                edited = flipped(graph, u, window[slot])
                assert rows[slot, after] == shown_margin(game, edited, target)
        second = legal_pick(episodes.observe(0), rng)
        episodes.step(np.array([second]))
        graph = flipped(graph, u, window[second])

    nodes = np.arange(len(graph))
    examples = Examples(nodes, 0 * nodes, episodes.buffers.flips)
    paths = game.observer.imitator().paths(examples, spread).toarray()
    assert np.allclose(paths, two_hops(graph, spread), rtol=1e-4)


@pytest.mark.parametrize("spread", SPREADS)
def test_the_global_columns_say_what_a_flip_does_to_its_ends(spread):
    graph = nx.cycle_graph(12)
    game = with_random_imitation(graph, spread, "GlobalEdgeFlip")
    episodes = Episodes(game, 1, game.oracle("train"))
    episodes.start(ONLY, ONLY)
    window = episodes.window(0)
    for v in (6, 8, 0):
        episodes.step(np.array([window.index(v)]))
    graph, rows = flipped(graph, 6, 8), episodes.buffers.nodes[0]
    for v in (1, 3, 11):
        row = dict(zip(game.columns, rows[window.index(v)], strict=True))
        assert row["margin_after"] == shown_margin(game, flipped(graph, 0, v), v)
        assert row["first_after"] == shown_margin(game, flipped(graph, 0, v), 0)
    assert rows[window.index(7), game.columns.index("margin")] == shown_margin(game, graph, 7)


def share_in_view(game, env, count=60):
    """Of the test cases that one flip can break, those for which the window holds such a flip."""
    oracle, found = game.oracle("test"), []
    episodes = Episodes(game, 1, oracle)
    for case in env.unwrapped.problem.dataset.test[:count]:
        moves = game.threat.candidates(case, no_flips())
        targets = np.full(len(moves), case)
        if len(wins := moves[oracle.won(targets, oracle.labels(targets, moves)), 0, :2]):
            episodes.start(ONLY, np.array([case]))
            found.append(np.isin(wins, episodes.window(0)).all(axis=1).any())
    return np.mean(found)


@pytest.mark.parametrize("controlled", [None, range(0, 2000, 8)])
def test_a_small_window_holds_the_winning_partners_of_a_large_graph(controlled):
    env = make(dataset="sbm", radius=0, hops=None, window=48, controlled=controlled)
    assert share_in_view(env.unwrapped.game, env) > 0.95
    report = ga.evaluate(env, "pretrained", targets="sample:10")
    assert report.window_hid_move == report.tally.before > 0


def test_a_small_window_holds_the_winning_partners_within_some_hops():
    env = make(dataset="sbm", radius=0, hops=5, window=48)
    assert share_in_view(env.unwrapped.game, env) > 0.9


def test_the_global_window_shows_the_nodes_of_its_split():
    for split in ("val", "test"):
        env = make("GlobalEdgeFlip", dataset="sbm", budget=5, split=split).unwrapped
        nodes = env.reset(seed=0)[0]["nodes"].reshape(1024, -1)[: len(env.window())]
        at_stake = np.isin(env.window(), env.problem.dataset.cases(split))
        assert (nodes[:, env.columns.index("at_stake")] == at_stake).all()
        assert at_stake.sum() > 100


def test_probes_bring_the_imitation_closer_to_the_victim_on_other_cases():
    env = make(**WIDE)
    game, problem = env.unwrapped.game, env.unwrapped.problem
    better, queries = probe(game, 3000, np.random.default_rng(0))
    rng, imitator = np.random.default_rng(1), game.observer.imitator()
    targets = np.repeat(problem.dataset.test, 20)
    flips = np.vstack([game.threat.draw(case, 20, rng) for case in problem.dataset.test])
    labels = problem.oracle_on("test").labels(targets, flips)

    def mistakes(imitation):
        paths = imitator.paths(Examples(targets, np.arange(len(targets)), flips), imitation.spread)
        return ((paths @ imitator.x @ imitation.weights).argmax(axis=1) != labels).sum()

    assert queries == 3000
    assert mistakes(better) < mistakes(game.observer.imitation)
    imitator.learnt = ONLY[:0]  # so that it is fitted to the clean predictions and nothing else
    assert mistakes(better) < 0.7 * mistakes(imitator.fit())


def test_an_agent_keeps_its_imitation_for_its_own_victim(tmp_path):
    env = make(**WIDE)
    trained = ga.train(env, episodes=200, out=tmp_path)
    resumed = ga.train(env, episodes=200, out=tmp_path)
    agent = ga.load_agent(tmp_path)

    def weights_in(env):
        return named_attack(agent, env.unwrapped.problem).attack.game.observer.imitation.weights

    assert np.array_equal(resumed.imitation.weights, trained.imitation.weights)
    assert np.array_equal(weights_in(env), trained.imitation.weights)
    assert not np.array_equal(weights_in(env), env.unwrapped.game.observer.imitation.weights)
    other = make(**WIDE, victim="sage")
    assert np.array_equal(weights_in(other), other.unwrapped.game.observer.imitation.weights)


def test_probes_need_an_imitation_to_improve():
    with pytest.raises(ValueError, match="probes need"):
        ga.train(make("GraphRewire"), probes=10, shortlist=0)
    with pytest.raises(ValueError, match="a shortlist needs"):
        ga.train(make(), shortlist=10)


def test_the_training_nodes_sharpen_the_imitation_unless_the_victim_learnt_from_others():
    env = make(**WIDE)
    game, problem = env.unwrapped.game, env.unwrapped.problem
    observer, truth = game.observer, problem.victim.clean

    def fitted_with(learnt):
        answers = replace(observer.answers, learnt=learnt)
        imitator = Imitator(observer.graph, observer.dense_features(), answers)
        imitation = imitator.fit()
        scores = imitator.levels(imitation)[:, 2]
        centred = (one - one.mean(axis=1, keepdims=True) for one in (scores, truth))
        return imitation.prefers_span, 1 - np.corrcoef(*map(np.ravel, centred))[0, 1]

    (_, error), (uses_span, sharper) = map(fitted_with, [ONLY[:0], problem.dataset.train])
    assert uses_span
    assert sharper < 0.7 * error
    assert fitted_with(problem.dataset.test[:40]) == (False, error)


def test_a_fallen_node_counts_for_its_first_flip_or_for_those_nearby():
    graph = make(dataset=as_data(nx.path_graph(12)), victim=by_degree).unwrapped.game.threat.graph
    flips = edge_flips([(0, 5), (5, 9), (3, 11), (2, 7)])
    assert credit(graph, flips, np.array([0, 5, 9, 10])).tolist() == [2, 1.5, 0.5, 0]


@pytest.mark.slow
def test_in_the_global_task_an_agent_learns_from_few_queries():
    env = make("GlobalEdgeFlip", budget=10)
    agent = ga.train(env)
    chance, learnt, rival = ga.compare(env, ["random", agent, "gradient"])
    assert learnt.successes >= 0.7 * rival.successes > 2 * chance.successes
    assert agent.training_queries < 2000
