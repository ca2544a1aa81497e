"""Node ids that come as text: their spelling, their order and their type."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphattack_env.data.text import listed

NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]\d+)?")
WHOLE_NUMBER = re.compile(r"[+-]?\d{1,99}")
PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,99}")
# As pandas, R and NumPy write whole floats. 1.000 is left out, as it may be a thousand.
WHOLE_FLOAT = re.compile(r"-?\d+\.(?!000$)0+|\de\+\d\d|\d\.\d{18}e\+\d\d")


@dataclass(frozen=True)
class EdgeList:
    ids: np.ndarray  # the distinct ids, as text
    edges: np.ndarray  # (2, entries): positions in `ids`
    weights: np.ndarray | None = None
    features: np.ndarray | None = None  # (entries, columns)


def without_decimals(ids: np.ndarray) -> np.ndarray:
    """Write 1.0 as 1, if all ids are whole numbers that a float holds exactly."""
    plain = ids.copy()
    for position, name in enumerate(ids):
        if WHOLE_FLOAT.fullmatch(name) and _is_exact_integer(float(name)):
            plain[position] = str(int(float(name)))
        elif not WHOLE_NUMBER.fullmatch(name):
            return ids
    return plain


def _is_exact_integer(value: float) -> bool:
    return value.is_integer() and abs(value) < 2**53


def in_order(ids: Collection[str]) -> list[str]:
    """By value if all are whole numbers, with 07 before 7, and otherwise as text."""
    as_text = sorted(ids)
    if all(map(WHOLE_NUMBER.fullmatch, ids)):
        return sorted(as_text, key=int)
    return as_text


def typed(ids: Sequence[str]) -> list[Any]:
    """Ints if all ids are plain ones, so that 007 stays as it is."""
    if all(map(PLAIN_INT.fullmatch, ids)):
        return [int(name) for name in ids]
    return list(ids)


def check_spelling(path: Path, known: Sequence[str], others: Sequence[str]) -> None:
    """Ids that differ only in form are probably one node, unless a node table knows both."""
    if not len(others):
        return
    spellings = {_loosely(name): name for name in known}
    for name in others:
        first = spellings.setdefault(_loosely(name), name)
        if first != name:
            raise ValueError(
                f"{path} has the ids {listed([first, name])}, which differ only in letter case or "
                "form. Spell one node one way, or list both in a node table"
            )


def _loosely(name: str) -> str:
    """An id without letter case, Unicode variants or a trailing .0."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^(\d+)\.0+$", r"\1", folded)
