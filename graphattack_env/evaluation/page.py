"""Results as one HTML file that needs no other."""

import base64
import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from graphattack_env.core.storage import write_text
from graphattack_env.evaluation import curves
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.results import AXES, Entry, Results, grouped, numeric, reports_of
from graphattack_env.evaluation.words import budget_in_words, heading, threat_in_words

MOST_PLOTS, MOST_CASES = 6, 4
Pictures = Iterator[tuple[str, Figure]]


def write_page(
    path: Path, results: Results, with_graph: Callable[[Entry], Report | None], grid: Grid
) -> None:
    """`with_graph` gives an entry's report with the problem that its cases need to be drawn."""
    done = [entry for entry in results.entries if entry.report is not None]
    reports, sections = reports_of(done), {}
    for title, pictures, most in (
        ("Accuracy against budget", _by_budget(results, done), MOST_PLOTS),
        ("Success against queries", _by_queries(results, done), MOST_PLOTS),
        ("Learning curves", _learning(results, done), MOST_PLOTS),
        ("Some attacked cases", _cases(results, done, with_graph), MOST_CASES),
    ):
        sections[title] = [(c, _encoded(figure)) for c, figure in itertools.islice(pictures, most)]
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    one_setting = len(grouped(results.entries, *AXES[:4], "seed")) == 1
    content = {
        "title": results.title,
        "threats": dict.fromkeys(map(threat_in_words, reports)),
        "budgets": dict.fromkeys(budget_in_words(entry.budget) for entry in results.entries),
        "clean": heading(reports[0])[-1] if reports and one_setting else "",
        "grid": grid,
        "notes": results.notes(),
        "sections": sections,
        "versions": reports[0].versions if reports else {},
    }
    write_text(path, page.render(content))


def _encoded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def _by_budget(results: Results, done: list[Entry]) -> Pictures:
    cells = results.cells.dropna(subset="clean_accuracy")
    for (dataset, victim), entries in grouped(done, *AXES[:2]).items():
        if numeric(entry.budget for entry in entries):
            rows = cells[(cells.dataset == dataset) & (cells.victim == victim)]
            yield "", curves.accuracy_by_budget(rows, results.name_of(entries[0], AXES[:2]))


def _by_queries(results: Results, done: list[Entry]) -> Pictures:
    for entries in grouped(done, *AXES[:4]).values():
        pooled = []
        for (attack,), seeds in grouped(entries, "attack").items():
            reports = reports_of(seeds)
            cases = [case for report in reports for case in report.cases]
            pooled.append(replace(reports[0], attack=attack, cases=cases))
        if any(report.queries > 0 for report in pooled):
            yield "", curves.success_by_queries(pooled, results.name_of(entries[0], AXES[:4]))


def _learning(results: Results, done: list[Entry]) -> Pictures:
    learnt = [entry for entry in done if entry.report is not None and entry.report.learning_curve]
    for entries in grouped(learnt, *AXES[:4]).values():
        runs: dict[str, list[Report]] = {}
        for (attack,), seeds in grouped(entries, "attack").items():
            reports = reports_of(seeds)
            if all(other[0].learning_curve != reports[0].learning_curve for other in runs.values()):
                runs[attack] = reports
        yield "", curves.learning_curves(runs, results.name_of(entries[0], AXES[:4]))


def _cases(
    results: Results, done: list[Entry], with_graph: Callable[[Entry], Report | None]
) -> Pictures:
    """A success of each attack, on a different target each where there is one."""
    drawn = set()
    won = [entry for entry in done if entry.report is not None and entry.report.successes]
    for entry, *_ in grouped(won, "attack", "dataset").values():
        report = with_graph(entry)
        fooled = [case for case in report.cases if case.fooled and case.problem] if report else []
        if fooled:
            case = next((case for case in fooled if case.target not in drawn), fooled[0])
            drawn.add(case.target)
            yield f"{entry.attack} on {results.name_of(entry, AXES[:4])}", case.plot()
