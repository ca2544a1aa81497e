"""From labels as they were supplied to numbered classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_CLASSES = 1000
FEW_CLASSES, MANY_CLASSES = 20, 100


class Labels(NamedTuple):
    y: np.ndarray  # an index into `classes`, or -1
    classes: tuple[object, ...]
    notes: tuple[str, ...] = ()


def encode_labels(
    labels: np.ndarray | None, cases: int, indexed: bool, confirmed: int | None
) -> Labels:
    """`indexed` labels are a model's output columns. `confirmed` is the user's count of classes."""
    if labels is None:
        return Labels(np.full(cases, -1), ())
    if labels.shape != (cases,):
        raise ValueError(f"expected {cases:,} labels, one a case, not shape {labels.shape}")
    codes, found = pd.factorize(pd.Series(labels).infer_objects(), sort=True)
    classes, numeric = found.tolist(), found.dtype.kind in "iuf"
    if found.dtype.kind == "f":
        if any(value % 1 for value in classes):
            raise ValueError("labels must be classes, but some are fractions")
        classes = [int(value) for value in classes]
    sizes = np.bincount(codes[codes >= 0])
    if indexed and numeric and classes not in ([], [-1, 1]):
        codes = np.where(codes < 0, -1, np.maximum(np.array(classes)[codes], -1))
        classes = range(classes[-1] + 1)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"the labels name {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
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
            f"classes. Choose another label, or say classes={count} if they are classes"
        )
    return (f"each of {count:,} distinct labels is taken for a class",) if numeric else ()
