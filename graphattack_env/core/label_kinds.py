"""What the label of a case can be."""

from enum import StrEnum


class LabelKind(StrEnum):
    CLASSES = "classes"  # one of several
    MULTI_LABEL = "multi-label"  # a yes or a no for each of several
    VALUES = "values"  # one number, or several
