"""Torch's recurrent layers as plain operations, since `torch.vmap` has no rule for them.

The equations and the order of the weights are those in the documentation of `nn.GRU` and `nn.LSTM`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

State = Sequence[Tensor]  # h, and for an LSTM also c
Step = Callable[[Tensor, Tensor, State], State]


def _gru_step(of_input: Tensor, of_state: Tensor, state: State) -> State:
    width = state[0].shape[-1]
    reset, kept = (of_input[..., :-width] + of_state[..., :-width]).sigmoid().chunk(2, dim=-1)
    new = (of_input[..., -width:] + reset * of_state[..., -width:]).tanh()
    return (new + kept * (state[0] - new),)


def _lstm_step(of_input: Tensor, of_state: Tensor, state: State) -> State:
    taken, kept, new, shown = (of_input + of_state).chunk(4, dim=-1)
    memory = kept.sigmoid() * state[1] + taken.sigmoid() * new.tanh()
    return shown.sigmoid() * memory.tanh(), memory


def _cell(step: Step, x: Tensor, state: State, *weights: Tensor) -> State:
    """The weights are for the input and for the state, and then any biases."""
    return step(F.linear(x, *weights[0::2]), F.linear(state[0], *weights[1::2]), state)


def _layers(
    step: Step,
    x: Tensor,
    start: State,
    weights: list[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    steps = list(x.unbind(1 if batch_first else 0))
    finals: list[State] = []
    directions, size = [1, -1] if is_bidirectional else [1], 4 if has_biases else 2
    for _ in range(layers):
        outputs = []
        for direction in directions:
            cell, states = len(finals), []
            state: State = [part[cell] for part in start]
            for row in steps[::direction]:
                state = _cell(step, row, state, *weights[cell * size : (cell + 1) * size])
                states.append(state[0])
            outputs.append(states[::direction])
            finals.append(state)
        steps = [torch.cat(both, dim=-1) for both in zip(*outputs, strict=True)]
    last_states = map(torch.stack, zip(*finals, strict=True))
    return torch.stack(steps, dim=1 if batch_first else 0), *last_states


class PlainRecurrence(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.gru:
            return _layers(_gru_step, args[0], [args[1]], *args[2:])
        if func is torch.lstm:
            return _layers(_lstm_step, *args)
        if func is torch.gru_cell:
            return _cell(_gru_step, args[0], [args[1]], *args[2:])[0]
        if func is torch.lstm_cell:
            return _cell(_lstm_step, *args)
        return func(*args, **(kwargs or {}))
