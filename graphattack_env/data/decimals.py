"""Numbers in a table, written with a decimal point or a decimal comma."""

import re

import numpy as np
import pandas as pd

from graphattack_env.data.cells import Table

TRUTH = {"true": "1", "false": "0"}
NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "<na>", "-", "?")
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%€)]?|true|false", re.I
)
IN_THOUSANDS = r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"


def looks_numeric(column: pd.Series) -> bool:
    """Whether most cells are meant as numbers, however they are written."""
    sample = [cell for cell in column.head(1000) if cell and cell.casefold() not in NOT_AVAILABLE]
    return 2 * sum(NUMBER_LIKE.fullmatch(cell) is not None for cell in sample) > len(sample)


def read_finite(table: Table, cells: pd.DataFrame, reason: str) -> np.ndarray:
    """As `read_numbers`, but the first cell that is no number is refused with the reason."""
    values = read_numbers(table, cells)
    for column, marked in zip(cells, ~np.isfinite(values).T, strict=True):
        table.refuse(column, marked, reason)
    return values


def read_numbers(table: Table, cells: pd.DataFrame) -> np.ndarray:
    """Some columns of a table as floats, with NaN for a cell that is no number."""
    decimal = table.decimal
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    codes, distinct = pd.factorize(cells.to_numpy(object).ravel())
    codes = codes.reshape(cells.shape)
    texts = pd.Series(distinct, dtype=object).str.normalize("NFKC").str.casefold().replace(TRUTH)
    with_point = _as_floats(texts)
    if decimal == "." or (decimal is None and _points_are_evident(texts, table.separator)):
        return with_point[codes]
    with_comma = _as_floats(texts.str.translate(str.maketrans(".,", ",.")))
    only_point = np.isnan(with_comma) & ~np.isnan(with_point)
    only_comma = np.isnan(with_point) & ~np.isnan(with_comma)
    if decimal == "," or only_comma.sum() > only_point.sum():
        return with_comma[codes]
    if not only_point.any():
        doubtful = (np.isfinite(with_point) & (with_point != with_comma))[codes]
        for column, marked in zip(cells, doubtful.T, strict=True):
            table.refuse(column, marked, "can be read two ways. Say decimal='.' or decimal=','")
    return with_point[codes]


def _points_are_evident(texts: pd.Series, separator: str) -> bool:
    """Where 1.000 means a thousand, cells are split by semicolons, or 900 has no point."""
    if separator == ";" or texts.str.contains(",").any():
        return False
    return separator == "," or not texts.str.fullmatch(r"-?\d+").any()


def _as_floats(texts: pd.Series) -> np.ndarray:
    grouped = texts.str.fullmatch(IN_THOUSANDS).astype(bool)
    texts = texts.mask(grouped, texts[grouped].str.replace(r"[,' ]", "", regex=True))
    return pd.to_numeric(texts, errors="coerce").to_numpy(float)
