"""The figures of a study as pandas frames: a row for each cell, and means over the seeds."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from graphattack_env.evaluation.axes import AXES, MODEL_AXES
from graphattack_env.evaluation.entry import DONE, Entry, Place, grouped, reports_of, rival_groups
from graphattack_env.evaluation.metrics import HEADINGS
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.verdicts import worst_case

Row = dict[str, Any]

# The columns that describe an attacker in words.
ATTACKER = ("knowledge", "against_defense")
# The columns that one report gives, and those that take several reports.
OUTCOMES = ("clean_accuracy", "attacked_accuracy", "certified_accuracy", "success_rate")
COMPARISONS = ("share", "gap_closed", "worst_case_accuracy", "area_over_mlp")
# The means over seeds that come with a confidence interval, and those that do not.
METRICS = tuple(f"{side}_{name}" for name in HEADINGS for side in ("clean", "attacked"))
WITH_INTERVAL = (*OUTCOMES, *COMPARISONS, *METRICS)
WITHOUT_INTERVAL = (
    "mlp_accuracy",
    "edits",
    "queries",
    "training_queries",
    "degree_shift",
    "homophily_shift",
    "targets",
)
FROM_REPORT = (*ATTACKER, "exact", *OUTCOMES, *WITHOUT_INTERVAL, "seconds")


def cell_frame(entries: list[Entry]) -> pd.DataFrame:
    """A row for each entry. One that is not done has no figures."""
    rows: dict[Place, Row] = {}
    for entry in entries:
        rows[entry.place] = entry.place._asdict() | {"status": entry.status, "reason": entry.reason}

    done = [entry for entry in entries if entry.report is not None]
    mlp_accuracies = _mlp_accuracies(done)
    for rivals in rival_groups(done):
        for entry, figures in zip(rivals, _figures(reports_of(rivals)), strict=True):
            row = rows[entry.place]
            row.update(figures)
            row["mlp_accuracy"] = mlp_accuracies.get((entry.dataset, entry.seed))

    for same_model in grouped(done, (*MODEL_AXES, "seed")):
        curve = [rows[entry.place] for entry in same_model]
        area = _area_over_mlp(curve)
        for row in curve:
            row["area_over_mlp"] = area

    numbers = [*WITH_INTERVAL, *WITHOUT_INTERVAL, "seconds"]
    columns = [*AXES, "seed", "status", "reason", *ATTACKER, "exact", *numbers]
    frame = pd.DataFrame(list(rows.values()), columns=columns, dtype=object)
    return frame.astype(dict.fromkeys(numbers, float))


def means_over_seeds(cells: pd.DataFrame) -> pd.DataFrame:
    """A column `*_ci` is half of the 95% Student interval of its mean."""
    groups = cells.astype({"budget": str}).groupby(list(AXES), sort=False)
    table = groups[list(ATTACKER)].first()
    table["status"] = groups["status"].agg(_joint_status)
    table["seeds"] = groups["clean_accuracy"].count()
    table["exact"] = groups["exact"].agg(_all_exact)
    for name in WITH_INTERVAL:
        values = groups[name]
        table[name] = values.mean()
        table[f"{name}_ci"] = values.agg(half_interval)
    means = groups[list(WITHOUT_INTERVAL)].mean()
    return table.join(means).reset_index()


def half_interval(values: Any) -> float:
    """Of the 95% Student interval of their mean. Missing values are left out."""
    known = np.asarray(values, float)
    if len(known := known[~np.isnan(known)]) < 2:
        return np.nan
    return float(known.std(ddof=1) / np.sqrt(len(known)) * stdtrit(len(known) - 1, 0.975))


def on_one_scale(budgets: Iterable[Any]) -> bool:
    """Whether the budgets other than 0 are all counts of moves, or all shares of the edges."""
    types = {type(budget) for budget in budgets if budget != 0}
    return types == {int} or types == {float}


def _mlp_accuracies(entries: list[Entry]) -> dict[tuple[str, int], float]:
    """By data set and seed, as an MLP does not depend on the victim or on the defense."""
    accuracies = {}
    for entry in entries:
        if entry.report is not None and entry.report.mlp_accuracy is not None:
            accuracies[entry.dataset, entry.seed] = entry.report.mlp_accuracy
    return accuracies


def _figures(rivals: list[Report]) -> list[Row]:
    """Each attack's own figures, and how it compares with the exact and the random attack."""
    optimum = next((report.successes for report in rivals if report.exact), np.nan)
    chance = next((report.successes for report in rivals if report.attack == "random"), np.nan)
    worst_accuracy = worst_case(rivals).attacked_accuracy
    rows = []
    for report in rivals:
        row = {name: getattr(report, name) for name in FROM_REPORT} | report.metric_columns()
        row["share"] = _ratio(report.successes, optimum)
        row["gap_closed"] = _ratio(report.successes - chance, optimum - chance)
        row["worst_case_accuracy"] = worst_accuracy
        rows.append(row)
    return rows


def _ratio(part: float, total: float) -> float:
    return np.nan if total == 0 else part / total


def _area_over_mlp(rows: list[Row]) -> float:
    """The worst-case accuracy less the MLP's, averaged over the budgets from 0 to the largest."""
    mlp_accuracy = rows[0]["mlp_accuracy"]
    accuracy_at = {0: rows[0]["clean_accuracy"]}
    for row in rows:
        accuracy_at[row["budget"]] = row["worst_case_accuracy"]
    if mlp_accuracy is None or not on_one_scale(accuracy_at):
        return np.nan
    budgets = sorted(accuracy_at)
    margins = [accuracy_at[budget] - mlp_accuracy for budget in budgets]
    return float(np.trapezoid(margins, budgets) / max(budgets))


def _all_exact(flags: pd.Series) -> bool:
    """Whether some seeds are done, and all of those are exact."""
    return set(flags.dropna()) == {True}


def _joint_status(statuses: pd.Series) -> str:
    """The status that all seeds have, or else such as "1 failed, 2 missing"."""
    counts = Counter(statuses)
    if len(counts) == 1:
        return statuses.iloc[0]
    return ", ".join(f"{counts[status]} {status}" for status in sorted(counts) if status != DONE)
