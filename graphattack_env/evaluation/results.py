"""Reports over data sets, victims, defenses, budgets, attacks and seeds, as tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t as student

from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.report import WORST_CASE, Report
from graphattack_env.evaluation.verdicts import warnings, worst_case
from graphattack_env.evaluation.words import threat_in_brief

AXES = ("dataset", "victim", "defense", "budget", "attack")
WORDS = ("knowledge", "against_defense")
SPREAD = ("clean_accuracy", "attacked_accuracy", "success_rate", "share", "gap_closed")
SPREAD += ("worst_case_accuracy", "area_over_mlp")  # type: ignore[assignment]
MEANS = ("mlp_accuracy", "edits", "queries", "training_queries", "degree_shift", "homophily_shift")
MEANS += ("targets",)  # type: ignore[assignment]
DONE, FAILED, MISSING, REFUSED = "done", "failed", "missing", "refused"


class Entry(NamedTuple):
    """One cell of a study, under the names that the user gave."""

    dataset: str
    victim: str
    defense: str
    budget: Any
    attack: str
    seed: int
    status: str = MISSING
    reason: str = ""
    report: Report | None = None

    @classmethod
    def of(cls, report: Report) -> "Entry":
        setting = report.setting
        names = (setting["dataset"], setting["victim"], setting["defense"])
        return cls(
            *names, setting["threat"]["budget"], report.attack, report.seed, DONE, "", report
        )


def grouped(entries: Iterable[Entry], *axes: str) -> dict[tuple[Any, ...], list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[tuple(getattr(entry, axis) for axis in axes)].append(entry)
    return groups


def reports_of(entries: Iterable[Entry]) -> list[Report]:
    return [entry.report for entry in entries if entry.report is not None]


@dataclass(frozen=True, repr=False)
class Results:
    """Prints as a table. `table` has a row for each combination, and `cells` for each seed."""

    title: str
    entries: list[Entry]

    @cached_property
    def cells(self) -> pd.DataFrame:
        rows: dict[tuple[Any, ...], dict[str, Any]] = {
            entry[:6]: dict(zip(entry._fields[:8], entry, strict=False)) for entry in self.entries
        }
        done = [entry for entry in self.entries if entry.report is not None]
        blind = {  # an MLP does not depend on the victim or on the defense
            (entry.dataset, entry.seed): entry.report.mlp_accuracy
            for entry in done
            if entry.report is not None and entry.report.mlp_accuracy is not None
        }
        for rivals in grouped(done, *AXES[:4], "seed").values():
            for entry, figures in zip(rivals, _figures(reports_of(rivals)), strict=True):
                rows[entry[:6]] |= figures | {
                    "mlp_accuracy": blind.get((entry.dataset, entry.seed))
                }
        for curve in grouped(done, *AXES[:3], "seed").values():
            area = _area([rows[entry[:6]] for entry in curve])
            for entry in curve:
                rows[entry[:6]]["area_over_mlp"] = area
        columns = [*Entry._fields[:8], *WORDS, "exact", *SPREAD, *MEANS, "seconds"]
        frame = pd.DataFrame(list(rows.values()), columns=columns, dtype=object)
        return frame.astype(dict.fromkeys([*SPREAD, *MEANS, "seconds"], float))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Means over the seeds. A column `*_ci` is half of the 95% interval of its mean."""
        groups = self.cells.astype({"budget": str}).groupby(list(AXES), sort=False)
        table = groups[list(WORDS)].first()
        table["status"] = groups.status.agg(_status)
        table["seeds"] = groups.clean_accuracy.count()
        table["exact"] = groups.exact.agg(lambda flags: set(flags.dropna()) == {True})
        for name in SPREAD:
            table[name] = groups[name].mean()
            table[f"{name}_ci"] = groups[name].sem() * student.ppf(0.975, groups[name].count() - 1)
        return table.join(groups[list(MEANS)].mean()).reset_index()

    @property
    def failed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == FAILED]

    def notes(self) -> list[str]:
        counts = Counter(
            f"{entry.attack} on {entry.dataset} {entry.status}: {entry.reason}"
            for entry in self.entries
            if entry.reason
        )
        for rivals in grouped(self.entries, *AXES[:4], "seed").values():
            reports, where = reports_of(rivals), self.name_of(rivals[0], AXES[:4])
            notes = {note: None for report in reports for note in report.notes}
            counts.update(f"{where}: {note}" for note in [*notes, *warnings(reports)])
        return list(counts)

    def threat(self) -> str:
        """What the rows have in common."""
        reports = reports_of(self.entries)
        threats = dict.fromkeys(f"{r.setting['env']}, {threat_in_brief(r)}" for r in reports)
        return f"Threat: {'; or '.join(threats)}" if threats else ""

    def name_of(self, entry: Entry, axes: Iterable[str]) -> str:
        """What sets an entry apart along some axes."""
        parts = [getattr(entry, axis) for axis in axes if axis == "dataset" or axis in self._varied]
        numbered = [f"budget {part}" if not isinstance(part, str) else part for part in parts]
        return ", ".join("no defense" if part == "none" else part for part in numbered)

    @cached_property
    def _varied(self) -> set[str]:
        return {axis for axis in AXES if len(grouped(self.entries, axis)) > 1}

    def grid(self) -> Grid:
        words, numbers = [], []
        shown = [axis for axis in AXES if axis != "defense" or set(self.table.defense) != {"none"}]
        for _, block in self.table.groupby(list(AXES[:4]), sort=False):
            rows = block.to_dict("records")
            for row in rows:
                labels = {name: row[name] for name in (*shown, *WORDS) if pd.notna(row[name])}
                words.append({name: labels.get(name, "") for name in (*shown, *WORDS)})
                numbers.append(_numbers(row))
            if len(rows) > 1 and (best := max(rows, key=lambda row: row["seeds"]))["seeds"]:
                words.append(words[-1] | dict.fromkeys(WORDS, "") | {"attack": WORST_CASE})
                exact = any(row["exact"] and row["seeds"] == best["seeds"] for row in rows)
                worst = ("exact " if exact else "at most ") + _percent(best, "worst_case_accuracy")
                numbers.append({"accuracy %": worst, "seeds": str(best["seeds"])})
                numbers[-1]["targets"] = _numbers(best)["targets"]
            numbers[-1]["area over MLP"] = _percent(rows[0], "area_over_mlp")
        numbers[0].setdefault("area over MLP", "")
        return Grid.of([{k.replace("_", " "): v for k, v in row.items()} for row in words], numbers)

    def __repr__(self) -> str:
        notes = self.notes()
        more = [f"{len(notes) - 12} more notes are in report.html"] if len(notes) > 12 else []
        lines = [self.title, self.threat(), "Means over seeds, ± half of the 95% interval", ""]
        return "\n".join(
            [*lines, self.grid().terminal(), *(f"Note: {n}." for n in notes[:12] + more)]
        )


def _figures(rivals: list[Report]) -> list[dict[str, Any]]:
    best = next((report.successes for report in rivals if report.exact), np.nan)
    chance = next((report.successes for report in rivals if report.attack == "random"), np.nan)
    worst = worst_case(rivals).attacked_accuracy
    return [
        {name: getattr(report, name) for name in (*WORDS, "exact", *SPREAD[:3], *MEANS, "seconds")}
        | {
            "share": report.successes / (best or np.nan),
            "gap_closed": (report.successes - chance) / (best - chance or np.nan),
            "worst_case_accuracy": worst,
        }
        for report in rivals
    ]


def _area(rows: list[dict[str, Any]]) -> float:
    """The worst-case accuracy less the MLP's, averaged over the budgets from 0 to the largest."""
    curve = {0: rows[0]["clean_accuracy"]} | {r["budget"]: r["worst_case_accuracy"] for r in rows}
    if rows[0]["mlp_accuracy"] is None or not numeric(curve):
        return np.nan
    budgets, accuracies = np.array(sorted(curve.items())).T
    return float(np.trapezoid(accuracies - rows[0]["mlp_accuracy"], budgets) / budgets[-1])


def numeric(budgets: Iterable[Any]) -> bool:
    """Whether some budgets, apart from 0, lie on one axis."""
    return {type(budget) for budget in budgets if budget != 0} in ({int}, {float})


def _status(statuses: pd.Series) -> str:
    counts = Counter(statuses)
    if len(counts) == 1:
        return statuses.iloc[0]
    return ", ".join(f"{counts[status]} {status}" for status in sorted(counts) if status != DONE)


def _numbers(row: dict[str, Any]) -> dict[str, str]:
    def plain(name: str, form: str) -> str:
        return "" if pd.isna(row[name]) else format(row[name], form)

    accuracy = ("exact " if row["exact"] else "") + _percent(row, "attacked_accuracy")
    partial = row["seeds"] and row["status"] != DONE
    return {
        "seeds": f"{row['seeds']} ({row['status']})" if partial else str(row["seeds"]),
        "targets": plain("targets", ",.0f"),
        "clean %": _percent(row, "clean_accuracy"),
        "accuracy %": accuracy if row["seeds"] else row["status"],
        "success %": _percent(row, "success_rate"),
        "share %": _percent(row, "share"),
        "edits": plain("edits", ",.1f"),
        "queries": plain("queries", ",.1f"),
        "in training": plain("training_queries", ",.0f") if row["training_queries"] else "",
        "MLP %": _percent(row, "mlp_accuracy"),
    }


def _percent(row: dict[str, Any], name: str) -> str:
    if pd.isna(row[name]):
        return ""
    interval = row.get(f"{name}_ci", np.nan)
    return f"{100 * row[name]:.1f}" + ("" if pd.isna(interval) else f" ± {100 * interval:.1f}")
