"""Operations that look at the whole graph at once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import Layout, Operation, Slot, apply, aten, cast
from graphattack_env.victims.tracing.roles import Role, Rowed, Unusable, Whole
from graphattack_env.victims.tracing.rules.messages import counted, guard_maximum, to_nodes, total
from graphattack_env.victims.tracing.rules.rowwise import COPIES, dims_of
from graphattack_env.victims.tracing.scene import Meaning
from graphattack_env.victims.tracing.values import Apply, Space, Value, constant, example_like

SIGNS = {  # a minimum is the maximum of the negative
    **dict.fromkeys(("amax", "any", "max"), (1,)),
    **dict.fromkeys(("all", "amin", "min"), (-1,)),
    "aminmax": (-1, 1),
}


def last_graph(call: Call) -> list[Role | None] | None:
    """`batch.max()` and `batch[-1]` count the graphs."""
    role = call.rowed(call["self"])
    is_the_last = call.name == "max" or (call.name == "select" and call["index"] == -1)
    if role is None or not is_the_last or call.outputs[0].ndim:
        return None
    is_the_batch = [call.scene.meaning(value) for value in role.values] == [Meaning.GRAPH]
    return [None] * len(call.outputs) if is_the_batch else None


def peak(call: Call) -> list[Role | None] | None:
    """The largest or smallest number in a list of edges, or a check that all rows pass.

    Few edits change those. So it counts as a constant, and a guard notices the edits that do.
    """
    tensor = call["self"] if call.name in SIGNS else None
    if tensor is None or (role := call.rowed(tensor)) is None or len(call.tensors) > 1:
        return None
    dims = dims_of(call, tensor)
    is_of_ids = dims == [role.layout.axis] and not tensor.is_floating_point()
    if len(dims) < tensor.ndim and not is_of_ids:
        return None
    is_a_measure = tensor.is_floating_point() and role.rows.is_fixed
    if is_a_measure or any(part.space == Space.GRAPHS for part in role.rows.parts):
        return None
    for sign, found in zip(SIGNS[call.name], call.outputs, strict=False):
        numbers = (cast(cast(value, found.dtype), torch.float64) for value in role.values)
        signed = [apply(aten.mul.Scalar, value, sign) for value in numbers]
        guard_maximum(call, replace(role, values=tuple(signed)), sign * found.double())
    places = [Unusable()] * (len(call.outputs) - len(SIGNS[call.name]))
    return [*(None for _ in SIGNS[call.name]), *places]


def sum_of_edges(call: Call) -> list[Role] | None:
    """A sum or a mean over all edges, by way of one for each node."""
    role = call.rowed(call["self"]) if call.name in ("mean", "sum") else None
    if role is None or role.rows.is_fixed or role.layout.block > 1:
        return None
    if role.layout.axis not in dims_of(call, call["self"]):
        return None
    dtype, count = call.result.dtype, call.scene.count(Space.NODES)
    messages = to_nodes(Rowed(tuple(cast(value, dtype) for value in role.values), role.rows))
    function = Operation(call.op, call.arguments | {"self": Slot(0, role.layout)})
    value = _whole(call, function, (total(messages),), call.result)
    if call.name == "mean":
        function = Operation(aten.sum.default, {"self": Slot(0)})
        edges = _whole(call, function, (counted(messages, dtype),), call.result.sum())
        value = apply(aten.div.Tensor, apply(aten.mul.Scalar, value, count), edges)
    return [Whole(value)]


def sum_of_nodes(call: Call) -> list[Role] | None:
    """A scatter into one row, as PyG's norms make without a batch. A plain sum is far quicker."""
    if call.name != "scatter_add" or not call.result.is_floating_point():
        return None
    if call.role(call["index"]) is not None or call["index"].shape != call["src"].shape:
        return None
    if call["src"].sum(call["dim"], keepdim=True).shape != call.result.shape:
        return None
    function = Operation(
        aten.sum.dim_IntList, {"self": Slot(0), "dim": [call["dim"]], "keepdim": True}
    )
    sums = _whole(call, function, (call.whole(call["src"]),), call.result)
    return [Whole(apply(aten.add.Tensor, call.whole(call["self"]), sums))]


def as_it_is(call: Call) -> list[Role | None]:
    """Any operation on tensors whose shapes no edit changes can be repeated on the whole graph.

    A choice of nodes, as in top-k pooling, does change shapes. It is held at what it was.
    """
    frozen = [tensor for tensor in _selectors(call) if call.role(tensor) is not None]
    values = repeated(call, frozen)
    if frozen:
        call.doubt("a choice of rows that depends on the edges")
    if call.scene.doubts and not any(out.is_floating_point() for out in call.outputs):
        return [None] * len(call.outputs)
    return [Whole(value) for value in values]


def _selectors(call: Call) -> list[Tensor]:
    """The tensors that settle the shape of the result."""
    if torch.Tag.dynamic_output_shape not in call.op.tags:
        return []
    return [tensor for tensor in call.tensors if tensor.dtype == torch.bool or call.name != "index"]


def repeated(call: Call, frozen: Sequence[Tensor] = ()) -> list[Value]:
    if call.name in COPIES:  # `detach` too, since a slope is to show every effect of a flip
        return [call.whole(call["self"])]
    if any(out.layout != torch.strided for out in call.outputs):
        raise call.refusal()
    inputs: list[Value] = []

    def slot(_: str, tensor: Tensor) -> Slot:
        is_frozen = not tensor.is_floating_point() and any(tensor is other for other in frozen)
        inputs.append(constant(tensor.clone()) if is_frozen else call.whole(tensor))
        return Slot(len(inputs) - 1)

    functions = call.operations(slot, [Layout()] * len(call.outputs))
    pairs = zip(functions, call.outputs, strict=True)
    return [_whole(call, function, tuple(inputs), out) for function, out in pairs]


def _whole(call: Call, function: Operation, inputs: tuple[Value, ...], out: Tensor) -> Value:
    example = example_like(out.shape, out)
    return Apply(Space.WHOLE, example, inputs, function=function, origin=call.origin)
