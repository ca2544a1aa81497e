"""How robust the victim is: the two bounds of each setting, with their sampling intervals."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import pandas as pd
from scipy.stats import binomtest

from graphattack_env.audits.settings import Setting
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.report import Report

Reports = Mapping[Setting, Report]


def interval(share: float, cases: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    low, high = binomtest(round(share * cases), cases).proportion_ci(method="wilson")
    return min(low, share), max(high, share)


def by_threat(reports: Reports) -> dict[str, dict[int | float, Report]]:
    grouped: dict[str, dict[int | float, Report]] = defaultdict(dict)
    for (threat, budget), report in reports.items():
        grouped[threat][budget] = report
    return dict(grouped)


def budget_text(budget: int | float) -> str:
    return f"{100 * budget:g}%" if budget < 1 else f"{budget:g}"


def bounds_table(reports: Reports) -> pd.DataFrame:
    rows = []
    for (threat, budget), report in reports.items():
        verdicts = Counter(case.verdict for case in report.cases)
        row = {
            "threat": threat,
            "budget": budget,
            "clean_accuracy": report.clean_accuracy,
            "certified_accuracy": report.certified_accuracy,
            "attacked_accuracy": report.attacked_accuracy,
            "interval_low": interval(report.certified_accuracy, report.targets)[0],
            "interval_high": interval(report.attacked_accuracy, report.targets)[1],
            "exact": report.exact,
            "broken": report.successes,
            "certified": verdicts["certified"],
            "unknown": report.tally.before - report.successes - verdicts["certified"],
            "seconds": report.seconds,
        }
        rows.append(row | report.metric_columns())
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return table.assign(budget=pd.Series([budget for _, budget in reports], dtype=object))


def bounds_grid(reports: Reports) -> Grid:
    words, numbers = [], []
    for row, report in zip(bounds_table(reports).itertuples(), reports.values(), strict=True):
        words.append({"threat": row.threat})
        cells = {
            "budget": budget_text(row.budget),
            "certified": f"{row.certified_accuracy:.1%}",
            "attacked": f"{'exact ' * row.exact}{row.attacked_accuracy:.1%}",
            "95% interval": f"{row.interval_low:.1%} to {row.interval_high:.1%}",
            "broken": f"{row.broken:,}",
            "unknown": f"{row.unknown:,}",
        }
        numbers.append(cells | report.shown_metrics("attacked") | {"seconds": f"{row.seconds:.1f}"})
    return Grid.of(words, numbers)


def notes_of(reports: Reports) -> list[str]:
    """Each once, with the settings that it holds for unless those are all."""
    places = defaultdict(list)
    for (threat, budget), report in reports.items():
        for note in report.notes:
            places[note].append(f"{threat} {budget_text(budget)}")
    return [
        note if len(where) == len(reports) else f"{note} ({', '.join(where)})"
        for note, where in places.items()
    ]
