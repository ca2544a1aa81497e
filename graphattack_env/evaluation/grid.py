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
    "†": r"$\dagger$",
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
        word_columns = _filled_columns(words)
        headings = word_columns + _filled_columns(numbers)
        rows = []
        for row_words, row_numbers in zip(words, numbers, strict=True):
            cells = row_words | row_numbers
            rows.append([_on_one_line(cells.get(name, "")) for name in headings])
        return cls(headings, rows, labels=len(word_columns))

    def terminal(self) -> str:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, name in enumerate(self.headings):
            table.add_column(name, justify="left" if column < self.labels else "right")
        for row in self.rows:
            table.add_row(*row)
        text = io.StringIO()
        console = Console(
            file=text,
            width=1000,
            markup=False,
            emoji=False,
            force_terminal=False,
            force_jupyter=False,
        )
        console.print(table)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def markdown(self, caption: str) -> str:
        number_columns = len(self.headings) - self.labels
        lines = [
            _markdown_row(self.headings),
            "|---" * self.labels + "|--:" * number_columns + "|",
            *map(_markdown_row, self.rows),
            "",
            markdown_text(caption),
        ]
        return "\n".join(lines) + "\n"

    def latex(self, caption: str) -> str:
        """It needs the package booktabs."""
        width = len(self.headings)
        alignment = "l" * self.labels + "r" * (width - self.labels)
        lines = [
            r"\begin{tabular}{" + alignment + "}",
            r"\toprule",
            _latex_row(self.headings),
            r"\midrule",
            *map(_latex_row, self.rows),
            r"\bottomrule",
            r"\multicolumn{" + str(width) + "}{l}{" + latex_text(caption) + r"} \\",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _filled_columns(rows: list[dict[str, str]]) -> list[str]:
    """The keys of the first row for which some row has text."""
    return [name for name in rows[0] if any(row.get(name) for row in rows)]


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _on_one_line(text))


def _markdown_row(cells: list[str]) -> str:
    return "| " + " | ".join(map(markdown_text, cells)) + " |"


def latex_text(text: str) -> str:
    return _on_one_line(text).translate(str.maketrans(LATEX))


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(latex_text, cells)) + r" \\"
