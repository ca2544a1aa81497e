"""Goals for a victim that predicts one class for each case."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from torch import Tensor

from graphattack_env.core.margins import leads
from graphattack_env.core.naming import unknown
from graphattack_env.goals.goal import Goal, Outputs

NO_NAMES = Outputs(())


class ClassGoal(Goal):
    """The outcomes are the classes, so `reached` says all that such a goal is."""

    @property
    def goes_by_top_logit(self) -> bool:
        return self.cut is None

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self._after_cut(outputs).argmax(-1)

    def is_right(self, predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return predictions == truth

    def reachable(self, references: np.ndarray, width: int) -> np.ndarray:
        return np.asarray(self.wanted(references, np.arange(width)).any(axis=-1))

    def named(self, prediction: Any) -> Any:
        """A model may have more outputs than the labels use."""
        return self.names[prediction] if prediction < len(self.names) else int(prediction)

    def as_classes(self, predictions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        return predictions, self.wanted(predictions, np.arange(width))

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        return leads(softmax(self._after_cut(outputs), axis=1))

    def standings(self, outputs: Tensor, references: Tensor) -> Tensor:
        return outputs if self.cut is None else outputs - outputs.new_tensor([0, self.cut])

    def close_calls(self, outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
        return self._after_cut(outputs)

    def wanted(self, references: Any, outcomes: Any) -> Any:
        return self.reached(outcomes, references[..., None])

    def _after_cut(self, outputs: np.ndarray) -> np.ndarray:
        if self.cut is None:
            return outputs
        lead = outputs[..., 1] - outputs[..., 0] - self.cut
        return np.stack([np.zeros_like(lead), lead], axis=-1)


class Misclassify(ClassGoal):
    """The default goal: any other class than the reference."""

    name = "misclassify"

    def __init__(self, argument: str = "", outputs: Outputs = NO_NAMES) -> None:
        super().__init__(argument, outputs)
        require_no_argument(self.name, argument)

    def reached(self, predictions: Any, references: Any) -> Any:
        return predictions != references


class ForceClass(ClassGoal):
    """With "class:NAME", the victim must predict that class. A case that has it cannot be won."""

    name = "class"

    def __init__(self, argument: str, outputs: Outputs) -> None:
        super().__init__(argument, outputs)
        self.forced = number_of(argument, self.names)

    def reached(self, predictions: Any, references: Any) -> Any:
        return (predictions == self.forced) & (references != self.forced)


def require_no_argument(name: str, argument: str) -> None:
    if argument:
        raise ValueError(f"the goal {name} takes nothing after a colon")


def number_of(name: str, names: Sequence[object]) -> int:
    """Of the class that a user spells so."""
    spellings = [str(known) for known in names]
    if name not in spellings:
        raise ValueError(unknown("class", name, spellings))
    return spellings.index(name)
