"""Victims with a graph of their own: the threat, the goals, the queries and what is shown."""

import functools
import itertools
from pathlib import Path

import gymnasium as gym
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import legal_pick
from torch import nn

import graphattack_env as ga
from graphattack_env.attacks.random import random_flips
from graphattack_env.cli import main
from graphattack_env.core.flips import no_flips, stack_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.evaluation.attackers import named_attack
from graphattack_env.evaluation.contexts import context_for
from graphattack_env.threats.threat import IllegalEdits
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.series.recurrent import PlainRecurrence

ENV = "GraphAttack/SeriesEdgeFlip-v0"
BUILT_IN = ["gts", "ganf", "dag-gnn"]
SMALL = {
    "forecast": "traffic:sensors=6,steps=400",
    "alarm": "plant:sensors=5,steps=800",
    "variable": "causal:variables=5,samples=400",
}


def spreading(window, adjacency):
    """A forecast of three steps."""
    change = (window[-1] - window.mean(0)) @ adjacency
    return torch.stack([window[-1] + 0.2 * step * change for step in (1, 2, 3)])


def residuals(window, adjacency):
    return (window - window @ adjacency).square().mean(0)[:4].sum()


def from_parents(sample, adjacency):
    return sample[0] @ adjacency


FUNCTIONS = {"forecast": spreading, "alarm": residuals, "variable": from_parents}


def own(kind, victim=None, **keywords):
    data = ga.load_series(
        SMALL[kind], cases=40 if kind != "alarm" else None, acyclic=kind != "forecast"
    )
    return gym.make(ENV, dataset=data, victim=victim or FUNCTIONS[kind], **keywords)


@functools.cache
def built_in(name):
    return gym.make(ENV, victim=name, budget=2)


def problem_of(env):
    return env.unwrapped.problem


def edited(matrix, edits, weight):
    matrix = torch.tensor(matrix)
    for word, u, v in edits:
        assert (matrix[u, v] != 0) == (word == "remove")
        matrix[u, v] = 0 if word == "remove" else weight
    return matrix


def is_a_dag(matrix):
    return nx.is_directed_acyclic_graph(nx.DiGraph(np.asarray(matrix)))


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("budget", [1, 2])
def test_exhaustive_equals_a_brute_force_on_the_users_own_function(kind, budget):
    env, function = own(kind, budget=budget, new_edge={"edge_weight": 0.3}), FUNCTIONS[kind]
    series, report = problem_of(env).dataset.given.series, ga.evaluate(env, "exhaustive")
    matrix, steps = series.adjacency, 1 if kind == "variable" else series.window
    ahead = 3 if kind == "forecast" else 0

    def output(end, edits):
        window = torch.tensor(series.observed[end - steps + 1 : end + 1])
        values = function(window, edited(matrix, edits, 0.3)).numpy()
        return values[-1] if kind == "forecast" else values

    held = range(series.bounds[0] + steps - 1, series.bounds[1] - ahead)
    if kind == "alarm":
        threshold = np.percentile([output(end, []) for end in held if not series.labels[end]], 95)
    else:
        errors = np.median([abs(output(e, []) - series.observed[e + ahead]) for e in held], axis=0)
    for case in report.cases:
        end, sensor = (case.target, None) if kind == "alarm" else case.target
        arcs = [
            arc for arc in itertools.permutations(range(len(matrix)), 2) if sensor in (None, *arc)
        ]
        singles = [("remove" if matrix[arc] else "add", *arc) for arc in arcs]
        sets = [some for k in range(budget) for some in itertools.combinations(singles, k + 1)]
        legal = [s for s in sets if kind == "forecast" or is_a_dag(edited(matrix, s, 0.3))]
        clean = output(end, [])
        if kind == "alarm":
            assert series.labels[end] == 1
            breaks = clean > threshold and any(output(end, some) <= threshold for some in legal)
        else:
            breaks = any(abs(output(end, some) - clean)[sensor] > errors[sensor] for some in legal)
        assert case.fooled == breaks
    assert report.exact
    assert 0 < report.successes < len(report.cases)
    assert ga.evaluate(env, "auto").successes == report.successes


@given(st.integers(0, 10**6))
@settings(max_examples=12)
def test_the_legal_flips_are_those_that_keep_a_dag(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(5)
    matrix = np.triu(rng.random((5, 5)) < 0.5, 1)[np.ix_(order, order)].astype(np.float32)
    data = ga.load_series(rng.normal(size=(200, 5)), graph=matrix, acyclic=True, window=2)
    env = gym.make(ENV, dataset=data, victim=lambda w, a: (w @ a).sum(), budget=4).unwrapped
    threat, (observation, _), is_done = env.problem.threat, env.reset(seed=seed), False
    while not is_done:
        edits = env.edits()
        flips, unused = threat.from_edits(0, edits), set(itertools.permutations(range(5), 2))
        unused -= {edit[1:] for edit in edits}
        words = {arc: "remove" if matrix[arc] else "add" for arc in unused}
        legal = {a for a in unused if is_a_dag(edited(matrix, [*edits, (words[a], *a)], 1))}
        assert set(map(tuple, threat.candidates(0, flips)[:, 0, :2].tolist())) == legal
        assert threat.count_candidates(0, flips) == len(legal)
        for arc in unused:
            longer = np.vstack([flips, threat.graph.flips([arc])])
            assert threat.allows(0, longer[None])[0] == (arc in legal)
        assert set(np.flatnonzero(observation["action_mask"])) == {u for u, _ in legal}
        observation = env.step(first := legal_pick(observation, rng))[0]
        assert set(np.flatnonzero(observation["action_mask"])) == {
            v for u, v in legal if u == first
        }
        observation, _, is_done, _, _ = env.step(legal_pick(observation, rng))


def test_edits_that_close_a_cycle_are_refused():
    env = own("alarm")
    u, v = next(iter(ga.learned_graph(env).edges))
    with pytest.raises(IllegalEdits, match="cycle"):
        ga.evaluate(env, lambda case: [("add", v, u)])


def assert_queries_are_the_plain_models(env, backend):
    problem, rng = problem_of(env), np.random.default_rng(0)
    victim, threat = problem.victim, problem.threat
    assert type(victim.backend).__name__ == backend
    for targets in (rng.choice(problem.dataset.test, 70), np.repeat(problem.dataset.test[0], 30)):
        lists = [random_flips(threat, t, rng)[: rng.integers(3)] for t in targets]
        expected = np.array(list(map(victim.plain, targets, lists)))
        assert np.allclose(victim.backend.scores(targets, stack_flips(lists)), expected, 1e-5, 1e-5)
        assert not np.allclose(expected, victim.clean[targets], 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("name", "backend"),
    [("gts", "CompiledForecaster"), ("ganf", "Incremental"), ("dag-gnn", "Incremental")],
)
def test_the_queries_of_built_in_victims(name, backend):
    assert_queries_are_the_plain_models(built_in(name), backend)


def test_the_kernel_takes_any_width_and_the_weights_of_new_arcs():
    keywords = {"dataset": SMALL["forecast"], "budget": 2, "radius": None}
    by_pair = lambda u, v: {"edge_weight": 0.1 + u / (1 + v)}  # noqa: E731
    env = gym.make(ENV, victim="gts:width=20,steps=20", new_edge=by_pair, **keywords)
    assert_queries_are_the_plain_models(env, "CompiledForecaster")
    case = next(case for case in ga.evaluate(env, "random").cases if case.edits[0][0] == "add")
    _, u, v = case.edits[0]
    assert case.to_networkx()[u][v]["weight"] == pytest.approx(0.1 + u / (1 + v))


class Recurrent(nn.Module):
    """As users write one: for a batch, built in training mode, and with a row for each sensor."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.gru, self.drop, self.out = (
            nn.GRU(2, 8, batch_first=True),
            nn.Dropout(),
            nn.Linear(8, 3),
        )

    def forward(self, x, adj):
        batch, steps, sensors = x.shape
        adj += torch.eye(sensors)
        z = (x - 60) / 5
        pairs = torch.stack([z, z @ (adj / adj.sum(0))], -1).transpose(1, 2).reshape(-1, steps, 2)
        changes = self.out(self.drop(self.gru(pairs)[1][0])).view(batch, sensors, 3)
        return x[:, -1, :, None] + 20 * changes


def test_a_hand_written_model_has_fast_queries_and_true_gradients():
    model = Recurrent().double()
    env = own("forecast", lambda w, a: model(w, a), budget=2, goal="error:0.5")
    assert_queries_are_the_plain_models(env, "Stacked")
    assert model.training
    problem = problem_of(env)
    target = problem.dataset.test[:1]
    context = context_for(problem, named_attack("gradient", problem), target, target, 0, None)
    flips = problem.threat.candidates(target[0], no_flips())[:, 0]
    relaxed, state = context.relax(target[0], flips), np.full(len(flips), 0.3)
    window, series = (
        torch.tensor(problem.task.windows[target]).double(),
        problem.dataset.given.series,
    )

    def forecast(amounts):
        matrix = torch.tensor(series.adjacency).double()
        matrix[tuple(flips[:, :2].T)] += torch.tensor(amounts) * (
            1 - 2 * matrix[tuple(flips[:, :2].T)]
        )
        return model.eval()(window, matrix)[0, problem.task.sensors[target[0], 0], 2].item()

    moved = lambda amounts: abs(forecast(amounts) - forecast(0 * state))  # noqa: E731
    slopes = [(moved(state + 1e-6 * step) - moved(state)) / 1e-6 for step in np.eye(len(flips))]
    assert np.allclose(relaxed.gradient(state) * 0.5, slopes, atol=1e-4)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM, nn.GRUCell, nn.LSTMCell])
@given(st.booleans(), st.booleans(), st.booleans(), st.integers(1, 2))
@settings(max_examples=8)
def test_recurrent_layers_are_the_same_as_plain_operations(kind, bias, both, first, layers):
    is_cell = issubclass(kind, nn.RNNCellBase)
    layer = kind(3, 4, bias) if is_cell else kind(3, 4, layers, bias, first, bidirectional=both)
    inputs, leaves = (
        torch.randn(2, 5, 3) if is_cell else torch.randn(2, 5, 6, 3),
        torch.utils._pytree.tree_leaves,
    )
    with PlainRecurrence():
        found = leaves(torch.vmap(layer)(inputs))
    for mapped, plain in zip(found, leaves(layer(inputs[1])), strict=True):
        assert torch.allclose(mapped[1], plain, atol=1e-6)


def test_a_function_in_numpy_is_attacked_without_gradients(capsys):
    def in_numpy(window, adjacency):
        return window[-1] + 0.6 * (window[-1] - window.mean(0)) @ adjacency.astype(float)

    env = own("forecast", in_numpy, budget=3)
    with pytest.raises(Mismatch, match="gradients"):
        ga.evaluate(env, "gradient")
    chance, *others = ga.compare(env)
    best = ga.evaluate(env, "auto:exhaustive=false")
    assert (
        chance.successes
        < best.successes
        == ga.evaluate(own("forecast", budget=3), "auto").successes
    )
    assert [report.attack for report in others] == ["auto", "exhaustive"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"victim": lambda window, adjacency: window[-1]}, "ignores the edges"),
        ({"victim": lambda w, a: torch.rand(6) @ a}, "different outputs"),
        ({"victim": lambda w, a: (w @ a)[-1, :4]}, r"shape \(4,\) for 6 sensors"),
        ({"victim": lambda w, a: (w @ a)[-2:]}, "2 rows of values, and the horizon is 3"),
        ({"victim": lambda w, a: (w @ a)[-1] * np.nan}, "NaN"),
        ({"victim": Recurrent}, "not its class"),
        ({"victim": "gcn"}, "unknown victim for a series"),
        ({"defense": "jaccard"}, "no defense"),
        ({"poisoned": True}, "poisoning"),
        ({"directed": False}, "one arc"),
        ({"threshold": 0.5}, "labels are values"),
    ],
)
def test_what_cannot_be_judged_is_refused(keywords, cause):
    with pytest.raises((UnusableModel, ValueError), match=cause):
        own("forecast", **keywords)


def test_more_refusals():
    with pytest.raises(Mismatch, match="graph="):
        gym.make(ENV, dataset=np.random.default_rng(0).random((400, 3)), victim=spreading)
    with pytest.raises(Mismatch, match="use dag-gnn"):
        gym.make(ENV, dataset="causal", victim="gts")
    with pytest.raises(Mismatch, match="Use SeriesEdgeFlip-v0"):
        gym.make("GraphAttack/NodeEdgeFlip-v0", dataset="traffic")
    with pytest.raises(Mismatch, match="use SeriesEdgeFlip-v0"):
        gym.make("GraphAttack/NodeEdgeFlip-v0", victim="gts")


def test_an_agent_trains_on_alarms_before_the_test_part_with_planted_faults():
    problem = problem_of(own("alarm"))
    data, task = problem.dataset, problem.task
    series, train = data.given.series, data.cases("train")
    assert problem.predictions[train].all()
    assert task.ends[train].max() < task.ends[data.val].min()
    struck = (task.windows != series.windows(task.ends)).any(axis=1).sum(axis=1)
    assert set(struck[data.y < 0]) - {0} == {1, 2, 3}
    assert not struck[data.y >= 0].any()
    assert task.ends[struck > 0].max() < series.bounds[0]


def test_a_threshold_and_missing_labels():
    series = problem_of(own("alarm")).dataset.given.series
    data = ga.load_series(series.observed, graph=series.adjacency)
    report = ga.evaluate(gym.make(ENV, dataset=data, victim=residuals, threshold=6.0), "none")
    outputs = [case.clean_output for case in report.cases]
    assert min(outputs) > 6 >= max(one.clean_output for one in report.bystanders)
    assert report.clean_accuracy == 1


def test_no_observation_or_victim_depends_on_the_test_part(monkeypatch):
    monkeypatch.setattr(
        "graphattack_env.defenses.for_series.train_once", lambda _, train, *key: train()
    )
    series = ga.load_series(SMALL["alarm"]).given.series
    values, labels = series.observed.copy(), series.labels.copy()
    values[640:], labels[640:] = -values[640:], 1 - labels[640:]
    sources = [(series.observed, series.labels), (values, labels)]
    seen = []
    for table, label in sources:
        env = gym.make(ENV, dataset=ga.load_series(table, label=label), victim="ganf:steps=60")
        problem = problem_of(env)
        seen.append([env.reset(seed=0)[0]["nodes"], problem.goal.cut, problem.victim.model.digest])
        test = problem.dataset.test
        assert (
            context_for(
                problem, named_attack("auto", problem), test, test, 0, None
            ).data.given.series
            is None
        )
    assert all(np.array_equal(*pair) for pair in zip(*seen, strict=True))


def test_the_built_in_victims_learn_what_the_generators_hold():
    forecasts = problem_of(built_in("gts"))
    task, test = forecasts.task, forecasts.dataset.test
    last = task.windows[test, -1, task.sensors[test, 0]]
    naive = np.abs(last - forecasts.dataset.values[test, 0]).mean()
    assert ga.evaluate(built_in("gts"), "none").metrics.clean.mae < 0.8 * naive
    assert ga.evaluate(built_in("ganf"), "none").metrics.clean.auc > 0.75
    assert nx.is_directed_acyclic_graph(ga.learned_graph(built_in("ganf")))
    truth = nx.DiGraph(ga.load_series("causal").given.series.adjacency)
    wrong = set(ga.learned_graph(built_in("dag-gnn")).edges) ^ set(truth.edges)
    assert len(set(map(frozenset, wrong))) <= 2 < truth.number_of_edges()


def test_a_victim_is_trained_once(monkeypatch):
    graph = ga.learned_graph(built_in("dag-gnn"))
    monkeypatch.setattr("graphattack_env.victims.series.dag_gnn.DAGGNN.train", None)
    assert nx.utils.graphs_equal(ga.learned_graph(gym.make(ENV, victim="dag-gnn")), graph)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_attack_serves_a_series(name):
    env = built_in(name)
    check_env(env.unwrapped, skip_render_check=True)
    attacks = ["random", "random-search", "greedy", "genetic", "gradient", "integrated-gradients"]
    attacks += ["pgd:steps=10", "prbcd:steps=10", "beam", "auto", "exhaustive"]
    table = ga.compare(env, attacks, targets="sample:20" if name == "ganf" else "sample:5")
    best = table["exhaustive"].successes
    assert all(report.successes <= best for report in table)
    assert table["random"].successes < table["gradient"].successes
    assert table["auto"].successes == best


def test_the_other_keywords_and_the_vector_environment_serve_a_series():
    def no_hub(graph):
        return graph.edge_index[1].bincount().max() <= 2

    keywords = {"budget": 2, "controlled": [0, 1, 2, 3], "allow": no_hub, "feedback": "scores"}
    env = own("forecast", render_mode="rgb_array", **keywords)
    agent = ga.train(env, "ppo", episodes=100)
    for report in ga.compare(env, [agent, "gradient", "exhaustive"]):
        assert report.edits > 0
        for case in report.cases:
            assert no_hub(case.to_pyg())
            assert all(source < 4 for _, source, _ in case.edits)
    observation, _ = env.reset(seed=3)
    assert env.render().shape == (760, 800, 3)
    envs = gym.make_vec(ENV, 2, dataset=problem_of(env).dataset, victim=spreading, **keywords)
    assert np.array_equal(envs.reset(seed=[5, 3])[0]["nodes"][1], observation["nodes"])


def test_an_agent_learns_though_its_second_pick_is_forced():
    env = own("variable")
    table = ga.compare(env, ["random", ga.train(env, episodes=6000), "exhaustive"])
    chance, learnt, best = (report.successes for report in table)
    assert learnt - chance >= 0.8 * (best - chance) > 0


@pytest.mark.parametrize("kind", SMALL)
def test_a_report_is_stored_exported_and_drawn(kind, tmp_path):
    env = own(kind, budget=2)
    table = ga.compare(env, ["random", "exhaustive"])
    report, function = table["exhaustive"], FUNCTIONS[kind]
    report.save(tmp_path / "report.json")
    assert ga.replay(env, tmp_path / "report.json").tally == report.tally
    case = next(case for case in ga.load_report(tmp_path / "report.json", env).cases if case.fooled)
    data, matrix = case.to_pyg(), nx.to_numpy_array(case.to_networkx(), dtype=np.float32)
    outputs = function(data.x.T, torch.tensor(matrix))
    output = outputs if kind == "alarm" else outputs.reshape(-1, len(matrix))[-1, case.target[1]]
    assert output.item() == pytest.approx(case.attacked_output)
    lines = case.plot().subfigs[1].axes[0].lines
    stars = [line.get_ydata()[0] for line in lines if line.get_marker() == "*"]
    assert stars == pytest.approx([case.clean_output, case.attacked_output])
    table.save(tmp_path)
    page, first = (tmp_path / "report.html").read_text("utf-8"), report.rank_arcs().iloc[0]
    assert f"{first.source} → {first.target}" in page


def test_the_ranking_counts_what_each_arc_breaks_alone():
    env = own("alarm")
    ranking = ga.evaluate(env, "exhaustive").rank_arcs()
    removals = ranking[ranking.edit == "remove"]
    assert set(zip(removals.source, removals.target, strict=True)) == set(
        ga.learned_graph(env).edges
    )
    assert ranking.broken.is_monotonic_decreasing
    assert ranking.broken[0] > 0
    for row in ranking.itertuples():
        alone = ga.evaluate(env, lambda case, row=row: [(row.edit, row.source, row.target)])
        assert (row.broken, row.tried) == (alone.successes, len(alone.attacked))


def test_the_learned_graph_has_the_users_names(tmp_path):
    names, matrix = ["$a^", "<b>", "c"], np.array([[0, 0.5, 0], [0, 0, -2], [0, 0, 0]])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=names)
    env = gym.make(ENV, dataset=ga.load_series(frame, graph=matrix, cases=20), victim=spreading)
    assert list(ga.learned_graph(env).edges(data="weight")) == [
        ("$a^", "<b>", 0.5),
        ("<b>", "c", -2),
    ]
    figure = ga.plot_learned_graph(env, tmp_path / "graph.png")
    assert [text.get_text() for text in figure.axes[0].texts] == names
    ga.audit(ga.load_series(frame, graph=matrix, cases=20), spreading, budgets=[1], out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt; → c" in page
    assert "<b>" not in page


def test_an_audit_follows_what_the_victim_predicts():
    labelled = ga.load_series(SMALL["alarm"], cases=30, horizon=3)
    for victim, threat in ((residuals, "anywhere"), (spreading, "direct")):
        assert ga.audit(labelled, victim, budgets=[1]).to_frame().threat.tolist() == [threat]


def test_studies_and_the_command_line_serve_a_series(tmp_path, monkeypatch, in_process, capsys):
    monkeypatch.chdir(tmp_path)
    series = ga.load_series(SMALL["forecast"]).given.series
    pd.DataFrame(series.observed).add_prefix("s").to_csv("speeds.csv", index=False)
    np.savetxt("roads.csv", series.adjacency, delimiter=",")
    Path("mine.py").write_text("def model(w, a):\n    return w[-1] + (w[-1] - w.mean(0)) @ a\n")
    Path("study.toml").write_text(
        'env = "SeriesEdgeFlip-v0"\nattacks = ["exhaustive"]\n'
        'victims = ["mine.py:model", "gts:steps=20"]\n'
        'datasets = [{ source = "speeds.csv", graph = "roads.csv", cases = 20, horizon = 1 }]'
    )
    left = ga.run_study("study.toml", "out").table.attacked_accuracy
    assert len(left.dropna()) == 2
    assert "→" in Path("out/report.html").read_text("utf-8")
    flags = "--dataset speeds.csv --graph roads.csv --cases 20 --victim mine.py:model"
    main(["compare", *flags.split(), "--attacks", "exhaustive"])
    assert f"exact {left[0]:.1%}" in capsys.readouterr().out
