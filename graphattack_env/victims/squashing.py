"""The logits behind a model's last softmax or sigmoid.

A confident model's probabilities round to 0 and 1, and their gradients to 0. Its logits do not.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

SQUASHES = ("softmax", "special_softmax", "sigmoid", "special_expit", "exp")


class LastSquash(TorchFunctionMode):
    """Remembers what went into the last of those functions to be called, and what came out."""

    last: tuple[str, Tensor, Tensor] | None = None

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if args and (name := getattr(function, "__name__", "")) in SQUASHES:
            self.last = name, args[0], result
        return result

    def before(self, values: Tensor) -> Tensor | None:
        """The logits that became exactly these values, if that is how they were made."""
        if self.last is None or self.last[1].numel() % len(values):
            return None
        name, *tensors = self.last
        logits, squashed = (tensor.reshape(len(values), -1).to(values.device) for tensor in tensors)
        if name == "exp" and logits.shape[1] == 1:  # the log of a probability is not its logit
            return None
        if torch.equal(squashed.to(values.dtype), values):
            return logits
        two_classes = {logits.shape[1], values.shape[1]} == {1, 2}
        if two_classes and torch.equal(squashed[:, -1].to(values.dtype), values[:, -1]):
            return logits
        return None
