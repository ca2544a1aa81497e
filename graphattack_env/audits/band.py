"""The plot of one threat: a band between the two bounds, against the budget."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from graphattack_env.audits.bounds import budget_text, interval
from graphattack_env.evaluation.report import Report

ATTACKED, CERTIFIED, UNKNOWN = "#c4161c", "#0b5fa5", "#f2d58a"


def band(threat: str, reports: dict[int | float, Report]) -> Figure:
    first = next(iter(reports.values()))
    budgets, clean = [0, *reports], first.clean_accuracy
    upper = [clean, *(report.attacked_accuracy for report in reports.values())]
    lower = [clean, *(report.certified_accuracy for report in reports.values())]
    figure = Figure(figsize=(6.4, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.fill_between(budgets, lower, upper, color=UNKNOWN, label="the worst case lies here")
    for shares, colour, marker, label in (
        (upper, ATTACKED, "v", "attacked: at most"),
        (lower, CERTIFIED, "^", "certified: at least"),
    ):
        ends = np.array([interval(share, first.targets) for share in shares]).T
        look = {"color": colour, "marker": marker, "capsize": 3, "elinewidth": 0.8}
        axes.errorbar(budgets, shares, np.abs(ends - shares), label=label, clip_on=False, **look)  # type: ignore[arg-type]
    if first.mlp_accuracy is not None:
        axes.axhline(first.mlp_accuracy, color="0.3", ls="--", label="graph-blind MLP")
    unit = "share of the edges" if budgets[-1] < 1 else "moves"
    axes.set(title=threat, xlabel=f"budget, {unit}", ylabel=first.accuracy_name, ylim=(0, 1))
    axes.set_xticks(budgets, ["0", *map(budget_text, reports)])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
