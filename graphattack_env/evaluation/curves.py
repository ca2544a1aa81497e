"""Plots: success against queries, accuracy against budget, and learning curves.

A band is the 95% interval of a mean over seeds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.summary import half_interval

MARKERS = "osD^v<>PX*"
LINES = ("solid", "dotted", "dashdot")
LONGEST_LABEL = 60


def _panel(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_title(title, parse_math=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    lines = figure.axes[0].get_lines()
    # Matplotlib calls a line without a label "_child0", "_child1" and so on.
    named = [line for line in lines if not str(line.get_label()).startswith("_child")]
    labels = [_shortened(str(line.get_label())) for line in named]
    legend = figure.legend(named, labels, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"


def _style(index: int) -> dict[str, str]:
    """Colours and markers repeat after ten curves, so the line changes then."""
    cycle, place = divmod(index, len(MARKERS))
    return {"color": f"C{place}", "marker": MARKERS[place], "linestyle": LINES[cycle % len(LINES)]}


def _band(axes: Any, x: Any, seeds: Any, colour: str, step: str | None = None) -> None:
    """The 95% interval of the mean. `seeds` has the values of all seeds for each x."""
    means = np.array([np.mean(values) for values in seeds])
    halves = np.array([half_interval(values) for values in seeds])
    low, high = np.clip([means - halves, means + halves], 0, 1)
    axes.fill_between(x, low, high, step=step, color=colour, alpha=0.15, linewidth=0)


def _searches(report: Report) -> bool:
    return not report.exact and any(case.queries for case in report.cases)


def _success_curve(report: Report) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of queries at which the success rate rises, and the rate at each."""
    spent = np.array([case.queries for case in report.cases])
    fooled = np.array([case.tally.fooled for case in report.cases])
    spent_on_successes = spent[(fooled > 0) & (spent > 0)]
    limits = np.unique([1, *spent_on_successes, spent.max()])
    return limits, _success_within(report, limits)


def _success_within(report: Report, limits: np.ndarray) -> np.ndarray:
    spent = np.array([case.queries for case in report.cases])
    fooled = np.array([case.tally.fooled for case in report.cases])
    is_within = spent <= limits[:, None]  # (limits, cases)
    return is_within @ fooled / max(1, report.tally.before)


def success_by_queries(
    reports: Sequence[Report],
    title: str | None = None,
    seeds: dict[str, list[Report]] | None = None,
) -> Figure:
    """A curve for each attack that searches, and a level for each that does not or is exact.

    Where the reports pool several seeds, `seeds` has each attack's own, for the bands.
    """
    searching = [report for report in reports if _searches(report)]
    most_queries = max((case.queries for report in searching for case in report.cases), default=1)
    title = title or f"{reports[0].setting['dataset']} against {reports[0].setting['victim']}"
    figure, axes = _panel(title, "queries a case, at attack time", "success rate")
    for index, report in enumerate(reports):
        label, colour = report.attack, f"C{index}"
        if not _searches(report):
            label += " (the optimum)" if report.exact else " (no queries)"
            dashes = (3 * index, (5, 3))  # offset, so that equal levels all show
            axes.axhline(report.success_rate, color=colour, linestyle=dashes, label=label)
            continue
        if report.training_queries:
            label += f"\n({report.training_queries:,} in training)"
        queries, success = _success_curve(report)
        axes.step(queries, success, "o-", where="post", color=colour, markersize=4, label=label)
        if seeds is not None:
            rates_of_seeds = [_success_within(one, queries) for one in seeds[report.attack]]
            _band(axes, queries, np.transpose(rates_of_seeds), colour, step="post")
    rates = [report.success_rate for report in reports if report.tally.before]
    top = 1.08 * max([0.01, *rates])
    right = 1.1 * max(10, most_queries)
    axes.set(xscale="log", xlim=(0.9, right), ylim=(0, top))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    return _with_legend(figure)


def accuracy_by_budget(cells: pd.DataFrame, title: str) -> Figure:
    """A curve for each attack or, among several defenses, for the worst case of each."""
    if cells.defense.nunique() > 1:
        by, column = "defense", "worst_case_accuracy"
        ylabel = "accuracy, worst case over the attacks"
    else:
        by, column = "attack", "attacked_accuracy"
        ylabel = "accuracy"
    in_shares = any(isinstance(budget, float) for budget in cells.budget)
    xlabel = "budget, share of the edges" if in_shares else "budget, moves"
    figure, axes = _panel(title, xlabel, ylabel)
    for index, (name, rows) in enumerate(cells.groupby(by, sort=False)):
        points = {0: rows.groupby("seed").clean_accuracy.first()}
        for budget, same in rows.groupby("budget"):
            points[budget] = same.groupby("seed")[column].first()
        means, style = [seeds.mean() for seeds in points.values()], _style(index)
        axes.plot(list(points), means, fillstyle="none", label=name, **style)
        _band(axes, list(points), points.values(), style["color"])
    if cells.mlp_accuracy.notna().any():
        axes.axhline(cells.mlp_accuracy.mean(), color="0.3", ls="--", label="graph-blind MLP")
    if in_shares:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure)


def learning_curves(runs: dict[str, list[Report]], title: str) -> Figure:
    """For each agent, the mean over its seeds."""
    figure, axes = _panel(title, "training episodes", "validation predictions changed")
    for index, (name, reports) in enumerate(runs.items()):
        rows = pd.concat(pd.DataFrame(report.learning_curve) for report in reports)
        checks = rows.groupby(level=0)  # the first of each seed, the second, and so on
        episodes, seeds = checks.episodes.mean(), [check.val_success for _, check in checks]
        axes.plot(episodes, checks.val_success.mean(), color=f"C{index}", label=name)
        _band(axes, episodes, seeds, f"C{index}")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _with_legend(figure)
