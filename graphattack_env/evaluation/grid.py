"""A grid of text as a table for the terminal, for Markdown and for LaTeX."""

import io
import re
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
}


@dataclass(frozen=True)
class Grid:
    """The first `labels` columns are words, and the others numbers."""

    headings: list[str]
    rows: list[list[str]]
    labels: int

    @classmethod
    def of(cls, words: list[dict[str, str]], numbers: list[dict[str, str]]) -> "Grid":
        """From a dict of each kind for each row. Columns that are empty throughout are left out."""
        left, right = (
            [name for name in part[0] if any(row.get(name) for row in part)]
            for part in (words, numbers)
        )
        rows = [
            [" ".join((a | b).get(name, "").split()) for name in left + right]
            for a, b in zip(words, numbers, strict=True)
        ]
        return cls(left + right, rows, len(left))

    def terminal(self) -> str:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, name in enumerate(self.headings):
            table.add_column(name, justify="left" if column < self.labels else "right")
        for row in self.rows:
            table.add_row(*row)
        text = io.StringIO()
        plain = {"markup": False, "emoji": False, "force_terminal": False, "force_jupyter": False}
        Console(file=text, width=1000, **plain).print(table)  # type: ignore[arg-type]
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def markdown(self, caption: str) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)

        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(escaped, cells))} |\n"

        rule = "|---" * self.labels + "|--:" * (len(self.headings) - self.labels) + "|\n"
        return "".join(
            [line(self.headings), rule, *map(line, self.rows), f"\n{escaped(caption)}\n"]
        )

    def latex(self, caption: str) -> str:
        """It needs the package booktabs."""

        def line(cells: list[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells) + r" \\"

        columns = "l" * self.labels + "r" * (len(self.headings) - self.labels)
        top = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(self.headings), r"\midrule"]
        words = caption.translate(str.maketrans(LATEX))
        below = [rf"\multicolumn{{{len(columns)}}}{{l}}{{{words}}} \\", r"\end{tabular}", ""]
        return "\n".join([*top, *map(line, self.rows), r"\bottomrule", *below])
