"""Several threats and budgets in one call: its figures, its files and its command."""

import itertools
import json
import re
from html import unescape

import networkx as nx
import pandas as pd
import pytest
import torch
from kit import DRIFT, as_data, by_degree, make
from test_static_links import GCN, splits

import graphattack_env as ga
from graphattack_env.attacks.auto import Auto
from graphattack_env.audits.bounds import interval
from graphattack_env.cli import main

SBM = "sbm:nodes=200"
FEW = {"targets": "sample:12"}


@pytest.fixture
def steps(monkeypatch):
    """The budget, the target and the count of each step that is run."""
    taken, advance = [], Auto.advance

    def counting(self, context, target, count):
        taken.append((context.threat.budget, target, count))
        return advance(self, context, target, count)

    monkeypatch.setattr(Auto, "advance", counting)
    return taken


def verdicts(audit):
    return [[(case.verdict, case.edits) for case in report.cases] for report in audit]


def test_each_report_has_the_exact_figure_of_its_threat():
    threats = {
        "direct": {"radius": 0, "hops": None},
        "local": {"radius": 1, "hops": 2},
        "removal": {"edits": "remove"},
    }
    audit = ga.audit(SBM, "gcn", budgets=[2, 1], threats=threats, targets="sample:25")
    assert [*audit.reports] == [*itertools.product(threats, [1, 2])]
    for (name, budget), report in audit.reports.items():
        env = make(budget=budget, **threats[name])
        optimum = ga.evaluate(env, "exhaustive", targets="sample:25")
        assert report.certified_accuracy == report.attacked_accuracy == optimum.attacked_accuracy
        assert ga.replay(env, report).tally == report.tally
    for one, two in zip(audit["local", 1].cases, audit["local", 2].cases, strict=True):
        assert not one.fooled or len(two.edits) == 1
    with pytest.raises(KeyError, match=r"'direct', 3.*'direct', 2"):
        audit["direct", 3]


def test_a_case_that_one_move_breaks_is_not_attacked_with_more(steps):
    audit = ga.audit(SBM, budgets=[1, 3], **FEW)
    broken = {case.target for case in audit["direct", 1].cases if case.fooled}
    assert broken
    assert not any(budget == 3 and target in broken for budget, target, _ in steps)


def test_a_time_limit_gives_the_bounds_so_far_and_the_same_call_resumes(
    tmp_path, monkeypatch, steps
):
    arguments, options = (SBM, "gat"), {"budgets": [1, 3], "targets": "sample:6"}
    whole, all_steps = ga.audit(*arguments, **options), steps.copy()
    steps.clear()
    with monkeypatch.context() as patch:
        patch.setattr("graphattack_env.audits.running.monotonic", lambda: len(steps))
        part = ga.audit(*arguments, **options, seconds=3, out=tmp_path)
    assert len(steps) == 3
    assert "time ran out" in str(part) and "time limit" in part.method
    for early, late in zip(part, whole, strict=True):
        assert early.certified_accuracy <= late.certified_accuracy
        assert early.attacked_accuracy > late.attacked_accuracy
    assert verdicts(ga.audit(*arguments, **options, out=tmp_path)) == verdicts(whole)
    assert steps == all_steps


def test_an_interrupted_audit_keeps_its_progress(tmp_path, monkeypatch):
    advance = Auto.advance

    def interrupted(self, context, target, count):
        if context.threat.budget == 2:
            raise KeyboardInterrupt
        return advance(self, context, target, count)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Auto, "advance", interrupted)
        ga.audit(SBM, budgets=[1, 2], out=tmp_path, **FEW)
    assert ga.audit(SBM, budgets=[1, 2], out=tmp_path, seconds=0, **FEW)["direct", 1].exact


def test_no_proof_outlives_the_users_code(tmp_path):
    def model(x, edge_index):
        """It differs only where node 0 has the one new edge that no probe draws."""
        has_it = (torch.tensor([0, 77]) == edge_index.T).all(dim=1).any() & is_changed
        return torch.stack([9 * has_it + 0 * x[:, 0], 1 + by_degree(x, edge_index)[:, 0]], dim=1)

    data, is_changed = as_data(nx.cycle_graph(200)), False
    options = {"budgets": 1, "targets": [0], "out": tmp_path}
    assert ga.audit(data, model, **options).cases.verdict[0] == "certified"
    is_changed = True
    assert ga.audit(data, model, **options).cases.verdict[0] == "broken"


def test_the_attacks_start_again_once_the_rule_has_changed(tmp_path):
    def rule(graph):
        return not is_strict

    is_strict, options = True, {"budgets": 3, "targets": "sample:3", "allow": rule, "out": tmp_path}
    assert ga.audit(SBM, "gat", **options)["direct", 3].successes == 0
    is_strict = False
    assert ga.audit(SBM, "gat", **options)["direct", 3].successes > 0


@pytest.mark.parametrize(
    ("data", "model", "options", "settings"),
    [
        ("families:graphs=90,nodes=10", "gcn:epochs=40", {}, [("anywhere", 1)]),
        (SBM, None, {"threats": "rewire"}, [("rewire", 1)]),
        (
            SBM,
            None,
            {"threats": ["global", "removal"], "budgets": [1, 0.01]},
            [("global", 0.01), ("removal", 1)],
        ),
        (SBM, None, {"edits": "add", "goal": "class:1"}, [("custom", 1)]),
        (DRIFT, "evolvegcn-h:epochs=15", {}, [("direct", 1)]),
        (splits(), GCN, {}, [("direct", 1)]),
    ],
    ids=["graphs", "rewire", "global", "custom", "history", "links"],
)
def test_every_task_is_audited_saved_and_read_again(data, model, options, settings, tmp_path):
    audit = ga.audit(data, model, **{"budgets": [1]} | options, out=tmp_path, **FEW)
    assert [*audit.reports] == settings
    assert all(report.successes for report in audit)
    again = ga.load_audit(tmp_path)
    assert (str(again), again.method, verdicts(again)) == (
        str(audit),
        audit.method,
        verdicts(audit),
    )
    cases = pd.read_csv(tmp_path / "cases.csv")
    assert (cases.verdict == "broken").sum() == sum(report.successes for report in audit)
    assert (
        'class="added"' in (tmp_path / "report.html").read_text()
        or "removal" in cases.threat.values
    )
    again.save(tmp_path / "copy")
    assert (tmp_path / "copy/cases.csv").read_text() == (tmp_path / "cases.csv").read_text()


def test_the_page_answers_in_order_and_keeps_ids_as_text(tmp_path):
    hub = "<script>hub"
    graph = nx.star_graph([hub, *(f"=leaf {v}" for v in range(6))])
    nx.set_node_attributes(graph, {v: "<b>odd" if v != hub else "<a>even" for v in graph}, "y")
    audit = ga.audit(graph, by_degree, budgets=[1], edits="remove", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    questions = [title.split()[0] for title in re.findall("<h2>(.*)</h2>", page)]
    assert questions == ["How", "Who", "Which", "The", "For"]
    assert page.count("<script>") == 1 and "<b>" not in page
    assert re.search(r"<td>&lt;script&gt;hub</td>\s*<td[^>]*>6</td>", page)  # it breaks six leaves
    assert page.count('class="removed"') == 7
    assert audit.method in unescape(page)
    assert "'=leaf" in (tmp_path / "cases.csv").read_text()


def test_the_interval_is_wilsons():
    assert interval(0.8, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)


def test_newer_and_damaged_files_are_refused(tmp_path):
    ga.audit(SBM, budgets=[1], out=tmp_path, **FEW)
    path = tmp_path / "progress.json"
    content = json.loads(path.read_text())
    for change, cause in (({"format_version": 2}, "Upgrade"), ({"findings": 3}, "damaged")):
        path.write_text(text := json.dumps(content | change))
        with pytest.raises(ValueError, match=cause):
            ga.audit(SBM, budgets=[1], out=tmp_path, **FEW)
        assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threats": ["locale"]}, "Did you mean 'local'"),
        ({"threats": []}, "at least one threat"),
        ({"threats": ["global"], "budgets": [3]}, "shares of the edges"),
        ({"threats": ["local"], "hops": 3}, "threat of your own"),
        ({"budgets": [1, 0.1]}, "not both"),
        ({"budgets": [0]}, "from 1 up"),
        ({"budgets": "degree"}, "from 1 up"),
        ({"budget": 2}, "no budget"),
        ({"seconds": -1}, "seconds must be"),
        ({"data": DRIFT, "threats": ["rewire"]}, "does not serve link"),
    ],
)
def test_bad_arguments_say_why(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        ga.audit(**{"data": SBM} | options)


def test_the_commands_take_several_budgets(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--dataset", SBM, "--targets", "sample:12", "--budget", "1", "2"]
    main(["audit", *flags, "--threat", "removal", "local"])
    (folder,) = tmp_path.glob("runs/sbm-audit-*")
    audit = ga.load_audit(folder)
    assert str(audit) in capsys.readouterr().out
    main(["compare", *flags, "--attacks", "exhaustive", "--out", "o"])
    for budget in (1, 2):
        exact = ga.load_report(f"o/budget-{budget}/exhaustive.report.json")
        assert exact.tally == audit["local", budget].tally
    with pytest.raises(SystemExit, match="one budget"):
        main(["train", *flags[:2], *flags[4:]])
