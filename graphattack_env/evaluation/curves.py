"""Success against the number of attack-time queries."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from graphattack_env.evaluation.report import Report


def success_by_queries(reports: Sequence[Report]) -> Figure:
    """A curve for each attack that searches, and a level for each that does not or is exact."""
    searching = [r for r in reports if not r.exact and any(case.queries for case in r.cases)]
    most = max((case.queries for report in searching for case in report.cases), default=1)
    figure = Figure(figsize=(8, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    for index, report in enumerate(reports):
        label, colour = report.attack, f"C{index}"
        if not any(report is other for other in searching):
            label += " (the optimum)" if report.exact else " (no queries)"
            axes.axhline(
                report.success_rate, color=colour, linestyle=(3 * index, (5, 3)), label=label
            )
            continue
        if report.training_queries:
            label += f"\n({report.training_queries:,} training queries)"
        spent = np.sort([case.queries for case in report.cases if case.fooled])
        queries = np.unique([1, *spent[spent > 0], max(case.queries for case in report.cases)])
        success = np.searchsorted(spent, queries, "right") / len(report.attacked)
        axes.step(queries, success, "o-", where="post", color=colour, markersize=4, label=label)
    axes.set(xscale="log", xlim=(0.9, max(10, most) * 1.1), ylim=(0, None))
    axes.set(xlabel="queries a case, at attack time", ylabel="success rate")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    setting = reports[0].setting
    axes.set_title(f"{setting['dataset']} against {setting['victim']}", parse_math=False)
    axes.grid(alpha=0.3)
    for text in figure.legend(loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
