"""What is particular to the gray-box and white-box attacks, to the global task and to poisoning."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import (
    Net,
    apply_edits,
    as_data,
    as_graph,
    by_degree,
    fitted,
    graphs,
    make,
    small_data,
    wordy_data,
)

import graphattack_env as ga
from graphattack_env.attacks.metattack import Metattack
from graphattack_env.attacks.nettack import Linear
from graphattack_env.attacks.pgd import project
from graphattack_env.attacks.surrogate import Surrogate
from graphattack_env.attacks.unnoticeable import CUTOFF, Cooccurrence, degrees_pass
from graphattack_env.core.flips import FEATURE, flip_keys, no_flips
from graphattack_env.core.graph import Graph
from graphattack_env.core.traits import Mismatch
from graphattack_env.goals.classes import Misclassify
from graphattack_env.moves.feature_flip import FeatureFlip
from graphattack_env.tasks.all_nodes import AllNodesTask
from graphattack_env.tasks.node import NodeTask
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.gradients import GAINS, Relaxed, WhiteBox
from graphattack_env.victims.operators import EdgeOperator


@settings(max_examples=60)
@given(graphs(), st.data())
def test_nettacks_scores_equal_a_recomputation(drawn, data):
    n, rng = len(drawn), np.random.default_rng(drawn.size())
    graph = as_graph(drawn)
    x, weights = rng.integers(2, size=(n, 3)), rng.standard_normal((3, 4))
    threat = Threat(NodeTask(graph), 9, hops=None, other_moves=(FeatureFlip(3),))
    target = data.draw(st.integers(0, n - 1))
    state = Linear(graph, x, weights, x @ weights, target)

    def from_scratch(flips):
        both = np.hstack([nx.to_numpy_array(drawn), x])
        for u, v, kind in flips:
            if kind == FEATURE:
                both[u, n + v] = 1 - both[u, n + v]
            else:
                both[u, v] = both[v, u] = 1 - both[u, v]
        scale = (both[:, :n].sum(axis=1) + 1) ** -0.5
        smooth = scale[:, None] * (both[:, :n] + np.eye(n)) * scale
        return (smooth @ smooth @ both[:, n:] @ weights)[target]

    for _ in range(3):
        pairs = threat.moves(target, state.flips)[:, 0]
        assert len(pairs) == threat.count_candidates(target, state.flips)
        expected = [from_scratch([*state.flips, pair]) for pair in pairs]
        assert np.allclose(state.logits_after(pairs), expected)
        state.flip(pairs[data.draw(st.integers(0, len(pairs) - 1))])


def likelihood_ratio(before, after):
    def fit(degrees):
        tail = degrees[degrees >= 2]
        alpha = 1 + len(tail) / np.log(tail / 1.5).sum()
        return len(tail) * np.log(alpha * 2**alpha) - (alpha + 1) * np.log(tail).sum()

    return 2 * (fit(before) + fit(after) - fit(np.append(before, after)))


def test_the_degree_test_is_the_likelihood_ratio():
    clean, verdicts = np.array([d for _, d in nx.barabasi_albert_graph(60, 1, 0).degree]), []
    for u, v in np.random.default_rng(0).permutation(60).reshape(-1, 2):
        after = clean + np.isin(np.arange(60), (u, v))
        (verdict,) = degrees_pass(clean, clean, clean[[u]], clean[[v]], 1)
        assert verdict == (likelihood_ratio(clean, after) < CUTOFF)
        verdicts.append(verdict)
    assert 0 < sum(verdicts) < 30


@pytest.mark.parametrize(
    ("name", "attack", "keywords"),
    [
        ("NodeEdgeFlip", "nettack", {"hops": None}),
        ("GlobalEdgeFlip", "metattack:at_once=4", {}),
    ],
)
def test_the_degree_test_binds(name, attack, keywords):
    env, ratios = make(name, budget=12, **keywords), {}
    clean = env.unwrapped.problem.dataset.graph.degrees
    for test in (True, False):
        text = f"{attack}{',' if ':' in attack else ':'}degree_test={test}"
        cases = ga.evaluate(env, text, targets="sample:30").attacked
        degrees = [case.to_pyg().edge_index[0].bincount(minlength=200).numpy() for case in cases]
        ratios[test] = max(likelihood_ratio(clean, after) for after in degrees)
    assert ratios[True] < CUTOFF < ratios[False]


def test_features_that_never_meet_cannot_be_added():
    words = Cooccurrence(np.array([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]]))
    assert words.allows(np.full(4, 1), np.arange(4)).tolist() == [True, True, False, False]


def test_influencers_leave_the_target_alone():
    env = make(budget=3, hops=None)
    chance, report = ga.compare(env, ["random", "nettack:influencers=3"])
    assert report.successes > chance.successes
    assert not any(case.target in edit[1:] for case in report.cases for edit in case.edits)


def test_feature_flips_are_judged_and_exported():
    data = wordy_data()
    env = make(dataset=data, feature_flips=True, edits="none", radius=0)
    model = env.unwrapped.problem.victim.model.function
    attacks = ["random", "nettack", "gradient", "integrated-gradients", "pgd:steps=5", "exhaustive"]
    chance, *guided, best = table = ga.compare(env, attacks, targets="sample:40")
    assert all(chance.successes < report.successes <= best.successes for report in guided)
    for case in (case for report in table for case in report.cases if case.edits):
        ((kind, node, column),) = case.edits
        x = data.x.clone()
        x[node, column] = 1 - x[node, column]
        assert (kind, node) == ("feature", case.target)
        assert torch.equal(case.to_pyg().x, x)
        assert model(x, data.edge_index)[node].argmax() == case.attacked_label
    assert ga.replay(env, best).cases[0].edits == best.cases[0].edits
    with pytest.raises(Mismatch, match="features of 0 and 1"):
        make(feature_flips=True)


@pytest.mark.parametrize(
    "keywords",
    [{"victim": name} for name in ("gcn", "sage", "gin", "gat", "s2v")]
    + [{"defense": name} for name in ("jaccard:threshold=0.2", "svd:rank=20", "rgcn")],
    ids=str,
)
def test_the_tape_gives_autograds_gradients(keywords, monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.gradients.TAPE_FROM", 0)
    problem = make("GlobalEdgeFlip", **keywords).unwrapped.problem
    rng, nodes = np.random.default_rng(0), problem.dataset.test
    pairs = problem.threat.moves(0, no_flips())[:, 0]
    labels = problem.victim.clean[nodes].argmax(axis=1)
    for some in (pairs, rng.permutation(pairs)[:2000]):  # as a matrix, and pair by pair
        relaxed = Relaxed(
            WhiteBox.of(problem.victim, problem.goal), nodes, labels, GAINS["tanh"], some
        )
        state = (rng.random(len(some)) * (rng.random(len(some)) < 0.003)).astype(np.float32)
        relaxed.taped = False
        expected, relaxed.taped = relaxed.gradient(state), True
        assert np.abs(relaxed.gradient(state) - expected).max() < 1e-3 * np.abs(expected).max()


def test_the_meta_gradient_matches_differences():
    data = ga.load_dataset("sbm:nodes=200")
    known = np.isin(np.arange(200), data.train)
    masked = ga.to_pyg(data)
    masked.y[~known] = -1
    surrogate, attack = Surrogate(ga.load_dataset(masked), np.random.default_rng(0)), Metattack()
    edges, weights = surrogate.clean.edge_index, attack.node_weights(surrogate, masked.y, data.test)

    def loss(u, v, amount):
        surrogate.rng = np.random.default_rng(1)
        weight = torch.cat([torch.ones(edges.shape[1]), torch.full((2,), amount)])
        adjacency = EdgeOperator(torch.cat([edges, torch.tensor([[u, v], [v, u]])], dim=1), weight)
        return float(attack.loss_after_training(surrogate, adjacency, Misclassify(), weights))

    surrogate.rng = np.random.default_rng(1)
    matrix = attack.meta_gradient(surrogate, edges, Misclassify(), weights)
    for u, v in [divmod(int(matrix.triu(1).argmax()), 200), (data.train[0], data.test[0])]:
        slope = (loss(u, v, 0.02) - loss(u, v, -0.02)) / 0.04
        assert float(matrix[u, v]) == pytest.approx(slope, rel=0.05, abs=1e-4)


def test_metattack_gives_less_weight_to_its_wrong_guesses():
    data = ga.load_dataset("sbm:nodes=600")
    masked = ga.to_pyg(data)
    masked.y[~masked.train_mask] = -1
    surrogate = Surrogate(ga.load_dataset(masked), np.random.default_rng(0))
    weights, guesses = (
        Metattack(weighted=True).node_weights(surrogate, masked.y, data.test)[data.test].max(1)
    )
    right = guesses == torch.tensor(data.y[data.test])
    assert weights[~right].mean() < 0.6 * weights[right].mean()


@given(st.lists(st.floats(-2, 3, width=32), min_size=1, max_size=30), st.integers(1, 5))
def test_the_projection_is_feasible_and_nearest(values, budget):
    values = np.array(values, np.float32)
    state = project(values, budget, 100)
    assert 0 <= state.min() <= state.max() <= 1
    assert state.sum() <= budget + 1e-4
    corner = np.zeros(len(values))  # the feasible point that lies farthest towards the values
    best = np.argsort(state - values)[:budget]
    corner[best] = (values - state)[best] > 0
    assert (values - state) @ (corner - state) < 1e-4


@pytest.mark.parametrize("victim", ["gcn", "sage", "gin", "gat", "s2v"])
def test_white_box_attacks_hurt_every_victim_globally(victim):
    env = make("GlobalEdgeFlip", victim=victim, budget=15)
    attacks = ["random", "gradient", "pgd:steps=30", "prbcd:steps=30,block=3000"]
    chance, *strong = ga.compare(env, attacks)
    assert all(report.successes > 2 * chance.successes + 2 for report in strong)


@pytest.mark.parametrize("loss", ["cw", "ce"])
def test_pgd_has_the_published_losses(loss):
    chance, report = ga.compare(make("GlobalEdgeFlip"), ["random", f"pgd:loss={loss},steps=30"])
    assert report.successes > chance.successes + 3


def test_the_global_task_has_one_case_that_checks_out(tmp_path):
    data = small_data()
    model = fitted(Net(), data).eval()
    env = make("GlobalEdgeFlip", dataset=data, victim=model)
    report = ga.evaluate(env, "pgd:steps=10")
    (case,) = report.cases
    assert (case.target, case.fooled, len(case.edits)) == ("all", True, 20)
    right = model(data.x, apply_edits(data.edge_index, case.edits)).argmax(1) == data.y
    assert report.attacked_accuracy == pytest.approx(float(right[data.test_mask].float().mean()))
    report.save(tmp_path / "report.json")
    assert ga.replay(env, tmp_path / "report.json").cases == report.cases
    assert ga.evaluate(env, ga.train(env, episodes=4)).cases[0].edits


def test_dense_methods_refuse_a_large_graph_and_the_others_take_it():
    env = make(
        "GlobalEdgeFlip", dataset=as_data(nx.cycle_graph(20_000)), victim=by_degree, budget=9
    )
    for attack in ("pgd", "gradient", "metattack"):
        with pytest.raises(Mismatch, match="use prbcd"):
            ga.evaluate(env, attack)
    assert len(ga.evaluate(env, "random").cases[0].edits) == 9


def test_drawing_among_too_many_pairs_to_list_is_uniform():
    graph = Graph.from_pairs(60, np.arange(59), np.arange(1, 60))
    threat, rng = Threat(AllNodesTask(graph), hops=None, edits="add"), np.random.default_rng(0)
    drawn = np.vstack([threat.draw(0, 50, rng) for _ in range(600)])
    counts = np.unique(flip_keys(drawn), return_counts=True)[1]
    assert len(counts) == threat.count_candidates(0, no_flips()) == 60 * 59 // 2 - 59
    assert counts.var() == pytest.approx(counts.mean(), rel=0.15)


def test_poisoning_retrains_over_fresh_seeds():
    evasion = make("GlobalEdgeFlip", victim="gcn:epochs=40", budget=0.1)
    env = ga.wrappers.Poisoned(evasion, seeds=2)
    name = "metattack:degree_test=false,at_once=2"
    none, chance, meta, weighted = ga.compare(
        env, ["none", "random", name, f"{name},weighted=true"]
    )
    assert weighted.successes > 2 * chance.successes
    assert none.tally.total == 2 * len(none.nodes)
    assert none.attacked_accuracy == none.clean_accuracy
    assert meta.attacked_accuracy < chance.attacked_accuracy - 0.1
    seeds, poisoned = env.unwrapped.problem.scorer.fresh_seeds, meta.cases[0].to_pyg()
    assert 0 not in seeds
    again = [make(dataset=poisoned, victim="gcn:epochs=40", victim_seed=seed) for seed in seeds]
    accuracies = [ga.evaluate(env, "none").clean_accuracy for env in again]
    assert meta.attacked_accuracy == pytest.approx(np.mean(accuracies))
    assert "poisoning" not in str(ga.compare(evasion, "none"))


def test_poisoning_one_node_and_where_it_is_refused():
    env = make(victim="gcn:epochs=20", budget=4, hops=None, poisoned=1)
    assert ga.evaluate(env, "nettack", targets="sample:4").successes
    with pytest.raises(Mismatch, match="node labels"):
        ga.wrappers.Poisoned(make("GraphRewire"))
    with pytest.raises(Mismatch, match="pass its class"):
        ga.wrappers.Poisoned(make(dataset=small_data(), victim=Net()))
