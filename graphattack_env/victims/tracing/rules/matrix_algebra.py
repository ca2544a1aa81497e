"""Arithmetic on adjacency matrices, as work on their arcs and their diagonal."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import (
    Layout,
    Operation,
    Slot,
    among_given,
    applied,
    apply,
    aten,
    cast,
    choose,
    lifted,
    plus,
    shaped,
    times,
)
from graphattack_env.victims.tracing.roles import Matrix, Part, Role, Rowed, Rows, Whole
from graphattack_env.victims.tracing.rules.matrices import (
    as_matrix,
    entries_of,
    is_square,
    long_axes,
)
from graphattack_env.victims.tracing.rules.messages import guard_maximum
from graphattack_env.victims.tracing.rules.rowwise import broadcast_axis, dims_of, is_pointwise
from graphattack_env.victims.tracing.rules.totals import repeated
from graphattack_env.victims.tracing.values import (
    By,
    Fill,
    Maximum,
    Space,
    Sum,
    Value,
    example_like,
    fill,
    gather,
    is_filled_with,
    truth,
)

PRODUCTS = {  # the names of their two factors
    "_sparse_addmm": ("mat1", "mat2"),
    "_sparse_mm_reduce_impl": ("self", "other"),
    "addmm": ("mat1", "mat2"),
    "bmm": ("self", "mat2"),
    "mm": ("self", "mat2"),
    "mv": ("self", "vec"),
}
SUMS = {"_sparse_sum", "linalg_vector_norm", "sum"}
MASKED = -1e8  # a softmax gives nothing to a score below this


class Operand(NamedTuple):
    arcs: Value
    diagonal: Value
    background: Tensor | None  # None where it differs from pair to pair


def _has_a_matrix(call: Call) -> bool:
    return any(isinstance(call.role(tensor), Matrix) for tensor in call.tensors)


def entrywise(call: Call) -> list[Role] | None:
    """It stays a `Matrix` if all pairs without an edge stay alike, as under scaling or masking."""
    is_spread = call.name == "expand" and not is_square(call, call["self"])
    if not (is_pointwise(call) or is_spread) or not is_square(call, call.outputs[0]):
        return None
    if not (_has_a_matrix(call) or _is_of_pairs(call)):
        return None
    operands: dict[str, Operand] = {}

    def slot(name: str, tensor: Tensor) -> Slot:
        operands[name] = _operand(call, tensor)
        return Slot(len(operands) - 1)

    function, dtype = call.operations(slot, [Layout()])[0], call.outputs[0].dtype
    if is_spread:
        function = Operation(aten.alias.default, {"self": Slot(0)})
    *sides, backgrounds = zip(*operands.values(), strict=True)
    arcs, diagonal = (
        cast(applied(function, inputs, space, function(*(v.example for v in inputs))), dtype)
        for inputs, space in zip(sides, (Space.ARCS, Space.NODES), strict=True)
    )
    background: Tensor | None
    if all(number is not None for number in backgrounds):
        background = function(*(number[None] for number in backgrounds))[0]
    else:
        background = _background_that_wins(call, operands)
    if background is None:
        return [Whole(repeated(call)[0], (arcs, diagonal))]
    if call.outputs[0].layout != torch.strided and background != 0:
        return None
    return [Matrix(arcs, diagonal, background.to(dtype), _stored_after(call))]


def _stored_after(call: Call) -> tuple[Part, ...] | None:
    """A sum of sparse matrices lists the entries of either, and a multiple those of the one."""
    matrices = [as_matrix(call, t) for t in call.tensors if t.layout != torch.strided]
    lists = [matrix.stored for matrix in matrices if matrix and matrix.stored is not None]
    if not lists or len(lists) < len(matrices) or call.result.layout == torch.strided:
        return None
    if len(lists) == 1:
        return lists[0] if len(call.tensors) == 1 else None
    parts = tuple(dict.fromkeys(part for stored in lists for part in stored))
    return parts if call.name == "add" and len({p.space for p in parts}) == len(parts) else None


def _guard_finite(call: Call, value: Value) -> None:
    """Of nodes. A dense matrix multiplies it by its zeros too, which must stay zeros."""
    is_bad = apply(aten.logical_not.default, apply(aten.isfinite.default, value))
    nodes = Rows.all_of(Space.NODES, call.scene.nodes.size)
    guard_maximum(call, Rowed((is_bad,), nodes), torch.zeros(1, device=call.scene.device))


def _is_of_pairs(call: Call) -> bool:
    """Whether it spreads a number for each node over all pairs, or goes on from such a result."""
    for tensor in call.tensors:
        role = call.role(tensor)
        if isinstance(role, Whole) and role.entries is not None:
            return True
    is_of_vectors = all(len(long_axes(tensor)) <= 1 for tensor in call.tensors)
    return is_of_vectors and all(r.rows.is_fixed for r in map(call.rowed, call.tensors) if r)


def dot_products(call: Call) -> list[Role] | None:
    """`h @ h.T`, of which attention needs the arcs alone."""
    if call.name != "mm" or not is_square(call, call.result) or is_square(call, call["self"]):
        return None
    rows, columns = (
        call.rows_of(Space.NODES, call["self"], 0),
        call.rows_of(Space.NODES, call["mat2"], 1),
    )
    products = times(gather(rows, By.SINK), gather(columns, By.SOURCE)), times(rows, columns)
    arcs, diagonal = (apply(aten.sum.dim_IntList, value, [1]) for value in products)
    return [Whole(repeated(call)[0], (arcs, diagonal))]


def _operand(call: Call, tensor: Tensor) -> Operand:
    if (matrix := as_matrix(call, tensor)) is not None:
        return Operand(matrix.arcs, matrix.diagonal, matrix.background)
    if is_square(call, tensor):
        return Operand(*entries_of(call, tensor), None)
    out = call.outputs[0]
    for by, axis in zip((By.SINK, By.SOURCE), long_axes(out), strict=True):
        if (own := broadcast_axis(tensor, out, axis)) is not None:
            value = shaped(call.rows_of(Space.NODES, tensor, own), ())
            return Operand(gather(value, by), value, None)
    if call.role(tensor) is None:
        row = tensor.detach().reshape(1).to(out.device).clone()
        return Operand(Fill(Space.ARCS, row), Fill(Space.NODES, row), row[0])
    number = apply(aten.reshape.default, call.whole(tensor), [])
    arcs, nodes = (fill(space, 1, example_like([1], tensor)) for space in (Space.ARCS, Space.NODES))
    return Operand(times(arcs, number), times(nodes, number), None)


def _background_that_wins(call: Call, operands: dict[str, Operand]) -> Tensor | None:
    """Where one operand settles the result, whatever the others."""
    backgrounds = {name: operand.background for name, operand in operands.items()}
    if call.name == "where" and backgrounds["condition"] is not None:
        return backgrounds["self" if backgrounds["condition"] else "other"]
    if call.name == "masked_fill" and backgrounds["mask"] is not None:
        if not backgrounds["mask"]:
            return backgrounds["self"]
        return backgrounds.get("value", torch.tensor(call["value"], device=call.scene.device))
    absorbing = {"mul": ("self", "other"), "div": ("self",)}.get(call.name, ())
    zeros = (backgrounds.get(name) for name in absorbing)
    zero = next((zero for zero in zeros if zero is not None and zero == 0), None)
    if zero is None or call.result.layout != torch.strided:
        return zero
    if call.result.isnan().any():
        return None
    for operand in operands.values():
        if operand.background is None and operand.diagonal.example.is_floating_point():
            is_a_divisor = call.name == "div"
            factor = (
                apply(aten.reciprocal.default, operand.diagonal)
                if is_a_divisor
                else operand.diagonal
            )
            _guard_finite(call, factor)
    return zero


def _row_sums(matrix: Matrix) -> Value:
    return plus(Sum(Space.NODES, matrix.arcs.example, (matrix.arcs,)), matrix.diagonal)


def _by_rows(call: Call) -> Matrix | None:
    """The matrix of a call that works along one axis, turned so that this runs within a row."""
    tensor, matrix = call["self"], call.role(call["self"])
    if not isinstance(matrix, Matrix) or not is_square(call, tensor):
        return None
    (rows, columns), dims = long_axes(tensor), dims_of(call, tensor)
    if (rows in dims) == (columns in dims):
        return None
    return matrix if columns in dims else matrix.transposed()


def _of_nodes(call: Call, value: Value, axis: int) -> list[Role]:
    out = call.outputs[0]
    shape = tuple(size for place, size in enumerate(out.shape) if place != axis)
    rows = Rows.all_of(Space.NODES, call.scene.nodes.size)
    return [Rowed((shaped(cast(value, out.dtype), shape),), rows, Layout(axis))]


def summed(call: Call) -> list[Role] | None:
    matrix = _by_rows(call) if call.name in SUMS else None
    if matrix is None or matrix.background != 0:
        return None
    arcs, diagonal = (cast(v, call.result.dtype) for v in (matrix.arcs, matrix.diagonal))
    power = call["ord"]  # of a norm
    if power is not None and not 0 < power < torch.inf:
        return None
    if power is not None:
        sizes = (apply(aten.abs.default, value) for value in (arcs, diagonal))
        arcs, diagonal = (apply(aten.pow.Tensor_Scalar, size, power) for size in sizes)
    sums = _row_sums(replace(matrix, arcs=arcs, diagonal=diagonal))
    if power not in (None, 1):
        sums = apply(aten.pow.Tensor_Scalar, sums, 1 / power)
    return _of_nodes(call, sums, long_axes(call.result)[0])


def softmax(call: Call) -> list[Role] | None:
    """Of scores that are masked wherever there is no edge."""
    matrix = _by_rows(call) if call.name in ("_safe_softmax", "_softmax") else None
    if matrix is None or matrix.background > MASKED:
        return None
    inputs = (matrix.arcs, truth(Space.ARCS, matrix.background), matrix.diagonal)
    top = Maximum(Space.NODES, matrix.diagonal.example, inputs, with_default=True)
    # A row that is masked throughout attends to the whole graph.
    nodes = Rows.all_of(Space.NODES, call.scene.nodes.size)
    is_masked = apply(aten.le.Scalar, top, MASKED)
    guard_maximum(call, Rowed((is_masked,), nodes), torch.zeros(1, device=call.scene.device))
    arcs = apply(aten.exp.default, apply(aten.sub.Tensor, matrix.arcs, gather(top, By.SINK)))
    diagonal = apply(aten.exp.default, apply(aten.sub.Tensor, matrix.diagonal, top))
    sums = _row_sums(Matrix(arcs, diagonal, matrix.background))
    shares = Matrix(
        apply(aten.div.Tensor, arcs, gather(sums, By.SINK)),
        apply(aten.div.Tensor, diagonal, sums),
        torch.zeros_like(matrix.background),
    )
    runs_within_rows = long_axes(call.result)[1] in dims_of(call, call.result)
    return [shares if runs_within_rows else shares.transposed()]


def product(call: Call) -> list[Role] | None:
    if call.name not in PRODUCTS or not _has_a_matrix(call):
        return None
    left, right = (call[name] for name in PRODUCTS[call.name])
    first, second = as_matrix(call, left), as_matrix(call, right)
    if any(matrix is not None and matrix.background != 0 for matrix in (first, second)):
        return None
    if first is not None and second is not None and call["beta"] in (None, 0):
        return _scaled_by_a_diagonal(first, second)
    if first is not None and is_square(call, left) and isinstance(call.role(left), Matrix):
        matrix, other, axis = first, right, max(0, right.ndim - 2)
    elif second is not None and is_square(call, right):
        matrix, other, axis = second.transposed(), left, left.ndim - 1
    else:
        return None
    h = call.rows_of(Space.NODES, other, axis)
    if left.layout == right.layout == torch.strided:
        _guard_finite(call, h)
    value = _reduced(call, matrix, h)
    if value is None or call["alpha"] not in (None, 1) or call["beta"] not in (None, 0, 1):
        return None
    if call["beta"] == 1:
        added = call["self"] if call.role(call["self"]) else call["self"].expand_as(call.result)
        value = plus(value, call.rows_of(Space.NODES, added, axis))
    return _of_nodes(call, value, axis) + [None] * (len(call.outputs) - 1)  # type: ignore[list-item]


def _scaled_by_a_diagonal(first: Matrix, second: Matrix) -> list[Role] | None:
    if is_filled_with(first.arcs, 0):
        arcs = times(gather(first.diagonal, By.SINK), second.arcs)
    elif is_filled_with(second.arcs, 0):
        arcs = times(first.arcs, gather(second.diagonal, By.SOURCE))
    else:
        return None
    return [Matrix(arcs, times(first.diagonal, second.diagonal), first.background)]


def _reduced(call: Call, matrix: Matrix, h: Value) -> Value | None:
    """The sum, the mean or the maximum over each row's entries, each times its column's `h`."""
    kind = call["reduce"] or "sum"
    messages = times(lifted(matrix.arcs, h), gather(h, By.SOURCE))
    summed = messages
    if (masked := among_given(matrix.arcs)) is not None:  # in the form that is fused
        given = times(lifted(masked[1], h), gather(h, By.SOURCE))
        summed = choose(masked[0], given, fill(Space.ARCS, 0, given.example))
    value: Value = Sum(Space.NODES, h.example, (summed,))
    if kind == "sum":
        has_loops = not is_filled_with(matrix.diagonal, 0)
        return plus(value, times(lifted(matrix.diagonal, h), h)) if has_loops else value
    if matrix.stored is None or [part.space for part in matrix.stored] != [Space.ARCS]:
        return None
    kept = matrix.stored[0].kept or truth(Space.ARCS, h.example)
    if kind == "mean":
        ones = choose(kept, *(fill(Space.ARCS, number, matrix.arcs.example) for number in (1, 0)))
        count = apply(aten.clamp.default, Sum(Space.NODES, ones.example, (ones,)), 1)
        return apply(aten.div.Tensor, value, lifted(count, h))
    if kind in ("amax", "max"):
        inputs = (messages, kept, fill(Space.NODES, 0, h.example))
        return Maximum(Space.NODES, h.example, inputs, with_default=False)
    return None
