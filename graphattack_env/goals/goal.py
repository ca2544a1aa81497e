"""What the rest of the package asks of a goal."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor


class Outputs(NamedTuple):
    """What a victim's outputs stand for. One column comes behind a column of zeros."""

    names: Sequence[object]  # of the classes, or of the columns
    cut: float | None = None  # the logit at which it decides, if the user gave a threshold
    typical_error: float | None = None  # over all cases, if the victim tells each case's


class Goal(ABC):
    """A goal turns outputs into *standings*: logits of some outcomes, of which it wants some.

    A *reference* is the prediction that an attack starts from. Methods that take outputs or
    predictions broadcast over all leading axes.
    """

    name: str
    scale = 1.0  # by which losses see the standings multiplied

    def __init__(self, argument: str, outputs: Outputs) -> None:
        """`argument` is what follows the colon in its name."""
        self.names, self.cut = outputs.names, outputs.cut

    @property
    def goes_by_top_logit(self) -> bool:
        """Whether its standings are the outputs themselves."""
        return False

    # Predictions

    @abstractmethod
    def predict(self, outputs: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def reached(self, predictions: Any, references: Any) -> Any:
        """Whether each prediction is a win."""

    @abstractmethod
    def is_right(self, predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Only cases that start right are attacked."""

    @abstractmethod
    def reachable(self, references: np.ndarray, width: int) -> np.ndarray:
        """Whether each case can be won at all, by a victim with outputs of that width."""

    @abstractmethod
    def named(self, prediction: Any) -> Any:
        """One prediction or true label as the user reads it."""

    @abstractmethod
    def as_classes(self, predictions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """For observations: a class for each case, and which classes the attacker wants for it."""

    @abstractmethod
    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """How sure the victim is of each case, from 0 to 1."""

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs as an attacker is shown them."""
        return outputs

    # Standings

    @abstractmethod
    def standings(self, outputs: Tensor, references: Tensor) -> Tensor: ...

    @abstractmethod
    def wanted(self, references: Any, outcomes: Any) -> Any:
        """Which of some numbered outcomes would be a win. It works on arrays and tensors."""

    def close_calls(self, outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The standings as an array. Where the best two are close, rounding may decide."""
        return self.standings(torch.as_tensor(outputs), torch.tensor(references)).numpy()

    def margin_unit(self, typical_lead: float) -> float:
        """The size of a margin that matters, given the median lead of one output over the next."""
        return typical_lead

    def aims(self) -> "Sequence[Goal]":
        """Narrower goals to ascend on in turn, where the slopes of its own would cancel."""
        return [self]

    def scaled(self, scale: float) -> Self:
        twin = copy.copy(self)
        twin.scale = scale
        return twin

    def margins(self, outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
        """How far the attack is from a win. It is negative once it has won."""
        standings = self.close_calls(outputs, references)
        wanted = self.wanted(references, np.arange(standings.shape[-1]))
        best_loss = np.where(wanted, -np.inf, standings).max(axis=-1)
        return best_loss - np.where(wanted, standings, -np.inf).max(axis=-1)

    def lead(self, outputs: Tensor, references: Tensor) -> Tensor:
        """Minus the margin, with gradients. These do not fade on confident cases."""
        standings, wanted = self._contest(outputs, references)
        best_win = standings.masked_fill(~wanted, -torch.inf).amax(-1)
        return best_win - standings.masked_fill(wanted, -torch.inf).amax(-1)

    def gaps(self, outputs: Tensor, reference: Tensor) -> Tensor:
        """For one case, how far each winning outcome lies behind those that are no win."""
        standings, wanted = self._contest(outputs, reference)
        return standings[~wanted].amax() - standings[wanted]

    def cross_entropy(self, outputs: Tensor, references: Tensor) -> Tensor:
        """Minus the log of the chance that the attack fails."""
        standings, wanted = self._contest(outputs, references)
        return -standings.log_softmax(-1).masked_fill(wanted, -torch.inf).logsumexp(-1)

    def _contest(self, outputs: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        standings = self.standings(outputs, references) * self.scale
        outcomes = torch.arange(standings.shape[-1], device=outputs.device)
        return standings, self.wanted(references, outcomes)
