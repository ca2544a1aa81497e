"""The logits behind a model's last softmax or sigmoid.

A confident model's probabilities round to 0 and 1, and their gradients to 0. Its logits do not.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from graphattack_env.victims.outputs import OutputForm, as_logits

SQUASHES = ("softmax", "special_softmax", "sigmoid", "special_expit", "exp")
Squash = tuple[str, Tensor, Tensor]  # one of those names, what went in, and what came out


class LastSquash(TorchFunctionMode):
    """Remembers the last of those functions to be called."""

    last: Squash | None = None

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if args and (name := getattr(function, "__name__", "")) in SQUASHES:
            self.last = name, args[0], result
        return result


def unsquashed(form: OutputForm, output: Any, rows: int, last: Squash | None) -> Tensor:
    """The logits for an output: those from before its `last` squash, where that made it."""
    before = None if last is None else _before(form.values(output, rows), last)
    return form.logits(output, rows) if before is None else as_logits(before)


def _before(values: Tensor, last: Squash) -> Tensor | None:
    name, *tensors = last
    if tensors[0].numel() % len(values):
        return None
    logits, squashed = (tensor.reshape(len(values), -1).to(values.device) for tensor in tensors)
    if name == "exp" and logits.shape[1] == 1:  # the log of a probability is not its logit
        return None
    if torch.equal(squashed.to(values.dtype), values):
        return logits
    two_classes = {logits.shape[1], values.shape[1]} == {1, 2}
    if two_classes and torch.equal(squashed[:, -1].to(values.dtype), values[:, -1]):
        return logits
    return None
