"""An audit as one HTML file, which answers a reader's questions in order."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from graphattack_env.audits import weakness
from graphattack_env.audits.band import band
from graphattack_env.audits.bounds import Reports, bounds_grid, budget_text, by_threat, notes_of
from graphattack_env.audits.method import method_paragraph
from graphattack_env.audits.sketch import Sketch, sketch
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.storage import write_text
from graphattack_env.envs.figures import short_text
from graphattack_env.evaluation.arc_ranking import ranking_grids
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.page import as_base64, render
from graphattack_env.evaluation.report import Case, Report
from graphattack_env.tasks.registry import TASKS

MOST_ROWS, MOST_COMMON = 2000, 10
Budgets = dict[int | float, Report]


class Group(NamedTuple):
    name: str
    size: int
    broken: list[float]  # the share at each budget


class Cell(NamedTuple):
    text: str
    order: float | None = None  # if it is a number


class Row(NamedTuple):
    cells: list[Cell]
    verdict: str
    caption: str
    picture: Sketch | None


def write_page(path: Path, reports: Reports, facts: weakness.Facts) -> None:
    first, cases = next(iter(reports.values())), weakness.case_table(reports, facts)
    threats = {
        name: _about_threat(name, budgets, cases[cases.threat == name], facts)
        for name, budgets in by_threat(reports).items()
    }
    content = {
        "title": f"Audit of {first.wording.victim_on_data()}",
        "clean": first.heading()[2],
        "grid": bounds_grid(reports),
        "notes": notes_of(reports),
        "threats": threats,
        "degree_name": facts.degree_name,
        "method": method_paragraph(reports),
        "versions": first.versions,
    }
    write_text(path, render("audits/page.html", content))


def _about_threat(
    name: str, budgets: Budgets, cases: pd.DataFrame, facts: weakness.Facts
) -> dict[str, Any]:
    last = budgets[max(budgets)]
    by_target = zip(*map(weakness.single_cases, budgets.values()), strict=True)
    telling = list(map(weakness.telling_case, by_target))
    right, has_classes = cases[cases.verdict != "wrong"], last.label_kind == LabelKind.CLASSES
    divisions = weakness.groups(right, facts, has_classes) if len(right) else {}
    ranks_arcs = TASKS[last.task].display.ranks_edits and last.cases[0].problem is not None
    every_case = [case for report in budgets.values() for case in report.cases]
    shown = zip(cases.itertuples(), telling[:MOST_ROWS], strict=False)
    return {
        "words": last.wording.threat_in_words(with_feedback=False),
        "band": as_base64(band(name, budgets)),
        "budgets": list(map(budget_text, budgets)),
        "groups": {by: _groups(right, names, budgets) for by, names in divisions.items()},
        "common": ranking_grids(every_case) if ranks_arcs else _common(last, telling),
        "ranks_arcs": ranks_arcs,
        "examples": [as_base64(case.plot()) for case in _examples(telling)] if ranks_arcs else [],
        "shares_nodes": TASKS[last.task].labels != "graph",
        "rows": [_row(row, case, draws=last.nodes is None) for row, case in shown],
        "total": len(cases),
    }


def _examples(cases: list[Case]) -> list[Case]:
    """The first and the last that are broken, or else one that is not."""
    broken = [case for case in cases if case.fooled]
    return broken[:: max(1, len(broken) - 1)] or cases[:1]


def _groups(cases: pd.DataFrame, names: pd.Series, budgets: Budgets) -> list[Group]:
    least = cases.broken_at.astype(float)
    return [
        Group(short_text(name), len(some), [float((some <= budget).mean()) for budget in budgets])
        for name, some in least.groupby(names, observed=True)
    ]


def _common(report: Report, cases: list[Case]) -> list[Grid]:
    if report.nodes is not None:
        grids = [_most(weakness.busiest_nodes(report.cases[0]), "node", "edits")]
    else:
        edits, nodes = weakness.common_edits(cases, "directed" in report.setting["threat"])
        texts = Counter({weakness.edit_text(edit): count for edit, count in edits.items()})
        grids = [_most(nodes, "node", "broken cases"), _most(texts, "edit", "broken cases")]
    return [grid for grid in grids if grid.rows]


def _most(counts: Counter[Any], *headings: str) -> Grid:
    common = counts.most_common(MOST_COMMON)
    return Grid(list(headings), [[str(key), f"{n:,}"] for key, n in common if n > 1], labels=1)


def _row(row: Any, case: Case, draws: bool) -> Row:
    cells = [
        *map(_label, (row.target, row.label, row.predicted)),
        *(_number(value, weakness.number_text) for value in (row.degree, row.margin)),
        Cell(row.verdict),
        *(_number(budget, budget_text) for budget in (row.certified_to, row.broken_at)),
        _label(row.becomes),
    ]
    caption = f"{row.target}: {row.verdict}"
    if row.edits:
        caption = f"{row.target}: {cells[2].text} becomes {cells[-1].text} after {row.edits}"
    picture = None
    if draws and case.problem is not None and case.correct:
        picture = sketch(*(case if case.fooled else case.unedited()).resolve())
    return Row(cells, row.verdict, caption, picture)


def _label(value: Any) -> Cell:
    is_number = isinstance(value, int | float)
    return Cell("" if value is None else short_text(value), float(value) if is_number else None)


def _number(value: Any, text: Any) -> Cell:
    return Cell("") if pd.isna(value) else Cell(text(value), float(value))
