"""Turning whatever a model returns into logits."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

LOGITS, PROBABILITIES, LABELS, VALUES = "logits", "probabilities", "labels", "values"
WRAP_IT = "Wrap it in a function that returns the scores alone"


class UnusableModel(ValueError):
    """A model about which no honest figure can be given."""


class WrongShape(UnusableModel):
    """Its output has no row for each case. Called in another way, it might."""


@dataclass(frozen=True)
class OutputForm:
    """A model with one column of logits or probabilities scores the second of two classes."""

    kind: str = LOGITS
    classes: tuple[object, ...] = ()
    part: Any = None  # the index or key of the scores, where the model returns several things
    squashed: bool = False  # every value lies in [0, 1], as after a softmax or a sigmoid
    notes: tuple[str, ...] = ()
    columns: int | None = None  # of the user's own model
    each_alone: bool = False  # each column is a label of its own, and not a rival of the others
    threshold: float | None = None  # at which an alarm's score decides, unless the user gives one

    @property
    def of_scores(self) -> "OutputForm":
        """The form of the part that holds the scores."""
        return self if self.part is None else replace(self, part=None)

    def values(self, output: Any, rows: int) -> Tensor:
        """A row for each case, as the model gave it."""
        values = self.unchecked(output, rows)
        if values.is_floating_point() and not values.detach().max() < torch.inf:
            raise UnusableModel("the model returns NaN or infinity")
        return values

    def unchecked(self, output: Any, rows: int) -> Tensor:
        """The same without a look at the numbers, which a tracer could not follow."""
        return _as_tensor(output if self.part is None else output[self.part], rows, self.classes)

    def logits(self, output: Any, rows: int) -> Tensor:
        values = self.values(output, rows)
        if self.kind == LABELS:
            return _one_hot(values, len(self.classes))
        if self.kind in (LOGITS, VALUES):
            return as_logits(values)
        values = values.double()
        if not _in_unit_range(values, slack=0.01):
            raise UnusableModel(
                "the model's outputs were read as probabilities, but one lies outside 0 to 1. "
                "Say output='logits'"
            )
        if self.each_alone:
            return as_logits(values.clamp(min=1e-30).log() - (1 - values).clamp(min=1e-30).log())
        if values.shape[1] == 1:
            values = torch.cat([1 - values, values], dim=1)
        return values.clamp(min=1e-30).log()

    def as_returned(self, logits: np.ndarray) -> Any:
        """One case's scores as the model gave them: a number, a tuple, or None for labels."""
        if self.kind == LABELS:
            return None
        scores = logits.astype(float)
        if self.kind == PROBABILITIES:
            scores = expit(scores) if self.each_alone else softmax(scores)
        return scores[-1].item() if 1 in (self.columns, len(scores)) else tuple(scores.tolist())

    @property
    def has_lone_logits(self) -> bool:
        """Whether it returns logits that each decide alone, so that a threshold is one of them."""
        return self.kind == LOGITS and (self.columns == 1 or self.each_alone)

    def cut(self, threshold: float) -> float:
        """The logit at a threshold, which is a lone logit itself and otherwise a probability."""
        if self.kind in (LABELS, VALUES):
            raise ValueError(
                f"threshold needs scores of classes, and the model returns {self.kind}"
            )
        if self.has_lone_logits:
            return threshold
        if not 0 < threshold < 1:
            raise ValueError(
                f"for this model, threshold is a probability between 0 and 1, not {threshold}"
            )
        return math.log(threshold) - math.log(1 - threshold)


def as_logits(values: Tensor) -> Tensor:
    values = values if values.dtype == torch.float64 else values.float()
    values = values.clamp(min=-1e30)  # log-probabilities may reach minus infinity
    return torch.nn.functional.pad(values, (1, 0)) if values.shape[1] == 1 else values


def find_part(output: Any, rows: int, classes: int) -> Any:
    """Which of several returned things holds the scores, or None if there is one thing."""
    if isinstance(output, Mapping):
        parts = dict(output)
    elif isinstance(output, tuple | list) and any(getattr(part, "ndim", 0) for part in output):
        parts = dict(enumerate(output))
    else:
        return None
    tables = {
        key: _as_rows(torch.as_tensor(part), rows)
        for key, part in parts.items()
        if isinstance(part, Tensor | np.ndarray)
    }
    tables = {key: table for key, table in tables.items() if table.shape[:-1] == (rows,)}
    if isinstance(output, list) and len(output) == rows and not tables:  # it lists the rows
        return None
    fitting = [key for key, table in tables.items() if max(2, table.shape[1]) == max(2, classes)]
    fitting = [key for key in tables if key == "logits"] or fitting or list(tables)
    if len(fitting) != 1:
        raise UnusableModel(
            f"the model returns a {type(output).__name__} of which {len(fitting)} parts could be "
            f"its scores. {WRAP_IT}, such as `lambda *inputs: model(*inputs)[0]`"
        )
    return fitting[0]


def recognise(
    form: OutputForm, clean: Iterable[Tensor], stressed: Iterable[Tensor], stated: str | None
) -> OutputForm:
    """Settle the kind from the values for all clean cases, and for some unusual inputs.

    Both are read only as far as is needed: one value out of range shows that they are logits.
    """
    seen = []
    for values in clean:
        seen.append(values)
        if stated != LABELS and not _in_unit_range(values) and not _may_be_labels(values, form):
            return replace(form, kind=stated or LOGITS)
    values, notes = torch.cat(seen), []
    kind = stated or _guess(values, stressed, form)
    if not stated and kind == PROBABILITIES and values.shape[1] == 1:
        notes.append("the model's one output is read as a probability; if not, say output='logits'")
    classes = form.classes
    if kind == LABELS and not classes:
        classes = tuple(range(max(2, int(values.max()) + 1)))
    squashed = kind != LABELS and _in_unit_range(values)
    return replace(form, kind=kind, classes=classes, squashed=squashed, notes=tuple(notes))


def recognise_labels(
    form: OutputForm, clean: Iterable[Tensor], stressed: Iterable[Tensor], stated: str | None
) -> OutputForm:
    """The same for multi-label outputs. Labels of 0 and 1 are read as probabilities."""
    is_squashed = all(map(_in_unit_range, clean)) and all(map(_in_unit_range, stressed))
    kind = LOGITS if stated == LOGITS or not (stated or is_squashed) else PROBABILITIES
    return replace(form, kind=kind, squashed=is_squashed, each_alone=True)


def recognise_values(
    form: OutputForm, clean: Iterable[Tensor], stressed: Iterable[Tensor], stated: str | None
) -> OutputForm:
    if stated not in (None, VALUES):
        raise ValueError(f"the labels are values, so output cannot be {stated!r}")
    return replace(form, kind=VALUES)


def _guess(values: Tensor, stressed: Iterable[Tensor], form: OutputForm) -> str:
    if values.shape[1] > 1:
        sums_to_one = bool(((values.double().sum(1) - 1).abs() < 0.02).all())
        return PROBABILITIES if sums_to_one else LOGITS
    if _may_be_labels(values, form):
        return LABELS
    if not _in_unit_range(values) or not all(map(_in_unit_range, stressed)):
        return LOGITS
    if not values.min() <= 0.5 < values.max() and (values % 1).any():
        raise UnusableModel(
            f"the model's one output lies between {values.min():.3g} and {values.max():.3g} for "
            "every case. Say output='logits' or output='probabilities'"
        )
    return PROBABILITIES


def _may_be_labels(values: Tensor, form: OutputForm) -> bool:
    if values.shape[1] > 1:
        return False
    return not values.is_floating_point() or (len(form.classes) > 2 and not (values % 1).any())


def _in_unit_range(values: Tensor, slack: float = 1e-6) -> bool:
    values = values.detach().double()
    return bool(-slack <= values.min() and values.max() <= 1 + slack)


def _one_hot(values: Tensor, classes: int) -> Tensor:
    whole = values.shape[1] == 1 and not (values.double() % 1).any()
    if not (whole and 0 <= values.min() <= values.max() < classes):
        raise UnusableModel(
            f"the model returns labels outside 0 to {classes - 1}. If they are scores, say "
            "output='logits'"
        )
    return torch.nn.functional.one_hot(values[:, 0].long(), classes).float()


def _as_rows(values: Tensor, rows: int) -> Tensor:
    if values.ndim == 3 and len(values) == 1:  # dense layers add a batch of one
        return values[0]
    if values.ndim < 2:
        return values.reshape((1, -1) if rows == 1 else (-1, 1))
    return values


def _as_tensor(output: Any, rows: int, classes: tuple[object, ...]) -> Tensor:
    if not isinstance(output, Tensor | np.ndarray | np.generic | list | int | float):
        raise UnusableModel(f"the model returns a {type(output).__name__}, not a tensor. {WRAP_IT}")
    if not isinstance(output, Tensor):
        output = np.asarray(output)
        if output.dtype.kind in "OU":
            number = {name: i for i, name in enumerate(classes)}
            output = np.array([number.get(name, -1) for name in output.ravel().tolist()])
    values = _as_rows(torch.as_tensor(output), rows)
    if values.ndim != 2 or len(values) != rows:
        shape = tuple(torch.as_tensor(output).shape)
        raise WrongShape(f"the model returns shape {shape} for {rows:,} cases, not a row each")
    return values
