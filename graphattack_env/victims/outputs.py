"""Turning whatever a model returns into logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


class UnusableModel(ValueError):
    """A model about which no honest figure can be given."""


@dataclass(frozen=True)
class OutputForm:
    kind: str  # "logits", "probabilities", "one logit", "one probability" or "labels"
    classes: tuple[object, ...]

    @classmethod
    def of(cls, output: Any, rows: int, classes: tuple[object, ...]) -> "OutputForm":
        """Recognise the form from an output on clean data."""
        values = _as_tensor(output, rows, classes)
        in_unit_range = bool(((values >= 0) & (values <= 1)).all())
        if values.shape[1] > 1:
            sums_to_one = bool(((values.sum(1) - 1).abs() < 1e-3).all())
            return cls("probabilities" if in_unit_range and sums_to_one else "logits", classes)
        if not values.is_floating_point() or (len(classes) > 2 and not (values % 1).any()):
            count = max(2, int(values.max()) + 1)
            return cls("labels", classes or tuple(range(count)))
        return cls("one probability" if in_unit_range else "one logit", classes)

    def logits(self, output: Any, rows: int) -> Tensor:
        values = _as_tensor(output, rows, self.classes)
        if self.kind == "labels":
            if not 0 <= values.min() <= values.max() < len(self.classes):
                raise UnusableModel(
                    f"the model returns labels outside 0 to {len(self.classes) - 1}"
                )
            return torch.nn.functional.one_hot(values[:, 0].long(), len(self.classes)).float()
        values = values if values.dtype == torch.float64 else values.float()
        if self.kind == "one logit":
            return torch.cat([torch.zeros_like(values), values], dim=1)
        if self.kind == "one probability":
            values = torch.cat([1 - values, values], dim=1)
        if self.kind == "logits":
            return values.clamp(min=-1e30)  # log-probabilities may reach minus infinity
        return values.double().clamp(min=1e-300).log()


def _as_tensor(output: Any, rows: int, classes: tuple[object, ...]) -> Tensor:
    if not isinstance(output, Tensor | np.ndarray | list | int | float):
        raise UnusableModel(
            f"the model returns a {type(output).__name__}, not a tensor. Wrap it in a function "
            "that returns the scores alone, such as `lambda *inputs: model(*inputs)[0]`"
        )
    if not isinstance(output, Tensor):
        output = np.asarray(output)
        if output.dtype.kind in "OU":
            number = {name: i for i, name in enumerate(classes)}
            output = np.array([number.get(name, -1) for name in output.ravel().tolist()])
    values = torch.as_tensor(output)
    if values.ndim < 2:
        values = values.reshape((1, -1) if rows == 1 else (-1, 1))
    if values.ndim != 2 or len(values) != rows:
        shape = tuple(torch.as_tensor(output).shape)
        raise UnusableModel(f"the model returns shape {shape} for {rows:,} cases, not a row each")
    if values.is_floating_point() and not values.detach().max() < torch.inf:
        raise UnusableModel("the model returns NaN or infinity")
    return values
