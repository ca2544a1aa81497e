"""Rewrite the tables of docs/results.md from the studies' output: `make results`.

`rewrite.py [RUNS]` first takes the figures of each finished study in RUNS/NAME into `figures/`.
Those files are kept in git, so a change needs only its own studies to be run again.
"""

import re
import sys
from pathlib import Path

import agent_tables
import baseline_tables
import pandas as pd
from grid import FIGURES, KEPT

from graphattack_env.core.storage import write_text

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "results.md"
TABLES = agent_tables.TABLES | baseline_tables.TABLES
MARKED = re.compile(r"^<!-- table: (\S+) -->\n.*?^<!-- end -->$", re.S | re.M)


def collect(runs: Path) -> None:
    for study in sorted(ROOT.glob("*/studies/*.toml")):
        if not (output := runs / study.stem / "table.csv").exists():
            continue
        table = pd.read_csv(output, dtype={"budget": str})
        if unfinished := set(table.status) - {"done", "refused"}:
            print(f"Left out {study.stem}, which has cells that are {', '.join(unfinished)}")
            continue
        kept = table[KEPT].dropna(axis="columns", how="all").round(6)
        write_text(FIGURES / f"{study.stem}.csv", kept.to_csv(index=False))


def rewritten(page: str) -> str:
    def table(marked: re.Match[str]) -> str:
        return f"<!-- table: {marked[1]} -->\n{TABLES[marked[1]].as_markdown()}\n<!-- end -->"

    return MARKED.sub(table, page)


if __name__ == "__main__":
    collect(Path(sys.argv[1] if sys.argv[1:] else "runs"))
    write_text(PAGE, rewritten(PAGE.read_text("utf-8")))
