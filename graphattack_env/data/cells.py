"""A delimited text file as a grid of text, with nothing converted and nothing guessed away."""

import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

SAMPLE_LINES = 200
COMMENT = re.compile(r"[#%]+(\s|$)|%%|sep=.$")


def read_cells(path: Path) -> pd.DataFrame:
    """Trimmed cells, indexed by line number. Leading comments and empty rows are left out."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = [line.strip("\r\n") for line in itertools.islice(file, SAMPLE_LINES)]
        preamble = itertools.takewhile(lambda line: not line.strip() or COMMENT.match(line), head)
        skip = len(list(preamble))
        sample = [line for line in head[skip:] if line.strip()]
        if not sample:
            raise ValueError(f"{path} holds no rows")
        separator, width = _dialect(path, sample)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                path,
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                index_col=False,
                skiprows=skip,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=separator != "\t",
                encoding="utf-8-sig",
            )
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8 ({error.reason})") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"cannot read {path}: {str(error).strip()}") from None
    cells.index += skip + 1
    cells = cells.apply(_trimmed)
    if separator == " " and all(line.rstrip().endswith("}") for line in sample):
        cells = cells.iloc[:, :2]  # networkx ends each line with the edge's attributes
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        raise ValueError(f"{path} holds no rows")
    return cells.set_axis(range(cells.shape[1]), axis=1)


def _dialect(path: Path, sample: list[str]) -> tuple[str, int]:
    """The separator that splits the most lines, and the most cells that it gives."""
    bare = [re.sub(r'"[^"]*"', "q", line) for line in sample]
    lines = {separator: sum(separator in line for line in bare) for separator in "\t;|,"}
    most = max(lines.values())
    if 2 * most < len(sample) or all(line.rstrip().endswith("}") for line in sample):
        return " ", max(len(line.split()) for line in sample)
    best = [separator for separator, count in lines.items() if count == most]
    decimal_commas = best == [";", ","] and not any(
        re.search(r"(?<!\d),|,(?!\d)", line) for line in bare
    )
    if len(best) > 1 and best[0] != "\t" and not decimal_commas:
        raise ValueError(
            f"{path}: both {best[0]!r} and {best[1]!r} could separate the cells; add a header"
        )
    return best[0], max(line.count(best[0]) for line in sample) + 1


def _trimmed(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)  # an id comes many times, and is trimmed once
    return pd.Series(values.str.strip().to_numpy(object)[codes], column.index, object)


def plain_name(name: Any) -> str:
    """A column's name without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def under_header(path: Path, cells: pd.DataFrame, line: int) -> pd.DataFrame:
    """The rows below a line, in columns that the line names."""
    names, body = cells.loc[line], cells.loc[line + 1 :]
    named = (names != "").to_numpy()
    last = named.nonzero()[0][-1]
    if (beyond := (body.iloc[:, last + 1 :] != "").any(axis=1)).any():
        raise ValueError(f"{path}, line {beyond.idxmax()}: more cells than the header has names")
    if (twice := names[named].duplicated()).any():
        raise ValueError(f"{path} has two columns named {names[named][twice].iloc[0]!r}")
    return body.loc[:, named].set_axis(names[named].tolist(), axis=1)
