"""Goals for a victim whose output columns each stand alone: several labels, or values.

A prediction has one entry for each column. Outcome 0 is that the attack fails, and each other
outcome is one way to win.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.goals.classes import number_of, require_no_argument
from graphattack_env.goals.goal import Goal, Outputs

MOST_AIMED_COLUMNS = 4


class ColumnGoal(Goal):
    def scores(self, outputs: Any) -> Any:
        return outputs[..., -len(self.names) :]

    def reachable(self, references: np.ndarray, width: int) -> np.ndarray:
        return np.ones(references.shape[:-1], bool)

    def wanted(self, references: Any, outcomes: Any) -> Any:
        return outcomes > 0


class AnyLabel(ColumnGoal):
    """For multi-label outputs: any label must change. A case is right if all its labels are."""

    name = "misclassify"

    def __init__(self, argument: str, outputs: Outputs) -> None:
        super().__init__(argument, outputs)
        self.watched = self._watched(argument)

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(outputs) > (self.cut or 0)

    def reached(self, predictions: Any, references: Any) -> Any:
        return (predictions != references)[..., self.watched].any(axis=-1)

    def is_right(self, predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return ((predictions == truth) | np.isnan(truth))[..., self.watched].all(axis=-1)

    def named(self, prediction: Any) -> Any:
        """The labels that it has. One that is not known stands as `(name, None)`."""
        entries = zip(self.names, prediction.tolist(), strict=True)
        return tuple(name if has == 1 else (name, None) for name, has in entries if has != 0)

    def as_classes(self, predictions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """By the watched label that divides the cases most evenly."""
        watched = predictions[:, self.watched]
        labels = watched[:, watched.std(axis=0).argmax()].astype(np.int64)
        return labels, labels[:, None] != np.arange(2)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        distances = np.abs(self.scores(outputs) - (self.cut or 0))[:, self.watched]
        return np.tanh(distances.min(axis=1) / 2)

    def standings(self, outputs: Tensor, references: Tensor) -> Tensor:
        above = self.scores(outputs) - (self.cut or 0)
        return F.pad(torch.where(references.bool(), -above, above)[..., self.watched], (1, 0))

    def _watched(self, argument: str) -> list[int]:
        require_no_argument(self.name, argument)
        return list(range(len(self.names)))


class OneLabel(AnyLabel):
    """With "label:NAME", that label must change, and no other counts."""

    name = "label"

    def _watched(self, argument: str) -> list[int]:
        return [number_of(argument, self.names)]


class ForceLabel(OneLabel):
    """With "class:NAME", a case that lacks that label must get it."""

    name = "class"

    def reached(self, predictions: Any, references: Any) -> Any:
        return super().reached(predictions, references) & self.reachable(references, 0)

    def reachable(self, references: np.ndarray, width: int) -> np.ndarray:
        return references[..., self.watched[0]] == 0


class ErrorAbove(ColumnGoal):
    """With "error:T", some value must move by more than T from its clean prediction."""

    name = "error"
    ways = slice(None)  # those that count, of each value up and then each down

    def __init__(self, argument: str, outputs: Outputs) -> None:
        super().__init__(argument, outputs)
        try:
            self.tolerance = float(argument)
        except ValueError:
            self.tolerance = math.nan
        if not 0 < self.tolerance < math.inf:
            raise ValueError(
                f"the goal error needs a number above 0, as in 'error:0.5', not {argument!r}"
            )

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(outputs)

    def reached(self, predictions: Any, references: Any) -> Any:
        return (np.abs(predictions - references) > self.tolerance).any(axis=-1)

    def is_right(self, predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.ones(predictions.shape[:-1], bool)

    def named(self, prediction: Any) -> Any:
        values = tuple(None if math.isnan(value) else value for value in prediction.tolist())
        return values[0] if len(values) == 1 else values

    def as_classes(self, predictions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether the first value lies above its median."""
        labels = (predictions[:, 0] > np.median(predictions[:, 0])).astype(np.int64)
        return labels, labels[:, None] != np.arange(2)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        return np.zeros(len(outputs))

    def standings(self, outputs: Tensor, references: Tensor) -> Tensor:
        moved = self.scores(outputs) - references
        return F.pad(torch.cat([moved, -moved], dim=-1)[..., self.ways] - self.tolerance, (1, 0))

    def aims(self) -> Sequence[Goal]:
        """Each value up and each down, or if they are many, all up and all down."""
        count = len(self.names)
        width = 1 if count <= MOST_AIMED_COLUMNS else count
        twins = [copy.copy(self) for _ in range(2 * count // width)]
        for place, twin in enumerate(twins):
            twin.ways = slice(place * width, (place + 1) * width)
        return twins

    def margin_unit(self, typical_lead: float) -> float:
        return self.tolerance
