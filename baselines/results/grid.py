"""A table whose rows and columns each narrow a study's figures, down to one for each cell."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

FIGURES = Path(__file__).parent / "figures"
PERCENTS = ["clean_accuracy", "attacked_accuracy", "success_rate", "share"]
KEPT = [
    *("dataset", "victim", "defense", "budget", "attack", "seeds", "targets"),
    *(f"{name}{suffix}" for name in PERCENTS for suffix in ("", "_ci")),
    *("mlp_accuracy", "training_queries"),
]
Choice = dict[str, str]
"""A `study`, a `figure` among its columns, or values for its axes."""


@dataclass(frozen=True)
class Grid:
    common: Choice
    columns: dict[str, Choice]
    rows: dict[str, Choice]
    published: dict[str, list[float | None]] = field(default_factory=dict)  # by row, each column's

    def as_markdown(self) -> str:
        lines = [_line(["", *self.columns]), "|---|" + "--:|" * len(self.columns)]
        for name, row in self.rows.items():
            cells = [_cell(self.common | column | row) for column in self.columns.values()]
            for place, figure in enumerate(self.published.get(name, [])):
                cells[place] += "" if figure is None else f" ({figure:.1f})"
            lines.append(_line([name, *cells]))
        return "\n".join(lines)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(choice: Choice) -> str:
    study, figure = choice.pop("study"), choice.pop("figure")
    table = pd.read_csv(FIGURES / f"{study}.csv", dtype={"budget": str})
    found = table[(table[list(choice)] == pd.Series(choice)).all(axis="columns")]
    if len(found) != 1:
        raise LookupError(f"study {study} has {len(found)} rows with {choice}")
    mean, interval = found.iloc[0][figure], found.iloc[0].get(f"{figure}_ci")
    if figure == "training_queries":
        return f"{mean:,.0f}"
    return f"{100 * mean:.1f}" + ("" if pd.isna(interval) else f" ± {100 * interval:.1f}")
