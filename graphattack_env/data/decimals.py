"""Numbers in a table, written with a decimal point or a decimal comma."""

import re

import numpy as np
import pandas as pd

from graphattack_env.data.cells import Table

TRUTH = {"true": "1", "false": "0"}
NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "<na>", "-", "?")
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]?\s?"  # a sign or an accountant's bracket, and a currency
    r"[.,]?\d[\d.,'\s]*"  # digits, with any marks between them
    r"([eE][-+]?\d+)?"
    r"\s?[%€)]?"
    r"|true|false",
    re.IGNORECASE,
)
IN_THOUSANDS = r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"  # 1,234,567.8


def looks_numeric(column: pd.Series) -> bool:
    """Whether most cells are meant as numbers, however they are written."""
    sample = [cell for cell in column.head(1000) if cell and cell.casefold() not in NOT_AVAILABLE]
    numbers = [cell for cell in sample if NUMBER_LIKE.fullmatch(cell)]
    return len(numbers) > len(sample) / 2


def read_finite(table: Table, cells: pd.DataFrame, reason: str) -> np.ndarray:
    """As `read_numbers`, but the first cell that is no number is refused with the reason."""
    values = read_numbers(table, cells)
    _refuse_cells(table, cells, ~np.isfinite(values), reason)
    return values


def read_numbers(table: Table, cells: pd.DataFrame) -> np.ndarray:
    """Some columns of a table as floats, with NaN for a cell that is no number."""
    decimal = table.decimal
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    # Each distinct text is read once, and `codes` puts the results back in the cells.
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
        doubtful = np.isfinite(with_point) & (with_point != with_comma)
        reason = "can be read two ways. Say decimal='.' or decimal=','"
        _refuse_cells(table, cells, doubtful[codes], reason)
    return with_point[codes]


def _refuse_cells(table: Table, cells: pd.DataFrame, marked: np.ndarray, reason: str) -> None:
    for column, in_column in zip(cells.columns, marked.T, strict=True):
        table.refuse(column, in_column, reason)


def _points_are_evident(texts: pd.Series, separator: str) -> bool:
    """Where 1.000 means a thousand, cells are split by semicolons, or 900 has no point."""
    if separator == ";" or texts.str.contains(",").any():
        return False
    return separator == "," or not texts.str.fullmatch(r"-?\d+").any()


def _as_floats(texts: pd.Series) -> np.ndarray:
    in_thousands = texts.str.fullmatch(IN_THOUSANDS).astype(bool)
    without_marks = texts[in_thousands].str.replace(r"[,' ]", "", regex=True)
    return pd.to_numeric(texts.mask(in_thousands, without_marks), errors="coerce").to_numpy(float)
