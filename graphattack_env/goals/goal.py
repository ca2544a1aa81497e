"""What the rest of the package asks of a goal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Goal(ABC):
    """A goal about classes says which of them count as a win, and the rest follows.

    A *reference* is the class that an attack starts from: the clean prediction for an attacker, and
    the true label for the judge. Outputs are logits, with the classes along the last axis.
    """

    name: str

    @classmethod
    def parse(cls, argument: str, classes: Sequence[object]) -> "Goal":
        """From what follows the colon in its name."""
        if argument:
            raise ValueError(f"the goal {cls.name} takes nothing after a colon")
        return cls()

    @abstractmethod
    def reached(self, predictions: Any, references: Any) -> Any:
        """Whether each prediction is a win. It works on arrays and tensors, and broadcasts."""

    def predict(self, outputs: Any) -> Any:
        return outputs.argmax(-1)

    def winning(self, references: np.ndarray, classes: int) -> np.ndarray:
        """Which classes would be a win, shape (..., classes)."""
        return self.reached(np.arange(classes), references[..., None])

    def reachable(self, references: np.ndarray, classes: int) -> np.ndarray:
        return np.asarray(self.winning(references, classes).any(axis=-1))

    def margins(self, outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
        """How far the attack is from a win. It is negative once it has won."""
        winning = self.winning(references, outputs.shape[-1])
        best_loss = np.where(winning, -np.inf, outputs).max(axis=-1)
        return best_loss - np.where(winning, outputs, -np.inf).max(axis=-1)

    def lead(self, outputs: Tensor, references: Tensor) -> Tensor:
        """Minus the margin, with gradients. These do not fade on confident cases."""
        winning = self._winning_tensor(outputs, references)
        best_win = outputs.masked_fill(~winning, -torch.inf).amax(-1)
        return best_win - outputs.masked_fill(winning, -torch.inf).amax(-1)

    def gaps(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """For one case, how far each class that would be a win lies behind those that would not."""
        winning = self._winning_tensor(outputs, reference)
        return outputs[~winning].amax() - outputs[winning]

    def cross_entropy(self, outputs: Tensor, references: Tensor) -> Tensor:
        """Minus the log of the chance that the attack fails."""
        winning = self._winning_tensor(outputs, references)
        return -outputs.log_softmax(-1).masked_fill(winning, -torch.inf).logsumexp(-1)

    def _winning_tensor(self, outputs: Tensor, references: Tensor) -> Tensor:
        classes = torch.arange(outputs.shape[-1], device=outputs.device)
        return self.reached(classes, references[..., None])
