"""Finding out by trial how a function `f(window, adjacency)` is called, and what it returns."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.series import TRAIN, Series
from graphattack_env.victims.guard import inference, modules_of
from graphattack_env.victims.inputs import FeatureForm
from graphattack_env.victims.outputs import UnusableModel

HOW = (
    "as f(window, adjacency), with a window of shape {shape} and a dense matrix. It must return "
    "one alarm score, a value for each sensor, or a row of those for each step ahead"
)


@dataclass(frozen=True, eq=False)
class Call:
    """One way to call a function. `modules` are all that it uses."""

    function: Callable[..., Any]
    modules: list[nn.Module]
    is_batch: bool = False  # it takes the window behind an axis of length 1
    takes_arrays: bool = False  # of NumPy, and not tensors

    def __call__(self, window: Tensor, adjacency: Tensor) -> Tensor:
        """Shape (steps ahead, sensors), or (1, 1) for a score."""
        output = self._output(window[None] if self.is_batch else window, adjacency)
        return _as_table(output, sensors=len(adjacency)).to(window.dtype)

    def require_batches(self, window: Tensor, adjacency: Tensor) -> None:
        """A faulty function for one window may run on a batch by chance."""
        if self._output(torch.stack([window] * 2), adjacency).shape[:1] != (2,):
            raise ValueError("for a batch of two windows it returns no two results")

    def _output(self, *tensors: Tensor) -> Tensor:
        inputs = [t.detach().cpu().numpy() for t in tensors] if self.takes_arrays else tensors
        return torch.as_tensor(self.function(*inputs), device=tensors[0].device)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("the model gets each window as a batch of one",) * self.is_batch


def _as_table(output: Tensor, sensors: int) -> Tensor:
    if output.numel() == 1:
        return output.reshape(1, 1)
    table = torch.atleast_2d(output.squeeze())
    if table.ndim != 2 or sensors not in table.shape:
        raise ValueError(f"it returns shape {tuple(output.shape)} for {sensors} sensors")
    return table if table.shape[1] == sensors else table.T


def find_call(function: Callable[..., Any], series: Series) -> tuple[Call, torch.Size]:
    """The first way that runs, and the shape of its table."""
    assert series.adjacency is not None
    inputs = series.windows(series.ends(TRAIN)[-1:])[0], series.adjacency
    modules, errors = modules_of(function), []
    # A first call shows the modules inside a plain function, and so their precision and device.
    for takes_arrays, is_batch, _ in itertools.product((False, True), (False, True), range(2)):
        call = Call(function, modules, is_batch, takes_arrays)
        form = FeatureForm.for_parameters(modules, np.zeros(0))
        try:
            with inference(list(modules), found=modules), torch.no_grad():
                tensors = [form.tensor(array.copy()) for array in inputs]
                if is_batch:
                    call.require_batches(*(tensor.clone() for tensor in tensors))
                return call, call(*tensors).shape
        except Exception as error:
            errors.append(error)
    causes = list(dict.fromkeys(f"{type(e).__name__}: {e}".splitlines()[0][:200] for e in errors))
    raise UnusableModel(
        f"the model fails when it is called {HOW.format(shape=inputs[0].shape)}. "
        f"{'; or '.join(causes[:2])}"
    ) from errors[0]
