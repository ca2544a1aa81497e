"""Operations that treat each row by itself, such as a linear layer or an activation.

Only those that are listed here are trusted to, and only along the axes that they leave alone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import Layout, Operation, Slot, applied, aten
from graphattack_env.victims.tracing.roles import Matrix, Role, Rowed, Unusable
from graphattack_env.victims.tracing.scene import Meaning
from graphattack_env.victims.tracing.values import Space, Value, example_like, fill

COPIES = {"alias", "clone", "detach", "lift_fresh"}
POINTWISE = {  # besides those that torch tags so
    *COPIES,
    *("_prelu_kernel", "_to_copy", "floor_divide", "hardswish"),
    "log_sigmoid_forward",
}
RESHAPES = {"_unsafe_view", "squeeze", "unsqueeze", "view"}
ALONG_DIM = {
    *("all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "linalg_vector_norm"),
    *("logsumexp", "max", "mean", "median", "min", "norm", "prod", "std", "sum", "var", "var_mean"),
    *("_log_softmax", "_safe_softmax", "_softmax", "cumprod", "cumsum", "flip", "glu", "roll"),
    *("cat", "gather", "scatter", "scatter_add", "select", "slice", "slice_scatter", "sort"),
    *("split", "split_with_sizes", "topk", "unbind", "unsafe_split"),
}
BATCH_NORMS = {"_native_batch_norm_legit_no_training", "native_batch_norm"}


class Axes(NamedTuple):
    """Where the rows lie in each result that has any, and in the arguments of those names."""

    results: list[int]
    arguments: Callable[[str, Tensor], int | None]


Rule = Callable[[Call, str, Tensor, int], Axes | None]
"""From a call and the name, the tensor and the row axis of one argument."""


def is_pointwise(call: Call) -> bool:
    return call.name in POINTWISE or torch.Tag.pointwise in call.op.tags


def rowwise(call: Call) -> list[Role] | None:
    """The roles of the results, if the call keeps rows apart."""
    lead = _leading_argument(call)
    if lead is None or any(isinstance(call.role(t), Matrix) for t in call.tensors):
        return None
    name, tensor, role = lead
    if _changes_nothing(call, tensor, role):
        return [role]
    rule = _pointwise if is_pointwise(call) else RULES.get(call.name)
    axes = None if rule is None else rule(call, name, tensor, role.layout.axis)
    if axes is None or not role.rows.count:
        return None
    lengths = [out.shape[axis] for out, axis in zip(call.outputs, axes.results, strict=False)]
    if any(length % role.rows.count or not length for length in lengths):
        return None
    layouts = [Layout(a, n // role.rows.count) for a, n in zip(axes.results, lengths, strict=True)]
    columns: list[tuple[Value, ...]] = []

    def slot(name: str, other: Tensor) -> Slot:
        axis = axes.arguments(name, other)
        if axis is None:
            columns.append((call.whole(other),) * len(role.values))
            return Slot(len(columns) - 1)
        columns.append(call.along(other, role.rows, Layout(axis, role.layout.block)))
        return Slot(len(columns) - 1, Layout(axis, role.layout.block))

    roles: list[Role] = []
    for function, out in zip(call.operations(slot, layouts), call.outputs, strict=False):
        function = _for_any_count(function, out)
        example = function.layout.rows_first(example_like(out.shape, out))[:1]
        values = [
            _known_comparison(call, inputs, example) or applied(function, inputs, p.space, example)
            for p, inputs in zip(role.rows.parts, zip(*columns, strict=True), strict=True)
        ]
        roles.append(Rowed(tuple(values), role.rows, function.layout))
    return roles + [Unusable()] * (len(call.outputs) - len(roles))


def _leading_argument(call: Call) -> tuple[str, Tensor, Rowed] | None:
    """One whose rows change with the edges, or else any that has rows."""
    found = [
        (name, tensor, role)
        for name, item in call.arguments.items()
        for tensor in (item if isinstance(item, list) else [item])
        if (role := call.rowed(tensor)) is not None
    ]
    return min(found, key=lambda entry: entry[2].rows.is_fixed, default=None)


def _changes_nothing(call: Call, tensor: Tensor, role: Rowed) -> bool:
    out = call.outputs[0]
    if (out.shape, out.dtype, out.device) != (tensor.shape, tensor.dtype, tensor.device):
        return False
    if call.name == "slice":  # a bound that is loose now may bite when there are more arcs
        has_no_end = call["end"] is None or call["end"] > 2**62
        is_whole = has_no_end and not call["start"] and call["step"] == 1
        return is_whole or role.rows.is_fixed
    return call.name in {*COPIES, *RESHAPES, "_to_copy", "_to_dense", "expand"}


def _for_any_count(function: Operation, out: Tensor) -> Operation:
    """Without the present number of rows among its arguments."""
    shape = [-1 if axis == function.layout.axis else size for axis, size in enumerate(out.shape)]
    source = function.arguments.get("self")
    if function.name in RESHAPES:
        return replace(
            function, op=aten.reshape.default, arguments={"self": source, "shape": shape}
        )
    if function.name == "expand":
        return replace(function, arguments={"self": source, "size": shape})
    return function


def _known_comparison(call: Call, inputs: tuple[Value, ...], example: Tensor) -> Value | None:
    """No arc is a loop."""
    if call.name not in ("eq", "ne") or len(inputs) != 2 or inputs[0].space != Space.ARCS:
        return None
    if {call.scene.meaning(value) for value in inputs} != {Meaning.SOURCE, Meaning.SINK}:
        return None
    return fill(Space.ARCS, call.name == "ne", example)


def _only(lead: str, axis: int, result: int) -> Axes:
    return Axes([result], lambda name, _: axis if name == lead else None)


def broadcast_axis(tensor: Tensor, out: Tensor, axis: int) -> int | None:
    """The tensor's axis that runs along that of the result, unless it is spread over it."""
    own = axis - out.ndim + tensor.ndim
    return own if own >= 0 and tensor.shape[own] == out.shape[axis] else None


def _pointwise(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    out = call.outputs[0]
    result = axis + out.ndim - tensor.ndim
    if out.shape[result] != tensor.shape[axis] or out.layout != torch.strided:
        return None
    return Axes([result], lambda _, other: broadcast_axis(other, out, result))


def dims_of(call: Call, tensor: Tensor) -> list[int]:
    """Those that an operation works along. Where it names none, it means all."""
    dims = call["dims"] if call.name in ("flip", "roll") else call["dim"]
    listed = [dims] if isinstance(dims, int) else dims or range(tensor.ndim)
    return [dim % max(1, tensor.ndim) for dim in listed]


def _along_dim(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    dims, out = dims_of(call, tensor), call.outputs[0]
    if axis in dims:
        return None
    result = axis if out.ndim == tensor.ndim else axis - sum(dim < axis for dim in dims)
    if out.shape[result] != tensor.shape[axis]:
        return None
    return Axes([result] * len(call.outputs), lambda _, other: axis)


def _stack(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes:
    return Axes([axis + (call["dim"] % (tensor.ndim + 1) <= axis)], lambda _, other: axis)


def _select_scatter(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    dim = call["dim"] % call["self"].ndim
    outer = axis if lead == "self" else axis + (dim <= axis)
    if outer == dim:
        return None
    return Axes([outer], lambda name, _: outer if name == "self" else outer - (dim < outer))


def _reshape(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    """The rows stay apart if as many places come before them as did."""
    role, shape = call.rowed(tensor), call.result.shape
    assert role is not None
    if call.result.dtype != tensor.dtype or not role.rows.count:
        return None
    for result, size in enumerate(shape):
        if math.prod(shape[:result]) == math.prod(tensor.shape[:axis]) and size > 1:
            return _only(lead, axis, result)
    return None


def _expand(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    result = axis + call.result.ndim - tensor.ndim
    is_repeated = call.name == "repeat" and call["repeats"][result] != 1
    if is_repeated or call.result.shape[result] != tensor.shape[axis]:
        return None
    return _only(lead, axis, result)


def new_order(call: Call, tensor: Tensor) -> list[int]:
    """The old axis at each place, after `t`, `transpose` or `permute`."""
    if call.name == "permute":
        return [dim % tensor.ndim for dim in call["dims"]]
    order = list(range(tensor.ndim))
    first, second = (0, -1) if call.name == "t" else (call["dim0"], call["dim1"])
    order[first], order[second] = order[second], order[first]
    return order


def _permute(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes:
    return _only(lead, axis, new_order(call, tensor).index(axis))


def _product(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    """Of matrices, along any axis but the one that is summed over."""
    left, right = ("mat1", "mat2") if call.name == "addmm" else ("self", "mat2")
    if call.name == "bmm" and axis == 0:
        return Axes([0], lambda _, other: 0)
    if call.name == "addmm" and lead == "self":
        axis += 2 - tensor.ndim
        lead = (left, right)[axis]
    is_left = lead == left and axis == call[left].ndim - 2
    is_right = lead == right and axis == call[right].ndim - 1
    if not (is_left or is_right):
        return None

    def arguments(name: str, other: Tensor) -> int | None:
        if call.name == "addmm" and name == "self":
            return broadcast_axis(other, call.result, axis)
        return axis if name == lead else None

    return Axes([axis], arguments)


def _layer_norm(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    is_before_them = axis < tensor.ndim - len(call["normalized_shape"])
    return _only(lead, axis, axis) if lead == "input" and is_before_them else None


def _batch_norm(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    uses_stored_statistics = not call["training"]
    fits = lead == "input" and axis != 1 and uses_stored_statistics
    return _only(lead, axis, axis) if fits else None


def _convolution(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    return _only(lead, 0, 0) if lead == "input" and axis == 0 else None


def _pad(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    place = 2 * (tensor.ndim - 1 - axis)
    return None if any(call["pad"][place : place + 2]) else _only(lead, axis, axis)


def _lstm(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    """Each row is a sequence of its own, as in jumping knowledge."""
    if (lead, axis) != ("input", 1):
        return None
    return Axes([1, 0, 0], lambda name, _: {"input": 1, "hx_": 0, "cx_": 0}.get(name))


def _recurrent_cell(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    """One step of a GRU or an LSTM, as a GPU takes it. The last result is scratch space."""
    of_rows = ("input_gates", "hidden_gates", "hx", "cx")
    if lead not in of_rows or axis != 0:
        return None
    return Axes([0] * (len(call.outputs) - 1), lambda name, _: 0 if name in of_rows else None)


def single_index(call: Call) -> tuple[int, Tensor] | None:
    """The axis and the index of a look-up along one axis."""
    if call.name in ("index", "index_put"):
        given = [(dim, index) for dim, index in enumerate(call["indices"]) if index is not None]
        return given[0] if len(given) == 1 else None
    if call.name == "embedding":
        return 0, call["indices"]
    return call["dim"] % max(1, call["self"].ndim), call["index"]


def _look_up(call: Call, lead: str, tensor: Tensor, axis: int) -> Axes | None:
    """Each row looks into a table, or the same columns are taken of every row."""
    if (found := single_index(call)) is None:
        return None
    dim, index = found
    if tensor is index:
        return None if index.dtype == torch.bool else _only(lead, axis, dim + axis)
    if dim == axis or index.ndim != 1 or call.role(index) is not None:
        return None
    return _only(lead, axis, axis)


RULES: dict[str, Rule] = {
    **dict.fromkeys(ALONG_DIM, _along_dim),
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(BATCH_NORMS, _batch_norm),
    **dict.fromkeys(("expand", "repeat"), _expand),
    **dict.fromkeys(("permute", "t", "transpose"), _permute),
    **dict.fromkeys(("addmm", "bmm", "mm", "mv"), _product),
    **dict.fromkeys(("embedding", "index", "index_select"), _look_up),
    **dict.fromkeys(("_thnn_fused_gru_cell", "_thnn_fused_lstm_cell"), _recurrent_cell),
    "constant_pad_nd": _pad,
    "convolution": _convolution,
    "mkldnn_rnn_layer": _lstm,
    "native_layer_norm": _layer_norm,
    "select_scatter": _select_scatter,
    "stack": _stack,
}
