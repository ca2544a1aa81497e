"""Plots: success against queries, accuracy against budget, and learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from graphattack_env.evaluation.report import Report

MARKERS = "osD^v<>PX*"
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


def _searches(report: Report) -> bool:
    return not report.exact and any(case.queries for case in report.cases)


def _success_curve(report: Report) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of queries at which the success rate rises, and the rate at each."""
    spent = np.array([case.queries for case in report.cases])
    fooled = np.array([case.tally.fooled for case in report.cases])
    spent_on_successes = spent[(fooled > 0) & (spent > 0)]
    limits = np.unique([1, *spent_on_successes, spent.max()])
    is_within = spent <= limits[:, None]  # (limits, cases)
    return limits, is_within @ fooled / max(1, report.tally.before)


def success_by_queries(reports: Sequence[Report], title: str | None = None) -> Figure:
    """A curve for each attack that searches, and a level for each that does not or is exact."""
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
        curve = {0: rows.clean_accuracy.mean()}
        curve.update(rows.groupby("budget")[column].mean().to_dict())
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(list(curve), list(curve.values()), marker=marker, fillstyle="none", label=name)
    if cells.mlp_accuracy.notna().any():
        axes.axhline(cells.mlp_accuracy.mean(), color="0.3", ls="--", label="graph-blind MLP")
    if in_shares:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure)


def learning_curves(runs: dict[str, list[Report]], title: str) -> Figure:
    """A colour for each agent, and a line for each of its seeds."""
    figure, axes = _panel(title, "training episodes", "validation predictions changed")
    for index, (name, reports) in enumerate(runs.items()):
        for number, report in enumerate(reports):
            curve = pd.DataFrame(report.learning_curve)
            label = name if number == 0 else None  # the legend names each agent once
            axes.plot(curve.episodes, curve.val_success, color=f"C{index}", alpha=0.8, label=label)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _with_legend(figure)
