"""The goal for a victim that says, before each value, by how much that is typically wrong."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.traits import Mismatch
from graphattack_env.goals.classes import require_no_argument
from graphattack_env.goals.columns import ErrorAbove
from graphattack_env.goals.goal import Outputs

ERROR, VALUE = slice(0, 1), slice(1, 2)


class TypicalError(ErrorAbove):
    """With "typical-error", a value must move by more than its own typical error."""

    name = "typical-error"

    def __init__(self, argument: str, outputs: Outputs) -> None:
        require_no_argument(self.name, argument)
        if outputs.typical_error is None:
            raise Mismatch(f"the goal {self.name} needs a series; say goal='error:T'")
        super().__init__(str(outputs.typical_error), outputs)

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def reached(self, predictions: Any, references: Any) -> Any:
        return (np.abs(predictions - references)[..., VALUE] > references[..., ERROR]).any(axis=-1)

    def named(self, prediction: Any) -> Any:
        return super().named(self.scores(prediction))

    def as_classes(self, predictions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        return super().as_classes(self.scores(predictions), width)

    def standings(self, outputs: Tensor, references: Tensor) -> Tensor:
        moved = (outputs - references)[..., VALUE]
        beyond = torch.cat([moved, -moved], dim=-1)[..., self.ways] - references[..., ERROR]
        return F.pad(beyond, (1, 0))
