"""Plots: success against queries, accuracy against budget, and learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from graphattack_env.evaluation.report import Report

MARKERS = "osD^v<>PX*"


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
    named = [line for line in lines if not str(line.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in named]
    labels = [label if len(label) <= 60 else f"{label[:59]}…" for label in labels]
    for text in figure.legend(named, labels, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def success_by_queries(reports: Sequence[Report], title: str | None = None) -> Figure:
    """A curve for each attack that searches, and a level for each that does not or is exact."""
    searching = [r for r in reports if not r.exact and any(case.queries for case in r.cases)]
    most = max((case.queries for report in searching for case in report.cases), default=1)
    title = title or f"{reports[0].setting['dataset']} against {reports[0].setting['victim']}"
    figure, axes = _panel(title, "queries a case, at attack time", "success rate")
    for index, report in enumerate(reports):
        label, colour = report.attack, f"C{index}"
        if not any(report is other for other in searching):
            label += " (the optimum)" if report.exact else " (no queries)"
            dashes = (3 * index, (5, 3))
            axes.axhline(report.success_rate, color=colour, linestyle=dashes, label=label)
            continue
        if report.training_queries:
            label += f"\n({report.training_queries:,} in training)"
        spent = np.array([case.queries for case in report.cases])
        fooled = np.array([case.tally.fooled for case in report.cases])
        queries = np.unique([1, *spent[(fooled > 0) & (spent > 0)], spent.max()])
        success = (spent <= queries[:, None]) @ fooled / max(1, report.tally.before)
        axes.step(queries, success, "o-", where="post", color=colour, markersize=4, label=label)
    top = 1.08 * max([0.01, *(r.success_rate for r in reports if r.tally.before)])
    axes.set(xscale="log", xlim=(0.9, max(10, most) * 1.1), ylim=(0, top))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    return _with_legend(figure)


def accuracy_by_budget(cells: pd.DataFrame, title: str) -> Figure:
    """A curve for each attack or, among several defenses, for the worst case of each."""
    by, value = "attack", "attacked_accuracy"
    if cells.defense.nunique() > 1:
        by, value = "defense", "worst_case_accuracy"
    shares = any(isinstance(budget, float) for budget in cells.budget)
    ylabel = "accuracy, worst case over the attacks" if by == "defense" else "accuracy"
    figure, axes = _panel(title, "budget, " + ("share of the edges" if shares else "moves"), ylabel)
    for index, (name, rows) in enumerate(cells.groupby(by, sort=False)):
        curve = {0: rows.clean_accuracy.mean()} | rows.groupby("budget")[value].mean().to_dict()
        look = {"marker": MARKERS[index % len(MARKERS)], "fillstyle": "none", "label": name}
        axes.plot(list(curve), list(curve.values()), **look)
    if cells.mlp_accuracy.notna().any():
        axes.axhline(cells.mlp_accuracy.mean(), color="0.3", ls="--", label="graph-blind MLP")
    if shares:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure)


def learning_curves(runs: dict[str, list[Report]], title: str) -> Figure:
    """A colour for each agent, and a line for each of its seeds."""
    figure, axes = _panel(title, "training episodes", "validation predictions changed")
    for index, (name, reports) in enumerate(runs.items()):
        for seed, report in enumerate(reports):
            curve = pd.DataFrame(report.learning_curve)
            look = {"color": f"C{index}", "alpha": 0.8} | ({} if seed else {"label": name})
            axes.plot(curve.episodes, curve.val_success, **look)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _with_legend(figure)
