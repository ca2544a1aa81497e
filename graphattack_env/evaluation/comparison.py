"""Several attacks on the same cases, as one table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from graphattack_env.core.progress import working
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.export import write_csv
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.attackers import in_wrappers, named_attack
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.judge import Evaluation
from graphattack_env.evaluation.metrics import shown
from graphattack_env.evaluation.report import WORST_CASE, Report
from graphattack_env.evaluation.results import Entry, Results
from graphattack_env.evaluation.targets import Targets, select
from graphattack_env.evaluation.verdicts import beaten_by, warnings, worst_case

FIELDS = (
    *("attack", "knowledge", "against_defense", "clean_accuracy", "attacked_accuracy"),
    "certified_accuracy",
    *("success_rate", "successes", "edits", "queries", "training_queries", "exact"),
    *("no_legal_move", "window_hid_move", "degree_shift", "homophily_shift", "mlp_accuracy"),
    "seconds",
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Prints as a table. Index it by position or by an attack's name for that attack's report."""

    reports: list[Report]
    left_out: tuple[str, ...] = ()  # why some default attacks are missing

    def __getitem__(self, key: int | str) -> Report:
        if isinstance(key, int):
            return self.reports[key]
        return {report.attack: report for report in reversed(self.reports)}[key]

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    @property
    def worst_case(self) -> Report:
        """Each case under the attack that did it most harm: the victim's headline figure."""
        return worst_case(self.reports)

    def to_frame(self) -> pd.DataFrame:
        worst = self.worst_case
        frame = pd.DataFrame(
            {name: getattr(report, name) for name in FIELDS}
            | report.metric_columns()
            | {"right_before": report.tally.before, "predictions": report.tally.total}
            | {"worst_case_accuracy": worst.attacked_accuracy, "worst_case_exact": worst.exact}
            | {
                "beaten_by": self._beaten_by(report),
                "threat": report.heading()[1].removeprefix("Threat: "),
            }
            for report in self.reports
        )
        undefined = (name for name in worst.metric_columns() if frame[name].isna().all())
        return frame.drop(columns=list(undefined))

    @working("Saving the results")
    def save(self, folder: str | Path) -> None:
        """Write `table.csv`, `report.html`, and each attack's report and edits."""
        from graphattack_env.evaluation.page import write_page

        names = [re.sub(r"\W+", "-", report.attack).strip("-")[:80] for report in self.reports]
        for row, (name, report) in enumerate(zip(names, self.reports, strict=True), 1):
            name = f"{name}-{row}" if names.count(name) > 1 else name
            report.save(Path(folder, f"{name}.report.json"))
            report.save_edits(Path(folder, f"{name}.edits.csv"))
        write_csv(self.to_frame(), Path(folder, "table.csv"))
        entries = [Entry.of(report) for report in self.reports]
        for row, entry in enumerate(entries):
            if names.count(names[row]) > 1:
                entries[row] = entry._replace(attack=f"{entry.attack} ({row + 1})")
        results = Results(self[0].heading()[0], entries)
        write_page(
            Path(folder, "report.html"),
            results,
            lambda entry: entry.report,
            self._grid(),
            self._class_grid(),
        )

    def plot(self, path: str | Path | None = None) -> Any:
        """Draw success against attack-time queries, and save it if given a path."""
        from graphattack_env.envs.figures import save_figure
        from graphattack_env.evaluation.curves import success_by_queries

        figure = success_by_queries(self.reports)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        notes = dict.fromkeys(note for report in self.reports for note in report.notes)
        lines = [f"Note: {note}." for note in [*notes, *warnings(self.reports)]]
        return "\n".join([*self[0].heading(), "", self._grid().terminal(), *lines, *self.left_out])

    def _beaten_by(self, report: Report) -> str:
        rival = beaten_by(report, self.reports)
        return "" if rival is None else rival.attack

    def _class_grid(self) -> Grid | None:
        """Each class's recall, on the clean graph and after each attack."""
        clean = self[0].by_class
        if clean.empty:
            return None
        reports = [*self.reports, *[self.worst_case] * (len(self) > 1)]
        recalls = [clean.clean_recall, *(report.by_class.attacked_recall for report in reports)]
        rows = [
            [
                str(name),
                f"{clean.cases.iloc[row]:,}",
                *(shown("recall", r.iloc[row]) for r in recalls),
            ]
            for row, name in enumerate(clean.index)
            if clean.cases.iloc[row]
        ]
        return Grid(["class", "cases", "clean", *(r.attack for r in reports)], rows, labels=1)

    def _grid(self) -> Grid:
        words, numbers = [], []
        for report in self.reports:
            words.append({"attack": report.attack, "knowledge": report.knowledge})
            words[-1]["against defense"] = report.against_defense or ""
            words[-1]["beaten by"] = self._beaten_by(report)
            costs = {
                "edits": f"{report.edits:,.1f}",
                "queries": f"{report.queries:,.1f}",
                "in training": f"{report.training_queries:,}" if report.training_queries else "",
                "Δ degree": _shown(report.degree_shift, ".2f"),
                "Δ homophily": _shown(report.homophily_shift, "+.3f"),
                "seconds": f"{report.seconds:.1f}",
            }
            numbers.append(_outcome(report) | costs)
        if len(self) > 1:
            words.append({"attack": WORST_CASE})
            numbers.append(_outcome(self.worst_case, inexact="at most "))
        return Grid.of(words, numbers)


def _outcome(report: Report, inexact: str = "") -> dict[str, str]:
    bound = "exact " if report.exact else inexact
    has_a_gap = report.certified_accuracy > 0 and not report.exact
    return {
        report.accuracy_name: f"{bound}{report.attacked_accuracy:.1%}",
        "certified": f"{report.certified_accuracy:.1%}" if has_a_gap else "",
        "fooled": f"{report.successes}/{report.tally.before}",
        "success": f"{report.success_rate:.1%}",
    } | report.shown_metrics("attacked")


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def gradient_attack(problem: Problem) -> str:
    return "inject-gradient" if problem.injects else "gradient"


def default_attacks(problem: Problem) -> tuple[str, ...]:
    return "random", gradient_attack(problem), "auto", "exhaustive"


def compare(
    env: Any,
    attacks: Iterable[Any] | None = None,
    *,
    seed: int = 0,
    split: str = "test",
    max_queries: int | None = None,
    targets: Targets = "all",
) -> Comparison:
    """Run `evaluate` for each attack. A refusal comes before any of them has started.

    Without `attacks`, it runs those of `default_attacks` that suit the environment.
    """
    settings = {"seed": seed, "split": split, "max_queries": max_queries, "targets": targets}
    if attacks is None:
        return compare_with(env, [], default_attacks(problem_of(env)), **settings)  # type: ignore[arg-type]
    if not (attacks := [attacks] if isinstance(attacks, str) else list(attacks)):
        raise ValueError("name at least one attack")
    return compare_with(env, attacks, (), **settings)  # type: ignore[arg-type]


def compare_with(
    env: Any,
    attacks: list[Any],
    optional: Iterable[str],
    *,
    seed: int = 0,
    split: str = "test",
    max_queries: int | None = None,
    targets: Targets = "all",
) -> Comparison:
    """An `optional` attack that is refused is left out, and the table says why."""
    problem, attacks = problem_of(env), [in_wrappers(attack, env) for attack in attacks]
    for attack in attacks:
        named_attack(attack, problem)
    settings = select(problem, split, targets, seed), split, seed, max_queries
    evaluations, left_out = [Evaluation(problem, attack, *settings) for attack in attacks], []
    for name in optional:
        try:
            evaluations.append(Evaluation(problem, name, *settings))
        except Mismatch as error:
            left_out.append(f"Leaving out {name}: {error}")
    return Comparison([evaluation.run() for evaluation in evaluations], tuple(left_out))
