"""A paper's table in Markdown, in LaTeX and for a page."""

import math
from itertools import groupby
from typing import Any

from graphattack_env.evaluation.grid import latex_text, markdown_text
from graphattack_env.evaluation.paper_table import PaperTable, Score


def as_markdown(table: PaperTable) -> str:
    lines = [
        _markdown_row([markdown_text(heading) for heading in _flat_headings(table)]),
        "|---" * len(table.corner) + "|--:" * len(table.columns) + "|",
    ]
    for names, (_, scores) in zip(_without_repeats(table), table.rows, strict=True):
        lines.append(_markdown_row([*map(markdown_text, names), *map(_markdown_score, scores)]))
    return "\n".join([*lines, "", markdown_text(table.caption)]) + "\n"


def as_latex(table: PaperTable) -> str:
    """A whole float, for `\\input`. It needs the packages booktabs and graphicx."""
    lines = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        r"\caption{" + latex_text(table.caption) + "}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # only ever smaller
        r"\begin{tabular}{" + "l" * len(table.corner) + "c" * len(table.columns) + "}",
        r"\toprule",
        *_latex_headings(table),
    ]
    for place, names in enumerate(_without_repeats(table)):
        if place == 0 or (len(names) > 1 and names[0]):
            lines.append(r"\midrule")
        scores = table.rows[place][1]
        lines.append(_latex_row([*map(latex_text, names), *map(_latex_score, scores)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}"]) + "\n"


def for_page(table: PaperTable) -> dict[str, Any]:
    """Plain text for the macro `paper_table`. Each score comes with whether it is the best."""
    rows = [
        (names, [(_plain_score(score), score.is_best) for score in scores])
        for names, (_, scores) in zip(_without_repeats(table), table.rows, strict=True)
    ]
    headings, labels = _flat_headings(table), len(table.corner)
    return {"headings": headings, "labels": labels, "rows": rows, "caption": table.caption}


def _flat_headings(table: PaperTable) -> list[str]:
    return [*table.corner, *(", ".join(levels) for levels in table.columns)]


def _without_repeats(table: PaperTable) -> list[list[str]]:
    """The names of each row, with blanks for the first ones that the row above has too."""
    shown, above = [], [None] * len(table.corner)
    for names, _ in table.rows:
        is_repeat = [names[: i + 1] == above[: i + 1] for i in range(len(names))]
        shown.append(
            ["" if repeat else name for name, repeat in zip(names, is_repeat, strict=True)]
        )
        above = names  # type: ignore[assignment]
    return shown


def _latex_headings(table: PaperTable) -> list[str]:
    """A line for each level. A heading of an upper one spans its columns."""
    lines, blanks = [], [""] * len(table.corner)
    for level in range(len(table.columns[0]) - 1):
        cells, rules, first = [], [], len(blanks) + 1
        for heading, columns in groupby(column[: level + 1] for column in table.columns):
            span = len(list(columns))
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(heading[-1])}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
        lines += [_latex_row([*blanks, *cells]), " ".join(rules)]
    lowest = [*table.corner, *(column[-1] for column in table.columns)]
    return [*lines, _latex_row([latex_text(heading) for heading in lowest])]


def _markdown_score(score: Score) -> str:
    return _plain_score(score, around_mean="**" if score.is_best else "")


def _plain_score(score: Score, around_mean: str = "") -> str:
    if math.isnan(score.mean):
        return score.status
    mean = f"{around_mean}{score.mean:.1f}{around_mean}"
    interval = "" if math.isnan(score.interval) else f" ± {score.interval:.1f}"
    return mean + interval + "†" * score.lacks_adaptive_attack + _remarks(score)


def _latex_score(score: Score) -> str:
    if math.isnan(score.mean):
        return score.status
    mean = rf"\textbf{{{score.mean:.1f}}}" if score.is_best else f"{score.mean:.1f}"
    small = "" if math.isnan(score.interval) else rf"\,$\pm$\,{score.interval:.1f}"
    small += r"$^\dagger$" * score.lacks_adaptive_attack + _remarks(score)
    return rf"{mean}{{\scriptsize{small}}}" if small else mean


def _remarks(score: Score) -> str:
    certified = "" if math.isnan(score.certified) else f" ({score.certified:.1f})"
    return certified + (f", {score.status}" if score.status else "")


def _markdown_row(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
