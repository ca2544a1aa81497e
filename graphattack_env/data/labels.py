"""From labels as they were supplied to numbered classes, or to a row of numbers for each case."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from graphattack_env.core.label_kinds import LabelKind

AS_VALUES = "If they are values to predict, say label_kind='values'"
MAX_CLASSES = 1000
FEW_CLASSES, MANY_CLASSES = 20, 100


class Labels(NamedTuple):
    y: np.ndarray  # an index into `classes`, or -1
    classes: tuple[object, ...]
    notes: tuple[str, ...] = ()
    kind: LabelKind = LabelKind.CLASSES
    values: np.ndarray | None = None  # see `Dataset`


def encode_labels(
    labels: np.ndarray | None, cases: int, indexed: bool, confirmed: int | None, stated: str | None
) -> Labels:
    """`indexed` labels are a model's outputs. The user may have `confirmed` the number of classes,
    or `stated` the kind of label.
    """
    if labels is None:
        return Labels(np.full(cases, -1), (), kind=LabelKind(stated or LabelKind.CLASSES))
    if labels.ndim not in (1, 2) or len(labels) != cases:
        raise ValueError(f"expected {cases:,} labels, one a case, not shape {labels.shape}")
    table = labels.reshape(cases, -1)
    kind = LabelKind(stated or _evident_kind(table, indexed))
    if kind != LabelKind.CLASSES:
        return _as_columns(table, kind)
    if table.shape[1] == 1:
        return _as_classes(table[:, 0], indexed, confirmed)
    if not _is_one_hot(table):
        raise ValueError(f"labels of shape {table.shape} are not one class a case")
    return _as_classes(np.where(table.any(axis=1), table.argmax(axis=1), -1), True, confirmed)


def _evident_kind(table: np.ndarray, indexed: bool) -> LabelKind:
    """A fraction among the labels of a text file is more likely a slip than a value."""
    if table.shape[1] > 1:
        numbers = _as_numbers(table)
        if _is_one_hot(numbers):
            return LabelKind.CLASSES
        return LabelKind.MULTI_LABEL if _says_yes_or_no(numbers) else LabelKind.VALUES
    has_fractions = (
        table.dtype.kind == "f" and (np.isinf(table) | (np.nan_to_num(table) % 1 > 0)).any()
    )
    return LabelKind.VALUES if indexed and has_fractions else LabelKind.CLASSES


def _is_one_hot(table: np.ndarray) -> bool:
    return bool(np.isin(table, (0, 1)).all() and (table.sum(axis=1) <= 1).all())


def _says_yes_or_no(numbers: np.ndarray) -> bool:
    return bool((np.isin(numbers, (0, 1)) | np.isnan(numbers)).all())


def _as_numbers(table: np.ndarray) -> np.ndarray:
    try:
        return table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"labels that are not classes must be numbers: {error}") from None


def _as_columns(table: np.ndarray, kind: LabelKind) -> Labels:
    """NaN is a gap, and a case without any number has no label."""
    values = _as_numbers(table)
    if kind == LabelKind.MULTI_LABEL and not _says_yes_or_no(values):
        raise ValueError("multi-label labels must each be 0 or 1, or NaN where they are unknown")
    if np.isinf(values).any():
        raise ValueError("a label is infinite")
    y = np.where(np.isnan(values).all(axis=1), -1, 0)
    return Labels(y, tuple(range(values.shape[1])), (), kind, values)


def _as_classes(labels: np.ndarray, indexed: bool, confirmed: int | None) -> Labels:
    codes, found = pd.factorize(pd.Series(labels).infer_objects(), sort=True)
    classes, numeric = found.tolist(), found.dtype.kind in "iuf"
    if found.dtype.kind == "f":
        if any(value % 1 for value in classes):
            raise ValueError(f"labels must be classes, but some are fractions. {AS_VALUES}")
        classes = [int(value) for value in classes]
    sizes = np.bincount(codes[codes >= 0])
    if indexed and numeric and classes not in ([], [-1, 1]):
        codes = np.where(codes < 0, -1, np.maximum(np.array(classes)[codes], -1))
        classes = range(classes[-1] + 1)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"the labels name {len(classes):,} classes; the limit is {MAX_CLASSES:,}. {AS_VALUES}"
        )
    if confirmed is not None and confirmed != len(classes):
        raise ValueError(f"classes={confirmed!r}, but the labels name {len(classes):,}")
    notes = () if confirmed else _doubts(sizes, numeric, indexed)
    return Labels(codes.astype(np.int64), tuple(classes), notes)


def _doubts(sizes: np.ndarray, numeric: bool, indexed: bool) -> tuple[str, ...]:
    """Counts and names make poor classes. Refuse labels that look like them, and note the rest."""
    count = len(sizes)
    if count <= FEW_CLASSES:
        return ()
    mostly_rare = np.median(sizes) <= 2
    if not indexed and (mostly_rare or (numeric and count > MANY_CLASSES)):
        raise ValueError(
            f"the labels have {count:,} distinct values, and look like counts or names rather than "
            f"classes. Choose another label, or say classes={count} if they are classes. "
            f"{AS_VALUES}"
        )
    return (f"each of {count:,} distinct labels is taken for a class",) if numeric else ()
