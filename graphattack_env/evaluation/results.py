"""Reports over data sets, victims, defenses, budgets, attacks and seeds, as tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from graphattack_env.evaluation.axes import AXES, SETTING_AXES
from graphattack_env.evaluation.entry import (
    DONE,
    FAILED,
    REFUSED,
    Entry,
    grouped,
    reports_of,
    rival_groups,
)
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.summary import cell_frame, means_over_seeds
from graphattack_env.evaluation.summary_grid import summary_grid
from graphattack_env.evaluation.verdicts import warnings

__all__ = ["DONE", "FAILED", "REFUSED", "Entry", "Results"]

MOST_PRINTED_NOTES = 12


@dataclass(frozen=True, repr=False)
class Results:
    """Prints as a table. `table` has a row for each combination, and `cells` for each seed."""

    title: str
    entries: list[Entry]

    @cached_property
    def cells(self) -> pd.DataFrame:
        return cell_frame(self.entries)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Means over the seeds. A column `*_ci` is half of the 95% interval of its mean."""
        return means_over_seeds(self.cells)

    @property
    def failed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == FAILED]

    def grid(self) -> Grid:
        return summary_grid(self.table)

    def notes(self) -> list[str]:
        """Why cells failed or were refused, and then what the reports warn of. Each comes once."""
        notes = []
        for entry in self.entries:
            if entry.reason:
                notes.append(f"{entry.attack} on {entry.dataset} {entry.status}: {entry.reason}")
        for rivals in rival_groups(self.entries):
            setting = self.name_of(rivals[0], SETTING_AXES)
            reports = reports_of(rivals)
            for report in reports:
                notes += [f"{setting}: {note}" for note in report.notes]
            notes += [f"{setting}: {warning}" for warning in warnings(reports)]
        return list(dict.fromkeys(notes))

    def threat(self) -> str:
        """What the rows have in common."""
        threats = dict.fromkeys(
            f"{report.setting['env']}, {report.wording.threat_in_brief()}"
            for report in reports_of(self.entries)
        )
        return f"Threat: {'; or '.join(threats)}" if threats else ""

    def name_of(self, entry: Entry, axes: Iterable[str]) -> str:
        """An entry's data set, and its value on those of the axes that vary in the study."""
        shown = [axis for axis in axes if axis == "dataset" or axis in self._varied_axes]
        return ", ".join(_in_words(getattr(entry, axis)) for axis in shown)

    @cached_property
    def _varied_axes(self) -> set[str]:
        return {axis for axis in AXES if len(grouped(self.entries, [axis])) > 1}

    def __repr__(self) -> str:
        notes = self.notes()
        printed = notes[:MOST_PRINTED_NOTES]
        if len(printed) < len(notes):
            printed.append(f"{len(notes) - len(printed)} more notes are in report.html")
        lines = [self.title, self.threat(), "Means over seeds, ± half of the 95% interval", ""]
        lines.append(self.grid().terminal())
        lines += [f"Note: {note}." for note in printed]
        return "\n".join(lines)


def _in_words(value: object) -> str:
    """A value of an axis, as part of a title. Only a budget can be other than text."""
    if not isinstance(value, str):
        return f"budget {value}"
    return "no defense" if value == "none" else value
