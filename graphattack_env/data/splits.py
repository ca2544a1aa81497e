"""Training, validation and test cases."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HELD_OUT = {"node": (0.2, 0.2), "graph": (0.1, 0.2)}  # shares for validation and test
SPELLINGS = (
    ("train", "training"),
    ("val", "valid", "validation", "dev"),
    ("test", "testing"),
)


class Split(NamedTuple):
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def stratified_split(
    y: np.ndarray, task: str, seed: int, shares: tuple[float, float] | None = None
) -> Split:
    """Split the labelled cases, or all cases if none has a label, class by class."""
    cases = np.flatnonzero(y >= 0) if (y >= 0).any() else np.arange(len(y))
    val_share, test_share = shares or HELD_OUT[task]
    test, rest = _draw(cases, y, round(test_share * len(cases)), seed)
    val, train = _draw(rest, y, round(val_share * len(cases)), seed)
    return Split(train, val, test)


def split_from_names(values: Sequence[Any]) -> Split:
    """A split from each case's word for it. A blank leaves the case out."""
    words = pd.Series(values, dtype=object).fillna("").astype(str).str.strip().str.lower()
    strays = set(words) - {"", *(word for spellings in SPELLINGS for word in spellings)}
    if strays:
        raise ValueError(f"a split is train, val, test or blank, not {min(strays)!r}")
    return Split(*(np.flatnonzero(words.isin(spellings)) for spellings in SPELLINGS))


def split_from_masks(masks: Mapping[str, np.ndarray], cases: int) -> tuple[Split, tuple[str, ...]]:
    """A split from a mask or a list of numbers for each part that is given, with its notes."""
    parts, most = [], 1
    for name in Split._fields:
        mask = masks.get(name, np.zeros(0, np.int64))
        if mask.ndim == 2 and cases in mask.shape:
            columns = mask if len(mask) == cases else mask.T
            mask, most = columns[:, 0], max(most, columns.shape[1])
        parts.append(_numbers(name, mask, cases))
    return Split(*parts), (f"the masks hold {most} splits, and the first is used",) * (most > 1)


def is_mask(values: np.ndarray, cases: int) -> bool:
    """Whether an array says yes or no for each case. A list of numbers names none twice."""
    if values.dtype == bool:
        return True
    numbers = values.dtype.kind in "iuf" and values.shape == (cases,)
    return numbers and cases > 2 and bool(np.isin(values, (0, 1)).all())


def _numbers(name: str, values: np.ndarray, cases: int) -> np.ndarray:
    if is_mask(values, cases) or values.dtype == np.uint8:
        if values.shape != (cases,):
            raise ValueError(f"the {name} mask has shape {values.shape}, for {cases:,} cases")
        return np.flatnonzero(values)
    if values.size and not (
        values.ndim == 1 and values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < cases
    ):
        raise ValueError(f"the {name} part must be a mask, or numbers from 0 to {cases - 1:,}")
    return values.astype(np.int64)


def checked_split(given: Split, y: np.ndarray, seed: int) -> Split:
    """The user's split without unlabelled cases, and with missing parts drawn from the rest."""
    together = np.concatenate(given)
    if len(np.unique(together)) < len(together):
        raise ValueError("the train, val and test cases overlap")
    usable = y >= 0 if (y >= 0).any() else np.ones(len(y), bool)
    train, val, test = (cases[usable[cases]] for cases in given)
    rest = np.setdiff1d(np.flatnonzero(usable), together)
    if not len(test):
        test, rest = rest, rest[:0]
    if not len(train):
        train = rest
    if not len(val):
        val, train = _draw(train, y, len(train) // 5, seed)
    return Split(train, val, test)


def _draw(cases: np.ndarray, y: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` cases in which each class has its share, and the others."""
    shuffled = np.random.default_rng(seed).permutation(cases)
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    picked = ((np.arange(count) + 0.5) * len(cases) / max(count, 1)).astype(int)
    return np.sort(by_class[picked]), np.sort(np.delete(by_class, picked))
