"""Who is weak, and which edges and nodes break many cases."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphattack_env.audits.bounds import Reports, by_threat
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.report import Case, Report
from graphattack_env.moves.edits import EDGE_WORDS

GROUPS = 5  # of degrees, and of margins
MOST_CLASSES = 20


class Facts(NamedTuple):
    """Of each judged case on the clean graph."""

    targets: tuple[Any, ...]
    degrees: tuple[float, ...]
    margins: tuple[float | None, ...]  # None for a victim that returns labels
    degree_name: str


def facts_of(problem: Problem, judged: np.ndarray) -> Facts:
    task, degrees = problem.dataset.task, problem.dataset.graph.degrees

    def degree(case: int) -> float:
        if len(centres := task.centres(case)):
            return int(degrees[centres].min())
        return round(float(degrees[task.nodes_of(case)].mean()), 2)

    margins = problem.goal.margins(problem.victim.clean[judged], problem.predictions[judged])
    is_known = np.isfinite(margins) & (problem.victim.form.kind != "labels")
    names = {0: "mean degree", 1: "degree"}
    return Facts(
        targets=tuple(map(task.case_id, judged.tolist())),
        degrees=tuple(map(degree, judged.tolist())),
        margins=tuple(np.where(is_known, margins, None).tolist()),  # type: ignore[call-overload]
        degree_name=names.get(len(task.centres(judged[0])), "lower degree"),
    )


def single_cases(report: Report) -> list[Case]:
    """Its cases, or for the global task one for each node, as the first training has it."""
    if report.nodes is None:
        return report.cases
    (whole,) = report.cases
    firsts = {one.target: one for one in reversed(whole.members)}
    return [replace(whole, **firsts[node]._asdict(), edits=[], members=()) for node in report.nodes]


def case_table(reports: Reports, facts: Facts) -> pd.DataFrame:
    """The verdict is for the largest budget, and the edits for the least that breaks a case."""
    rows = []
    known = dict(zip(facts.targets, zip(facts.degrees, facts.margins, strict=True), strict=True))
    for threat, budgets in by_threat(reports).items():
        for same in zip(*map(single_cases, budgets.values()), strict=True):
            cases = dict(zip(budgets, same, strict=True))
            broken = [budget for budget, case in cases.items() if case.fooled]
            safe = [budget for budget, case in cases.items() if case.certified]
            case = telling_case(same)
            row = {
                "threat": threat,
                "target": case.target,
                "label": case.label,
                "predicted": case.clean_label,
                "degree": known[case.target][0],
                "margin": known[case.target][1],
                "verdict": "broken" if broken else same[-1].verdict,
                "certified_to": max(safe, default=None),
                "broken_at": min(broken, default=None),
                "becomes": case.attacked_label if broken else None,
                "edits": "; ".join(map(edit_text, case.edits)) if broken else "",
                "found_by": case.found_by if broken or case.certified else "",
            }
            rows.append(row)
    return pd.DataFrame(rows, dtype=object).astype({"degree": float, "margin": float})


def telling_case(same: tuple[Case, ...]) -> Case:
    """Of one target at rising budgets, the first that is broken, or else the last."""
    return next((case for case in same if case.fooled), same[-1])


def edit_text(edit: tuple[Any, ...]) -> str:
    word, first, second = edit
    if word == "inject":  # whose features are in the table of edits
        return f"inject {first}"
    return f"{word} ({first}, {second})"


def groups(cases: pd.DataFrame, facts: Facts, has_classes: bool) -> dict[str, pd.Series]:
    """Ways to divide some rows of the table of cases. Each gives a row its group's name."""
    found = {facts.degree_name: _ranges(cases.degree)}
    if has_classes:
        largest = cases.label.map(str).value_counts().index[:MOST_CLASSES]
        names = sorted(largest, key=lambda name: (len(name) if name.isdecimal() else 0, name))
        found["class"] = cases.label.map(str).astype(pd.CategoricalDtype(names))
    if cases.margin.nunique() > 1:
        found["margin"] = _ranges(cases.margin)
    return found


def _ranges(values: pd.Series) -> pd.Series:
    """Groups of about equal size, which never part equal values."""
    numbers = ((values.rank(method="min") - 1) * GROUPS // values.count()).astype("Int64")
    ends = values.groupby(numbers).agg(["min", "max"])
    spans = (dict.fromkeys(map(number_text, pair)) for pair in ends.to_numpy())
    names = dict(zip(ends.index, map(" to ".join, spans), strict=True))
    return numbers.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


def number_text(value: float) -> str:
    return f"{value:.3g}" if value % 1 else f"{value:,.0f}"


def common_edits(cases: list[Case], is_directed: bool) -> tuple[Counter[Any], Counter[Any]]:
    """How many broken cases each edit serves, and each node other than their own."""
    edits: Counter[Any] = Counter()
    nodes: Counter[Any] = Counter()
    for case in (case for case in cases if case.fooled):
        ends = list(_ends(case))
        own = case.target if isinstance(case.target, tuple) else ()
        if _new_nodes(case):  # whose ids mean another node in each case, unlike their features
            edits.update({("inject", repr(c), c) for word, _, c in case.edits if word == "inject"})
        else:
            edits.update(_in_one_order(edit, is_directed) for edit in case.edits)
        nodes.update(node for node in dict.fromkeys(ends) if node not in (case.target, *own))
    return edits, nodes


def busiest_nodes(case: Case) -> Counter[Any]:
    """How many of one case's edits touch each node."""
    return Counter(_ends(case))


def _ends(case: Case) -> Iterator[Any]:
    """Those that are old nodes."""
    pairs = (edit[1:] if edit[0] in EDGE_WORDS else edit[1:2] for edit in case.edits)
    new = _new_nodes(case)
    return (node for node in itertools.chain.from_iterable(pairs) if node not in new)


def _new_nodes(case: Case) -> set[Any]:
    return {edit[1] for edit in case.edits if edit[0] == "inject"}


def _in_one_order(edit: tuple[Any, ...], is_directed: bool) -> tuple[Any, ...]:
    word, *ends = edit
    return edit if is_directed or word == "feature" else (word, *sorted(ends, key=str))
