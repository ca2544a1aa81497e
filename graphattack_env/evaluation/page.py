"""Results as one HTML file that needs no other, and its curves as files."""

import base64
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from graphattack_env.core.storage import atomic, write_text
from graphattack_env.envs.learned_graph import draw_graph
from graphattack_env.evaluation import curves
from graphattack_env.evaluation.arc_ranking import ranking_grids
from graphattack_env.evaluation.axes import SETTING_AXES
from graphattack_env.evaluation.entry import Entry, grouped, reports_of, rival_groups
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.paper_table import PaperTable
from graphattack_env.evaluation.report import Case, Report
from graphattack_env.evaluation.results import Results
from graphattack_env.evaluation.summary import on_one_scale
from graphattack_env.evaluation.typesetting import for_page
from graphattack_env.evaluation.words import budget_in_words
from graphattack_env.tasks.registry import TASKS

MOST_PLOTS, MOST_CASES, MOST_FILES = 6, 4, 24
Pictures = Iterator[tuple[str, Figure]]  # with captions, each drawn only when it is asked for


def write_page(
    path: Path,
    results: Results,
    with_graph: Callable[[Entry], Report | None],
    grid: Grid,
    classes: Grid | None = None,
    paper: PaperTable | None = None,
) -> None:
    """`with_graph` gives an entry's report with the problem that its cases need to be drawn."""
    done = [entry for entry in results.entries if entry.report is not None]
    reports = reports_of(done)
    of_series = list(islice(_of_series(results, done, with_graph), MOST_PLOTS))
    graphs = (("", draw_graph(some[0].cases[0].resolve()[0])) for _, some in of_series)
    cases = chain(_cases(results, done, with_graph), _unbroken(of_series))
    sections = {
        "The model's graph": _encoded(graphs, MOST_PLOTS),
        "Accuracy against budget": _encoded(_by_budget(results, done), MOST_PLOTS),
        "Success against queries": _encoded(_by_queries(results, done), MOST_PLOTS),
        "Learning curves": _encoded(_learning(results, done), MOST_PLOTS),
        "Some attacked cases": _encoded(cases, MOST_CASES),
    }
    one_setting = len(rival_groups(results.entries)) == 1
    content = {
        "title": results.title,
        "threats": dict.fromkeys(report.wording.threat_in_words() for report in reports),
        "budgets": dict.fromkeys(budget_in_words(entry.budget) for entry in results.entries),
        "clean": reports[0].heading()[-1] if reports and one_setting else "",
        "paper": None if paper is None else for_page(paper),
        "grid": grid,
        "classes": classes,
        "rankings": {name: ranking_grids(_all_cases(some)) for name, some in of_series},
        "notes": results.notes(),
        "sections": sections,
        "versions": reports[0].versions if reports else {},
    }
    write_text(path, render("evaluation/page.html", content))


def write_figures(folder: Path, results: Results) -> None:
    """The page's curves as PDF files, each named by its kind and its title."""
    done = [entry for entry in results.entries if entry.report is not None]
    for kind, draw in {"budget": _by_budget, "queries": _by_queries, "learning": _learning}.items():
        for number, (_, figure) in enumerate(islice(draw(results, done), MOST_FILES), 1):
            words = re.findall(r"[a-z0-9]+", figure.axes[0].get_title().lower())
            name = "-".join([kind, str(number), *words])[:80]
            # Publishers refuse Matplotlib's default, Type 3 fonts.
            with atomic(folder / f"{name}.pdf") as draft, rc_context({"pdf.fonttype": 42}):
                figure.savefig(draft, format="pdf", metadata={"CreationDate": None})


def _encoded(pictures: Pictures, most: int) -> list[tuple[str, str]]:
    """The first few pictures, as captions and PNG images in base 64."""
    return [(caption, as_base64(figure)) for caption, figure in islice(pictures, most)]


def as_base64(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def render(template: str, content: dict[str, Any]) -> str:
    """`template` is a path within the package."""
    loader = jinja2.PackageLoader("graphattack_env", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template(template).render(content)


def _by_budget(results: Results, done: list[Entry]) -> Pictures:
    cells = results.cells.dropna(subset="clean_accuracy")
    axes = ("dataset", "victim")
    for entries in grouped(done, axes):
        if on_one_scale(entry.budget for entry in entries):
            first = entries[0]
            rows = cells[(cells.dataset == first.dataset) & (cells.victim == first.victim)]
            yield "", curves.accuracy_by_budget(rows, results.name_of(first, axes))


def _by_queries(results: Results, done: list[Entry]) -> Pictures:
    for entries in grouped(done, SETTING_AXES):
        pooled = []  # a report for each attack, with the cases of all its seeds
        for attack, reports in _reports_by_attack(entries).items():
            cases = [case for report in reports for case in report.cases]
            pooled.append(replace(reports[0], attack=attack, cases=cases))
        if any(report.queries > 0 for report in pooled):
            title = results.name_of(entries[0], SETTING_AXES)
            yield "", curves.success_by_queries(pooled, title, _reports_by_attack(entries))


def _learning(results: Results, done: list[Entry]) -> Pictures:
    learnt = [entry for entry in done if entry.report is not None and entry.report.learning_curve]
    for entries in grouped(learnt, SETTING_AXES):
        runs, drawn = {}, []
        for attack, reports in _reports_by_attack(entries).items():
            curve = reports[0].learning_curve
            if curve not in drawn:  # one agent can play in several rows
                drawn.append(curve)
                runs[attack] = reports
        yield "", curves.learning_curves(runs, results.name_of(entries[0], SETTING_AXES))


def _reports_by_attack(entries: list[Entry]) -> dict[str, list[Report]]:
    return {seeds[0].attack: reports_of(seeds) for seeds in grouped(entries, ["attack"])}


def _of_series(
    results: Results, done: list[Entry], with_graph: Callable[[Entry], Report | None]
) -> Iterator[tuple[str, list[Report]]]:
    """For each victim with a graph of its own, the reports of its first seed, which share that."""
    axes = ("dataset", "victim")
    ranked = [one for one in done if one.report and TASKS[one.report.task].display.ranks_edits]
    for entries in grouped(ranked, axes):
        reports = (with_graph(entry) for entry in entries if entry.seed == entries[0].seed)
        if known := [one for one in reports if one is not None and one.cases[0].problem]:
            yield results.name_of(entries[0], axes), known


def _all_cases(reports: list[Report]) -> list[Case]:
    return [case for report in reports for case in report.cases]


def _unbroken(of_series: list[tuple[str, list[Report]]]) -> Pictures:
    """Where no attack has succeeded, the case whose output one has moved most."""
    for name, reports in of_series:
        if not any(report.successes for report in reports):
            cases = _all_cases(reports)
            case = max(cases, key=lambda case: abs(case.attacked_output - case.clean_output))
            yield f"{name}: no case is broken, and this one moves most", case.plot()


def _cases(
    results: Results, done: list[Entry], with_graph: Callable[[Entry], Report | None]
) -> Pictures:
    """A success of each attack, on a different target each where there is one."""
    drawn = set()
    won = [entry for entry in done if entry.report is not None and entry.report.successes]
    for entries in grouped(won, ("attack", "dataset")):
        entry = entries[0]
        report = with_graph(entry)
        if report is None:
            continue
        fooled = [case for case in report.cases if case.fooled and case.problem]
        if fooled:
            case = next((case for case in fooled if case.target not in drawn), fooled[0])
            drawn.add(case.target)
            yield f"{entry.attack} on {results.name_of(entry, SETTING_AXES)}", case.plot()
