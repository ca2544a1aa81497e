"""A study's table as a paper prints it, its names and its figures."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy import stats

import graphattack_env as ga
from graphattack_env.evaluation.curves import accuracy_by_budget
from graphattack_env.evaluation.entry import DONE, MISSING
from graphattack_env.evaluation.layout import Layout
from graphattack_env.evaluation.paper_table import paper_table
from graphattack_env.evaluation.typesetting import as_latex, as_markdown
from graphattack_env.studies.running import dry_run

STUDY = r"""
title = "50% of #1 & more_"
env = "NodeEdgeFlip-v0"
datasets = [{ name = "Small", source = "sbm:nodes=200" }]
victims = ["gcn:epochs=30"]
defenses = [{ name = "Plain", source = "none" }, { name = "Ours [$x^2$]", source = "jaccard" }]
attacks = ["random", { name = "Auto", source = "auto:effort=0.001" }]
budgets = [1, { name = "Two", source = 2 }]
seeds = [0, 1]
targets = "sample:20"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture
def results(folder, in_process):
    if (folder / "table.md").exists():
        return ga.load_study(folder)
    (folder / "study.toml").write_text(STUDY)
    return ga.run_study(folder / "study.toml", folder)


def cells_of(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def table_of(entries, **sides):
    return paper_table("Title", entries, Layout(**sides))


def test_by_default_it_has_the_worst_case_of_each_defense_at_each_budget(results, folder):
    markdown = (folder / "table.md").read_text("utf-8")
    heading, *rows = cells_of(markdown)
    assert heading == ["Defense", "Clean", "1 move", "Two"]
    assert [row[0] for row in rows] == ["Plain", r"Ours \[\$x^2\$\]", "MLP, no edges"]
    assert "on the test split" in markdown
    assert "Cases judged: 20." in markdown
    assert "Data set: Small. Victim: gcn:epochs=30." in markdown
    assert "A new edge joins nodes at most 2 hops apart." in markdown
    for column, budget in ((2, 1), (3, 2)):
        cells = results.cells.query(f"budget == {budget} and attack == 'Auto'")
        seeds = 100 * cells.worst_case_accuracy.to_numpy().reshape(2, 2)
        for row, values in zip(rows, seeds, strict=False):
            interval = stats.sem(values) * stats.t.ppf(0.975, 1)
            assert row[column].replace("*", "").startswith(f"{values.mean():.1f} ± {interval:.1f}")
            assert row[column].startswith("**") == (values.mean() == seeds.mean(axis=1).max())


def test_the_page_leads_with_it_and_keeps_names_as_text(results, folder):
    page = (folder / "report.html").read_text("utf-8")
    first_table = page[page.index("<table>") : page.index("</table>")]
    _, *rows = cells_of((folder / "table.md").read_text("utf-8"))
    cells = re.findall(r'<td class="number">(.*)</td>', first_table)
    expected = [cell for row in rows for cell in row[1:]]
    assert [re.sub("</?strong>", "", cell) for cell in cells] == [
        cell.replace("**", "") for cell in expected
    ]
    assert ["<strong>" in cell for cell in cells] == ["**" in cell for cell in expected]
    assert "<td>Ours [$x^2$]</td>" in first_table
    assert "50% of #1 &amp; more_. Accuracy" in page


def test_both_bounds_are_shown(results):
    row = results.table.query("defense == 'Plain' and budget == '2' and attack == 'Auto'").iloc[0]
    assert 0 < row.certified_accuracy < row.attacked_accuracy
    certified = f"{100 * row.certified_accuracy:.1f}"
    assert cells_of(as_markdown(table_of(results.entries)))[1][3].endswith(f"({certified})")
    assert "certified %" in str(results)


def test_a_defense_that_met_no_adaptive_attack_is_marked(results):
    markdown = as_markdown(table_of([e for e in results.entries if e.attack == "random"]))
    marks = [["†" in cell for cell in row[1:]] for row in cells_of(markdown)[1:3]]
    assert marks == [[False] * 3, [False, True, True]]
    assert "no adaptive attack" in markdown
    assert "†" not in as_markdown(table_of(results.entries))


def test_a_seed_that_lacks_an_attack_is_left_out(results):
    entries = [
        e._replace(status=MISSING, report=None) if (e.attack, e.seed) == ("Auto", 1) else e
        for e in results.entries
    ]
    first_seed = [e for e in results.entries if e.seed == 0 and e.status == DONE]
    cell, alone = (cells_of(as_markdown(table_of(e)))[1][2] for e in (entries, first_seed))
    assert cell == f"{alone}, 1 of 2 seeds"


def test_among_attacks_the_strongest_is_bold_and_any_axes_may_be_chosen(results):
    plain = table_of([entry for entry in results.entries if entry.defense == "Plain"])
    assert [(names, [s.is_best for s in scores]) for names, scores in plain.rows] == [
        (["random"], [False] * 3),
        (["Auto"], [False, True, True]),
    ]
    turned = table_of(results.entries, rows=["budget"], columns=["defense"])
    usual = table_of(results.entries)
    assert [scores for _, scores in turned.rows] == [
        list(column) for column in zip(*(scores for _, scores in usual.rows[:2]), strict=True)
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_it_compiles_and_fits_the_page(results, folder, tmp_path):
    layered = table_of(results.entries, rows=["budget", "victim"], columns=["attack", "defense"])
    tables = (folder / "table.tex").read_text("utf-8") + as_latex(layered)
    page = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(
        rf"{page}\begin{{document}}{tables}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input="").stdout
    assert "Output written" in log
    assert not re.search("Overfull|Missing character", log)


def test_curves_have_bands_and_are_saved(results, folder):
    (file,) = (folder / "figures").glob("budget-*")
    assert (file.name, file.read_bytes()[:4]) == ("budget-1-small.pdf", b"%PDF")
    band, _ = accuracy_by_budget(results.cells, "").axes[0].collections
    row = results.table.query("defense == 'Plain' and budget == '2'").iloc[0]
    x, y = band.get_paths()[0].vertices.T
    ends = row.worst_case_accuracy + np.array([-1, 1]) * row.worst_case_accuracy_ci
    assert [y[x == 2].min(), y[x == 2].max()] == pytest.approx(ends.clip(0, 1))


def test_a_new_name_runs_nothing_again(results, folder):
    (folder / "renamed.toml").write_text(STUDY.replace("Plain", "Bare"))
    listing = dry_run(folder / "renamed.toml", folder)
    assert "Bare" in listing
    assert listing.endswith("0 of 16 cells to do")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + '[table]\nrows = ["defence"]', "Did you mean 'defense'"),
        (STUDY + '[table]\nrows = ["budgets"]\ncolumns = ["budget"]', "an axis twice"),
        (STUDY + '[table]\nrow = ["attack"]', "unknown key of table"),
        (STUDY.replace('"Auto"', '"random"'), "two of the attacks have one name"),
        (STUDY.replace('source = "none"', 'value = "none"'), "a name and a source"),
    ],
    ids=range(5),
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        dry_run(tmp_path / "study.toml", tmp_path)


def test_a_dozen_defenses_get_curves_that_can_be_told_apart():
    figures = {"budget": 1, "seed": 0, "clean_accuracy": 0.8, "worst_case_accuracy": 0.5}
    cells = pd.DataFrame({"defense": list("abcdefghijkl"), "mlp_accuracy": None} | figures)
    lines = accuracy_by_budget(cells, "").axes[0].get_lines()
    looks = {(to_hex(line.get_color()), line.get_marker(), line.get_linestyle()) for line in lines}
    assert len(looks) == 12
