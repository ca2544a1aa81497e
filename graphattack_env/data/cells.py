"""A delimited text file as a table of text, with nothing converted."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.data.text import Text, listed, shortened

SAMPLE_LINES = 200  # from which the separator and the width are guessed
TITLE_ROWS = 10  # a header is looked for in this many rows
COMMENT = re.compile(
    r"\s*$"  # a blank line
    r"|[#%]+(\s|$)|%%"  # but not an id such as #hashtag
    r"|%(sym|asym|bip)\b"  # the first line of KONECT
    r"|sep=.$"  # the first line of Excel
)
Column = str | int | None  # a name, or a number from 1 where there is no header


def plain_name(name: Any) -> str:
    """A column's name without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def counts_from_zero(cells: list[str]) -> bool:
    """Whether cells read 0, 1, 2, which is how pandas writes the header of unnamed columns."""
    return cells == [str(number) for number in range(len(cells))]


class Table:
    """Trimmed cells, indexed by line number. Columns are called 1, 2, 3 until they get a header."""

    def __init__(self, file: Text, separator: str | None, decimal: str | None = None) -> None:
        self.path = file.path
        self.decimal = decimal
        self.notes = list(file.notes)
        head = file.content.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
        self.comments = list(itertools.takewhile(COMMENT.match, head))
        sample = [line for line in head[len(self.comments) :] if line.strip()]
        marks = separator or ',;|"'
        if not any(line.strip(f"{marks} \t") for line in sample):
            hint = "; if its marks are names, say separator=" if sample and not separator else ""
            raise ValueError(f"{self.path} holds no rows{hint}")
        self.separator = separator or self._likely_separator(sample)
        below_comments = file.content.split("\n", len(self.comments))[-1]
        self.rows = self._split(below_comments, sample)
        self.titles: dict[int, str] = {}  # the first cell of each line above the table
        self.taken: list[str] = []  # the columns that have a purpose
        self.has_names = False

    def _likely_separator(self, sample: list[str]) -> str:
        """The character that splits the most lines. A space stands for any whitespace."""
        lines = [re.sub(r'"[^"]*"', "q", line) for line in sample]  # quoted text splits nothing
        lines_with = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
        most = max(lines_with.values())
        if most < len(lines) / 2:
            return " "
        best = [mark for mark, count in lines_with.items() if count == most]
        if "\t" in best:
            return " " if _mixes_tabs_and_spaces(lines) else "\t"
        commas_are_decimal = not re.search(r"(?<!\d),|,(?!\d)", "\n".join(lines))
        if len(best) == 1 or (best == [";", ","] and commas_are_decimal):
            return best[0]
        raise ValueError(f"{self.path}: any of {best} could split the cells. Say separator=")

    def _split(self, text: str, sample: list[str]) -> pd.DataFrame:
        spaces = self.separator == " "
        width = max(len(line.split(None if spaces else self.separator)) for line in sample)
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                cells = pd.read_csv(
                    io.BytesIO(text.encode()),
                    sep=r"\s+" if spaces else self.separator,
                    names=[str(number + 1) for number in range(width)],
                    index_col=False,
                    dtype=object,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=self.separator != "\t",
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(f"cannot read {self.path}: {shortened(error)}") from None
        trimmed = _trimmed(cells.to_numpy())
        line_numbers = cells.index + len(self.comments) + 1
        rows = pd.DataFrame(trimmed, index=line_numbers, columns=cells.columns, dtype=object)
        is_filled = trimmed != ""
        return rows.loc[is_filled.any(axis=1), is_filled.any(axis=0)]

    def widths(self) -> pd.Series:
        """How many cells of each row are not blank."""
        return (self.rows != "").sum(axis=1)

    def find_header(self, is_header: Callable[[set[str]], bool]) -> bool:
        """Look in the first rows, and then in the comments above them."""
        width = self.rows.shape[1]
        for line, row in self.rows.head(TITLE_ROWS).iterrows():
            is_title = (row != "").sum() < min(2, width)
            if not is_title and is_header(set(map(plain_name, row))):
                self.use_header(line)
                return True
        for comment in self.comments:
            names = re.split(r"[\s,;|]+", comment.strip("#% \t"))
            one_a_column = len(names) == width and len(set(names)) == width
            has_numbers = any(name.isdigit() for name in names)
            if one_a_column and not has_numbers and is_header(set(map(plain_name, names))):
                self.rows.columns = names
                self.has_names = True
                break
        return self.has_names

    def start_at(self, line: int) -> None:
        """Set the rows above a line aside as titles."""
        above = self.rows.loc[: line - 1]
        self.titles.update(above.iloc[:, 0].to_dict())
        self.rows = self.rows.loc[line:]

    def use_header(self, line: int) -> None:
        self.start_at(line)
        header = self.rows.loc[line]
        self.rows = self.rows.iloc[1:]
        names = header[header != ""]
        last_named = header.index.get_loc(names.index[-1])
        for column in header.index[last_named + 1 :]:
            self.refuse(column, self.rows[column] != "", "makes more cells than the header names")
        self.rows = self.rows[names.index]
        if names.is_unique:
            self.rows.columns = names.tolist()
            self.has_names = not names.str.isdigit().all()
        elif len(names) > 2:  # a bare "node_id node_id" is fine
            twice = names[names.duplicated()].unique()
            raise ValueError(f"{self.path} has two columns named {listed(twice)}")

    def free(self) -> list[str]:
        """The columns that have no purpose yet."""
        return self.rows.columns.difference(self.taken, sort=False).tolist()

    def take(self, name: Column, defaults: Sequence[str] = ()) -> str | None:
        """Claim the column with that name, or else the first with a default name, if any."""
        free = {plain_name(column): column for column in self.free()}
        if name is None:
            found = next((free[default] for default in defaults if default in free), None)
        elif str(name) in self.rows.columns:
            found = str(name)
        elif plain_name(name) in free:
            found = free[plain_name(name)]
        else:
            raise ValueError(f"{self.path} has no column {name!r}, only: {listed(self.free())}")
        if found in self.taken:
            raise ValueError(f"{self.path}: the column {found!r} is named for two purposes")
        if found:
            self.taken.append(found)
        return found

    def refuse(self, column: str, marked: Any, reason: str) -> None:
        """Stop at the first marked row, if there is one."""
        if marked.any():
            line = self.rows.index[marked.argmax()]
            name = shortened(column, 40)
            cell = shortened(self.rows.at[line, column], 40)
            raise ValueError(f"{self.path}, line {line}, column {name}: {cell!r} {reason}")

    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        if self.titles:
            notes.append(f"title lines of {self.path.name} not used: {listed(list(self.titles))}")
        if self.free():
            notes.append(f"columns of {self.path.name} not used: {listed(self.free())}")
        return notes


def _mixes_tabs_and_spaces(lines: list[str]) -> bool:
    """Whether lines with tabs are split by spaces too, rather than having spaces within cells."""
    even_by_words = len({len(line.split()) for line in lines}) == 1
    even_by_tabs = len({line.count("\t") for line in lines}) == 1
    spaced_numbers = all(re.fullmatch(r"[-+.\d\t]+ [-+.\d\s]+", line) for line in lines)
    return even_by_words and (spaced_numbers or not even_by_tabs)


def _trimmed(cells: np.ndarray) -> np.ndarray:
    """Cells without the space around them. For speed, each distinct value is trimmed once."""
    codes, distinct = pd.factorize(cells.ravel())
    trimmed = pd.Index(distinct, dtype=object).str.strip().to_numpy(object)
    return trimmed[codes].reshape(cells.shape)
