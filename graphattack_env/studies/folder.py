"""The folder of a study: a list of its cells, a file for each result, and the tables."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from graphattack_env.core.storage import read_versioned, write_text, write_versioned
from graphattack_env.data.export import write_csv
from graphattack_env.evaluation.entry import DONE, FAILED, REFUSED, Entry
from graphattack_env.evaluation.layout import Layout
from graphattack_env.evaluation.paper_table import paper_table
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.results import Results
from graphattack_env.evaluation.stored import load_report
from graphattack_env.evaluation.typesetting import as_latex, as_markdown

STUDY_FORMAT = "graphattack-study"
FAILURE_FORMAT = "graphattack-failure"
VERSION = 1
Listing = list[tuple[str, Entry]]  # each cell with its key


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def victims(self) -> Path:
        return self.path / "victims"

    @property
    def agents(self) -> Path:
        return self.path / "agents"

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def result(self, key: str) -> Path:
        return self.path / "cells" / f"{key}.json"

    def failure(self, key: str) -> Path:
        return self.path / "failures" / f"{key}.json"

    def has(self, key: str) -> bool:
        return self.result(key).exists()

    def record(self, key: str, report: Report) -> None:
        report.save(self.result(key))
        self.failure(key).unlink(missing_ok=True)

    def record_failure(self, key: str, trace: str) -> None:
        write_versioned(self.failure(key), FAILURE_FORMAT, VERSION, {"trace": trace.splitlines()})

    def announce(self, title: str, listing: Listing) -> None:
        cells = [{"key": key} | entry._asdict() for key, entry in listing]
        write_versioned(self.manifest, STUDY_FORMAT, VERSION, {"title": title, "cells": cells})

    def results(self, title: str, listing: Listing) -> Results:
        return Results(title, [self._filled(key, entry) for key, entry in listing])

    def publish(
        self,
        title: str,
        layout: Layout,
        listing: Listing,
        with_graph: Callable[[Entry], Report | None],
    ) -> Results:
        """Write the tables, the figures and the page from all that is finished."""
        from graphattack_env.evaluation.page import write_figures, write_page

        with FileLock(self.path / ".tables.lock"):  # or a slow run could write stale tables last
            results = self.results(title, listing)
            grid = results.grid()
            write_csv(results.table, self.path / "table.csv")
            write_csv(results.cells, self.path / "cells.csv")
            write_text(self.path / "details.md", grid.markdown(results.threat()))
            write_text(self.path / "details.tex", grid.latex(results.threat()))
            table = paper_table(title, results.entries, layout)
            write_text(self.path / "table.md", as_markdown(table))
            write_text(self.path / "table.tex", as_latex(table))
            write_figures(self.path / "figures", results)
            write_page(self.path / "report.html", results, with_graph, grid, paper=table)
        return results

    def _filled(self, key: str, entry: Entry) -> Entry:
        """The entry with its report or its failure, if the folder holds either."""
        if entry.status == REFUSED:
            return entry
        if self.has(key):
            return entry._replace(status=DONE, report=load_report(self.result(key)))
        if self.failure(key).exists():
            trace = read_versioned(self.failure(key), FAILURE_FORMAT, VERSION)["trace"]
            return entry._replace(status=FAILED, reason=trace[0])
        return entry


def load_study(out: str | Path) -> Results:
    """The results in a study's folder, as far as they are finished."""
    folder = Folder(Path(out))
    if not folder.manifest.is_file():
        raise FileNotFoundError(f"there is no study in {out}: {folder.manifest.name} is missing")
    content = read_versioned(folder.manifest, STUDY_FORMAT, VERSION)
    try:
        title = content["title"]
        listing = []
        for fields in content["cells"]:
            key = fields.pop("key")
            listing.append((key, Entry(**fields)))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{folder.manifest} is damaged: {error!r}") from error
    return folder.results(title, listing)
