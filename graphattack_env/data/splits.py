"""Training, validation and test cases."""

from collections.abc import Sequence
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
