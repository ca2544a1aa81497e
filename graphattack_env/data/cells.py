"""A delimited text file as a table of text, with nothing converted."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from graphattack_env.data.text import Text, listed, shortened

SAMPLE_LINES, TITLE_ROWS = 200, 10
COMMENT = re.compile(r"\s*$|[#%]+(\s|$)|%%|%(sym|asym|bip)\b|sep=.$")
Column = str | int | None  # a name, or a number from 1 where there is no header


def plain_name(name: Any) -> str:
    """A column's name without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


class Table:
    """Trimmed cells, indexed by line number. Columns are called 1, 2, 3 until they get a header."""

    def __init__(self, file: Text, separator: str | None, decimal: str | None = None) -> None:
        self.path, self.decimal, self.notes = file.path, decimal, list(file.notes)
        head = file.content.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
        self.comments = list(itertools.takewhile(COMMENT.match, head))
        sample = [line for line in head[len(self.comments) :] if line.strip()]
        if not any(line.strip(',;|" \t') for line in sample):
            raise ValueError(f"{self.path} holds no rows")
        self.separator = separator or self._likely_separator(sample)
        self.rows = self._split(file.content.split("\n", len(self.comments))[-1], sample)
        self.titles: dict[int, str] = {}  # the first cell of each line above the table
        self.taken: list[str] = []  # the columns that have a purpose
        self.has_names = False

    def _likely_separator(self, sample: list[str]) -> str:
        """The character that splits the most lines. A space stands for any whitespace."""
        lines = [re.sub(r'"[^"]*"', "q", line) for line in sample]
        splits = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
        best = [mark for mark, count in splits.items() if count == max(splits.values())]
        if 2 * splits[best[0]] < len(lines):
            return " "
        if best[0] == "\t":
            even_by_words = len({len(line.split()) for line in lines}) == 1
            even_by_tabs = len({line.count("\t") for line in lines}) == 1
            spaced_numbers = all(re.fullmatch(r"[-+.\d\t]+ [-+.\d\s]+", line) for line in lines)
            return " " if even_by_words and (spaced_numbers or not even_by_tabs) else "\t"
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
        codes, values = pd.factorize(cells.to_numpy().ravel())  # to trim each value only once
        trimmed = pd.Index(values, object).str.strip().to_numpy(object)[codes].reshape(cells.shape)
        cells = pd.DataFrame(trimmed, cells.index + len(self.comments) + 1, cells.columns, object)
        return cells.loc[(trimmed != "").any(axis=1), (trimmed != "").any(axis=0)]

    def find_header(self, is_header: Callable[[set[str]], bool]) -> bool:
        """Look in the first rows, and then in the comments above them."""
        width = self.rows.shape[1]
        for line, row in self.rows.head(TITLE_ROWS).iterrows():
            if (row != "").sum() >= min(2, width) and is_header(set(map(plain_name, row))):
                self.use_header(line)
                return True
        for comment in self.comments:
            names = re.split(r"[\s,;|]+", comment.strip("#% \t"))
            could_name = len(set(names)) == width == len(names) and not any(map(str.isdigit, names))
            if could_name and is_header(set(map(plain_name, names))):
                self.rows.columns, self.has_names = names, True
                break
        return self.has_names

    def start_at(self, line: int) -> None:
        self.titles |= self.rows.loc[: line - 1].iloc[:, 0].to_dict()
        self.rows = self.rows.loc[line:]

    def use_header(self, line: int) -> None:
        self.start_at(line)
        header, self.rows = self.rows.loc[line], self.rows.iloc[1:]
        names = header[header != ""]
        for column in header.loc[names.index[-1] :].index[1:]:
            self.refuse(column, self.rows[column] != "", "makes more cells than the header names")
        self.rows = self.rows[names.index]
        if names.is_unique:
            self.rows.columns, self.has_names = names.tolist(), not names.str.isdigit().all()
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
        elif (found := str(name) if str(name) in self.rows else free.get(plain_name(name))) is None:
            raise ValueError(f"{self.path} has no column {name!r}, only: {listed(self.free())}")
        if found in self.taken:
            raise ValueError(f"{self.path}: the column {found!r} is named for two purposes")
        self.taken += [found] if found else []
        return found

    def refuse(self, column: str, marked: Any, reason: str) -> None:
        """Stop at the first marked row, if there is one."""
        if marked.any():
            line = self.rows.index[marked.argmax()]
            name, cell = shortened(column, 40), shortened(self.rows.at[line, column], 40)
            raise ValueError(f"{self.path}, line {line}, column {name}: {cell!r} {reason}")

    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        for what, left_out in (("title lines", list(self.titles)), ("columns", self.free())):
            if left_out:
                notes.append(f"{what} of {self.path.name} not used: {listed(left_out)}")
        return notes
