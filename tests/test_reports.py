import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import torch
from kit import OTHERS, SMALL, as_data, by_degree, make
from matplotlib.image import imread

import graphattack_env as ga

STORED = Path(__file__).parent / "stored"


def named_ring(names):
    graph = nx.cycle_graph(names)
    nx.set_node_attributes(graph, 0, "y")
    return make(dataset=graph, victim=by_degree, radius=0)


def test_denominators_are_shown():
    data = as_data(nx.cycle_graph(10), [1, 1, 1] + [0] * 7)
    table = ga.compare(
        make(dataset=data, victim=by_degree, budget=0), ["exhaustive"], targets=range(10)
    )
    assert (table[0].clean_accuracy, table[0].attacked_accuracy, table[0].success_rate) == (
        0.7,
        0.7,
        0,
    )
    assert "7/10 before, 7/10 after" in str(table[0])
    assert "7/10" in str(table)
    assert "0/7" in str(table)


@pytest.mark.parametrize(
    "names",
    [
        ["007", "NA", 'é,"x"', "$a^$", "[b]"],
        [9007199254740993123, 1, 2, 3, 4],
        [(0, "a"), (1, (2, 3)), 5, "5", 2.5],
    ],
)
def test_ids_survive_saving_exports_and_pictures(tmp_path, names):
    env = named_ring(names)
    report = ga.evaluate(env, "exhaustive", targets=names)
    report.save(tmp_path / "report.json")
    loaded = ga.load_report(tmp_path / "report.json", env)
    assert loaded == report
    assert [case.target for case in loaded.cases] == names
    for case in loaded.cases:
        ((kind, u, v),) = case.edits
        expected = nx.cycle_graph(names)
        getattr(expected, f"{kind}_edge")(u, v)
        assert nx.utils.edges_equal(case.to_networkx().edges, expected.edges)
        assert nx.utils.edges_equal(case.edge_table().to_numpy().tolist(), expected.edges)
        data = case.to_pyg()
        assert (
            by_degree(data.x, data.edge_index)[data.node_ids.index(case.target)].argmax()
            == case.attacked_label
        )
    loaded.cases[3].plot(tmp_path / "case.png")
    assert imread(tmp_path / "case.png").std() > 0
    report.save_edits(tmp_path / "edits.csv")
    table = pd.read_csv(tmp_path / "edits.csv", dtype=str, keep_default_na=False)
    assert table.target.tolist() == list(map(str, names))


def test_formulas_stay_text_in_csv(tmp_path):
    names = ["=1+1", "@sum", "-5", "+cmd", "'=x"]
    ga.evaluate(named_ring(names), "random", targets=names).save_edits(tmp_path / "edits.csv")
    assert pd.read_csv(tmp_path / "edits.csv").target.tolist() == [
        "'=1+1",
        "'@sum",
        "-5",
        "'+cmd",
        "''=x",
    ]


def test_replay(tmp_path):
    env = make(budget=3)
    report = ga.evaluate(env, "gradient")
    report.save(path := tmp_path / "report.json")
    assert ga.replay(env, path).cases == report.cases
    assert ga.replay(env, report, first=0).successes == 0
    first = ga.replay(env, report, first=1)
    assert [case.edits for case in first.cases] == [case.edits[:1] for case in report.cases]
    assert first.successes == ga.evaluate(make(budget=1), "gradient").successes
    other = ga.replay(make(budget=3, victim="sage"), report)
    assert other.knowledge == "transfer"
    assert 0 < other.successes < report.successes
    with pytest.raises(ValueError, match="budget"):
        ga.replay(make(budget=1), report)


@pytest.mark.parametrize("other", [{"victim_seed": 1}, {"dataset": "sbm:nodes=200,seed=1"}])
def test_edits_are_refused_on_another_graph_or_split(other):
    with pytest.raises(ValueError, match="content hash"):
        ga.replay(make(**other), ga.evaluate(make(), "random"))


@pytest.mark.parametrize(("version", "fooled"), [(1, 2), (2, 5), (3, 5)])
def test_a_report_of_an_earlier_format_opens(version, fooled):
    env = named_ring(list("abcde"))
    report = ga.load_report(STORED / f"report-{version}.json", env)
    assert (report.attack, report.successes, report.exact) == ("exhaustive", fooled, True)
    assert ga.replay(env, report).successes == fooled


@pytest.mark.parametrize("name", SMALL | OTHERS)
def test_a_report_of_version_1_gets_its_task_and_moves(name, tmp_path):
    report, path = ga.evaluate(make(name), "random"), tmp_path / "report.json"
    report.save(path)
    content = json.loads(path.read_text())
    for key in ("task", "moves", "bystanders", "label_kind", "classes"):
        del content[key]
    for case in content["cases"]:
        del case["clean_output"], case["attacked_output"], case["members"], case["correct"]
    path.write_text(json.dumps(content | {"format_version": 1}))
    old = ga.load_report(path)
    assert (old.task, old.moves, old.cases) == (report.task, report.moves, report.cases)
    assert str(report).startswith("\n".join(old.heading()).partition(";")[0])
    assert old.metrics.equals(report.metrics.loc[old.metrics.index])


def test_bad_report_files_say_why(tmp_path):
    content, path = json.loads((STORED / "report-1.json").read_text()), tmp_path / "report.json"
    for text, cause in (
        ("{", "not JSON"),
        ("[]", "not a graphattack-report"),
        (json.dumps(content | {"format_version": 5}), "Upgrade"),
        (json.dumps(content | {"cases": [{}]}), "damaged"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            ga.load_report(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "report.json").write_text("old")
    report = ga.evaluate(make(), "none")

    def full(_):
        raise OSError("disk full")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="disk full"):
        report.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_target_selection():
    env = make()
    problem = env.unwrapped.problem

    def chosen(targets):
        return [case.target for case in ga.evaluate(env, "none", targets=targets).cases]

    groups = [chosen(f"degree:{span}") for span in ("0-2", "3", "4-")]
    assert (
        sorted(t for group in groups for t in group)
        == chosen("all")
        == problem.dataset.test.tolist()
    )
    assert set(problem.dataset.graph.degrees[groups[1]]) == {3}
    right = [case.target for case in ga.evaluate(env, "none").attacked]
    top = torch.tensor(problem.victim.clean).softmax(1).topk(2).values
    right.sort(key=lambda t: top[t, 0] - top[t, 1])
    assert {*right[:10], *right[-10:]} < set(chosen("nettack")) <= set(right)
    assert len(set(chosen("nettack"))) == 40
    for bad in ("hardest", "degree:99", [1, 1], [200], [-1], ["a"], [], 6):
        with pytest.raises(ValueError, match=r"target|case"):
            chosen(bad)


def test_the_curve_counts_successes_by_queries():
    table = ga.compare(make(), ["random-search", "exhaustive"], max_queries=None)
    curve, optimum = table.plot().axes[0].lines
    assert optimum.get_ydata()[0] == table[1].success_rate
    points = dict(zip(*curve.get_data(), strict=True))
    assert points[max(points)] == table[0].success_rate
    assert points[1] == sum(c.fooled and c.queries == 1 for c in table[0].cases) / len(
        table[0].attacked
    )
