"""Several attacks on the same cases, as one table."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from graphattack_env.data.export import write_csv
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.judge import prepare
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.targets import Targets, select

FIELDS = (
    *("attack", "knowledge", "clean_accuracy", "attacked_accuracy", "success_rate", "successes"),
    *(
        "edits",
        "queries",
        "training_queries",
        "exact",
        "no_legal_move",
        "window_hid_move",
        "seconds",
    ),
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Prints as a table. Index it by position or by an attack's name for that attack's report."""

    reports: list[Report]

    def __getitem__(self, key: int | str) -> Report:
        if isinstance(key, int):
            return self.reports[key]
        return {report.attack: report for report in reversed(self.reports)}[key]

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {name: getattr(report, name) for name in FIELDS}
            | {"attacked_cases": len(report.attacked), "cases": len(report.cases)}
            for report in self.reports
        )

    def save(self, folder: str | Path) -> None:
        """Write `table.csv`, the plot, and each attack's report and edits."""
        names = [re.sub(r"\W+", "-", report.attack).strip("-") for report in self.reports]
        for row, (name, report) in enumerate(zip(names, self.reports, strict=True), 1):
            name = f"{name}-{row}" if names.count(name) > 1 else name
            report.save(Path(folder, f"{name}.report.json"))
            report.save_edits(Path(folder, f"{name}.edits.csv"))
        write_csv(self.to_frame(), Path(folder, "table.csv"))
        self.plot(Path(folder, "success-by-queries.png"))

    def plot(self, path: str | Path | None = None) -> Any:
        """Draw success against attack-time queries, and save it if given a path."""
        from graphattack_env.envs.drawing import save_figure
        from graphattack_env.evaluation.curves import success_by_queries

        figure = success_by_queries(self.reports)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        table = Table(
            "attack",
            "knowledge",
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for heading in ("accuracy", "success", "edits", "queries", "training queries", "seconds"):
            table.add_column(heading, justify="right")
        for report in self.reports:
            table.add_row(
                report.attack,
                report.knowledge,
                f"{'exact ' if report.exact else ''}{report.attacked_accuracy:.1%}",
                f"{report.successes}/{len(report.attacked)} {report.success_rate:6.1%}",
                f"{report.edits:.1f}",
                f"{report.queries:,.1f}",
                f"{report.training_queries:,}",
                f"{report.seconds:.1f}",
            )
        text = io.StringIO()
        plain = {"markup": False, "emoji": False, "force_terminal": False, "force_jupyter": False}
        Console(file=text, width=200, **plain).print(table)  # type: ignore[arg-type]
        notes = dict.fromkeys(note for report in self.reports for note in report.notes)
        lines = [*_heading(self.reports[0]), "", *text.getvalue().splitlines()]
        return "\n".join(line.rstrip() for line in [*lines, *(f"Note: {note}." for note in notes)])


def _heading(report: Report) -> list[str]:
    setting, threat = report.setting, report.setting["threat"]
    terms = [
        f"budget {threat['budget']}",
        "rewiring" if threat["rewire"] else f"edits {threat['edits']}",
    ]
    if threat["edits"] != "remove":
        terms.append(f"hops {threat['hops']}")
    if setting["env"].startswith("Node"):
        terms.append(f"radius {threat['radius']}")
    if threat["keep_components"]:
        terms.append("components kept")
    if report.max_queries is not None:
        terms.append(f"at most {report.max_queries} queries")
    return [
        f"{setting['env']} on {setting['dataset']}, victim {setting['victim']}",
        f"Threat: {', '.join(terms)}; feedback {setting['feedback']}",
        f"Clean accuracy {report.clean_accuracy:.1%} "
        f"({len(report.attacked)}/{len(report.cases)} cases, {report.split} split)",
    ]


def compare(
    env: Any,
    attacks: Iterable[Any],
    *,
    seed: int = 0,
    split: str = "test",
    max_queries: int | None = None,
    targets: Targets = "all",
) -> Comparison:
    """Run `evaluate` for each attack. A refusal comes before any of them has started."""
    problem = problem_of(env)
    cases = select(problem, split, targets, seed)
    attacks = [attacks] if isinstance(attacks, str) else list(attacks)
    if not attacks:
        raise ValueError("name at least one attack")
    runs = [prepare(problem, attack, cases, split, seed, max_queries) for attack in attacks]
    return Comparison([run() for run in runs])
