"""The result of an audit: a report for each threat and budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from graphattack_env.audits.bounds import bounds_grid, bounds_table, notes_of
from graphattack_env.audits.method import measure_of, method_paragraph
from graphattack_env.audits.settings import Setting
from graphattack_env.audits.weakness import Facts, case_table
from graphattack_env.core.progress import working
from graphattack_env.core.storage import read_versioned, refuse_to_replace_newer, write_versioned
from graphattack_env.data.export import write_csv
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.stored import as_tuples, load_report

FORMAT, VERSION = "graphattack-audit", 1


@dataclass(frozen=True, repr=False)
class Audit:
    """Prints as a table. `audit["direct", 2]` is the report for that threat and budget."""

    reports: dict[Setting, Report]
    facts: Facts

    def __getitem__(self, key: tuple[str, int | float]) -> Report:
        if key not in self.reports:
            known = ", ".join(str(tuple(setting)) for setting in self.reports)
            raise KeyError(f"the audit has no report for {key!r}, but for {known}")
        return self.reports[Setting(*key)]

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports.values())

    def __len__(self) -> int:
        return len(self.reports)

    def to_frame(self) -> pd.DataFrame:
        """A row for each threat and budget."""
        return bounds_table(self.reports)

    @property
    def cases(self) -> pd.DataFrame:
        """A row for each threat and case, with the budgets at which it is safe and is broken."""
        return case_table(self.reports, self.facts)

    @property
    def method(self) -> str:
        """A paragraph for a paper."""
        return method_paragraph(self.reports)

    @working("Saving the audit")
    def save(self, folder: str | Path) -> None:
        """Write `report.html`, `table.csv`, `cases.csv`, and each report with its edits."""
        from graphattack_env.audits.page import write_page

        refuse_to_replace_newer(Path(folder, "audit.json"), FORMAT, VERSION)
        for setting, report in self.reports.items():
            report.save(_path(folder, setting, "report.json"))
            report.save_edits(_path(folder, setting, "edits.csv"))
        content = {"settings": list(self.reports), "facts": self.facts._asdict()}
        write_versioned(Path(folder, "audit.json"), FORMAT, VERSION, content)
        write_csv(self.to_frame(), Path(folder, "table.csv"))
        write_csv(self.cases, Path(folder, "cases.csv"))
        write_page(Path(folder, "report.html"), self.reports, self.facts)

    def __repr__(self) -> str:
        first = next(iter(self))
        threats = {
            setting.threat: report.wording.threat_in_brief(with_feedback=False)
            for setting, report in self.reports.items()
        }
        return "\n".join(
            [
                f"Audit of {first.wording.victim_on_data()}",
                *(f"Threat {name}: {words}" for name, words in threats.items()),
                first.heading()[2],
                "",
                bounds_grid(self.reports).terminal(),
                f"The worst-case {measure_of(first)} lies between certified and attacked. "
                "Other metrics may get worse than shown.",
                *(f"Note: {note}." for note in notes_of(self.reports)),
            ]
        )


def load_audit(folder: str | Path) -> Audit:
    """Read a saved audit. It holds no graph, so its cases cannot be drawn."""
    content: dict[str, Any] = read_versioned(Path(folder, "audit.json"), FORMAT, VERSION)
    try:
        settings = [Setting(*pair) for pair in content["settings"]]
        facts = Facts(**{name: as_tuples(value) for name, value in content["facts"].items()})
    except (KeyError, TypeError) as error:
        raise ValueError(f"the audit in {folder} is damaged: {error!r}") from error
    return Audit({s: load_report(_path(folder, s, "report.json")) for s in settings}, facts)


def _path(folder: str | Path, setting: Setting, ending: str) -> Path:
    return Path(folder, f"{setting.threat}-{setting.budget}.{ending}")
