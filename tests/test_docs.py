"""The manual's `python` blocks run, page by page. Its `py` blocks need more than a test has."""

import importlib
import re
import shutil
from pathlib import Path

import pytest

import graphattack_env as ga
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.data.series.load import NAMES as SERIES
from graphattack_env.defenses.registry import DEFENSES
from graphattack_env.observations.columns import FIXED
from graphattack_env.observations.new_nodes import NEW_COLUMNS
from graphattack_env.observations.series import SeriesObserver
from graphattack_env.studies.running import dry_run
from graphattack_env.tasks.registry import TASKS
from graphattack_env.victims.series.registry import LEARNERS

OBSERVERS = {task.observer for task in TASKS.values()} - {SeriesObserver}
COLUMNS = {name for observer in OBSERVERS for name in observer.columns}
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[ab]*/README.md"))]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
GUIDE_DATA = [
    "user-files/Mutagenicity.zip",
    "moleculenet/ESOL_delaney-processed.csv",
    "heterophilous/tolokers.npz",
    "heterophilous/chameleon_filtered_directed.npz",
    "webkb/texas",
]


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run(code):
    names = {"__name__": "guide"}
    for block in code:
        exec(block, names)
    return names


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_and_reports(page, capsys):
    run(blocks(page))
    assert "accuracy" in capsys.readouterr().out


def test_the_guide_works_on_twitch(data_folder, tmp_path):
    shutil.copytree(data_folder / "user-files" / "twitch", tmp_path, dirs_exist_ok=True)
    page = ROOT / "docs" / "own-model.md"
    loading = ["import graphattack_env as ga", *blocks(page, "py")]
    names = run([*loading, *blocks(page)[2:]])
    assert names["data"].num_nodes == 7126
    assert names["case"].fooled


@pytest.fixture
def guide(data_folder, monkeypatch):
    """Runs a guide, which itself replays every success on the plain model.

    Tables of single cases are over 300 of them.
    """
    compare = ga.compare

    def on_a_sample(env, attacks):
        is_global = env.unwrapped.problem.task.is_global
        return compare(env, attacks, targets="all" if is_global else "sample:300")

    monkeypatch.setattr(ga, "compare", on_a_sample)
    for path in GUIDE_DATA:
        Path(Path(path).name).symlink_to(data_folder / path)
    return lambda name: run(blocks(ROOT / "docs" / "guides" / f"{name}.md"))


@pytest.mark.slow
def test_the_guide_to_molecules(guide):
    names = guide("molecules")
    for table in (names["table"], names["values"]):
        chance, gradient, optimum = (report.successes for report in table)
        assert 0 < chance < 0.9 * optimum <= gradient <= optimum
    case = next(case for case in names["table"]["exhaustive"].cases if case.fooled)
    assert {"C", "H"} <= {text.get_text() for text in case.plot().axes[0].texts}


@pytest.mark.slow
def test_the_guide_to_fraud(guide):
    names = guide("fraud")
    for report in (names["together"]["gradient"], names["alone"]):
        before, after = report.metrics.loc[["recall", "auc"]].to_numpy().T
        assert (after < before).all()


@pytest.mark.slow
def test_the_guide_to_directed_graphs(guide):
    reports = guide("directed")["reports"]
    assert all(report.exact and report.successes for report in reports.values())


@pytest.mark.slow
def test_the_guide_to_recommendation(guide):
    chance, learnt, optimum = (report.successes for report in guide("recommendation")["table"])
    assert learnt - chance >= 0.6 * (optimum - chance) > 0


def test_the_guide_to_a_new_defense(in_process):
    page = ROOT / "docs" / "guides" / "defense.md"
    Path("mine.py").write_text(*blocks(page, "py"))
    (study,) = blocks(page, "toml")
    small = re.sub(r"(?m)^datasets = .*", 'datasets = ["sbm:nodes=100"]', study)
    small = re.sub(r"(?m)^seeds = .*", "seeds = [0]", small).replace("[1, 2]", "[1]")
    Path("study.toml").write_text(small)
    ours = ga.run_study("study.toml", "likeness").table.set_index("defense").loc["Ours"]
    assert ours.attacked_accuracy < ours.clean_accuracy
    assert "Ours" in Path("likeness/table.tex").read_text("utf-8")


def test_the_tables_of_results_are_those_that_the_studies_gave(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "baselines" / "results")
    rewritten = importlib.import_module("rewrite").rewritten
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    assert rewritten(page) == page
    assert rewritten(page.replace("<!-- end -->", "| typed | 99.9 |\n<!-- end -->")) == page


def test_the_example_study_is_valid():
    Path("study.toml").write_text(*blocks(ROOT / "docs" / "studies.md", "toml"))
    assert dry_run("study.toml", "out").endswith("72 of 72 cells to do")


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("attacks", ATTACKS),
        ("injection", NEW_COLUMNS),
        ("series", [*SeriesObserver.columns[FIXED:], *LEARNERS, *SERIES]),
        ("defenses", DEFENSES),
        ("environments", {name for name in COLUMNS if not name.endswith("_1")}),
    ],
)
def test_every_name_is_in_the_manual(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES + GUIDES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / file if file else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]
