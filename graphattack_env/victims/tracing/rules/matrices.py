"""Adjacency matrices, sparse or dense: making them, changing them and taking them apart."""

from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import (
    Layout,
    apply,
    aten,
    cast,
    choose,
    of_reverse_arcs,
    plus,
    shaped,
)
from graphattack_env.victims.tracing.roles import (
    Matrix,
    NotUnderstood,
    Part,
    Pointers,
    Role,
    Rowed,
    Rows,
    Whole,
)
from graphattack_env.victims.tracing.rules.lists import settled
from graphattack_env.victims.tracing.rules.messages import Messages, messages_of
from graphattack_env.victims.tracing.rules.rowwise import COPIES, RESHAPES, new_order
from graphattack_env.victims.tracing.scene import Meaning
from graphattack_env.victims.tracing.values import (
    By,
    Entries,
    Fill,
    Space,
    Value,
    digest_of,
    gather,
    is_filled_with,
)

CONVERSIONS = {"_coalesce", "_to_dense", "_to_sparse", "_to_sparse_csc", "_to_sparse_csr"}
LISTS = {"col_indices", "crow_indices", "indices", "nonzero", "values"}
# Which end of an arc, or of a loop, gives the row that it lies in.
ROW_ENDS: dict[tuple[Meaning | None, ...], Meaning] = {
    (Meaning.SINK, Meaning.SOURCE): Meaning.SINK,
    (Meaning.SOURCE, Meaning.SINK): Meaning.SOURCE,
    (Meaning.NODE, Meaning.NODE): Meaning.NODE,
    (Meaning.ENTRY,): Meaning.SINK,
    (Meaning.TRANSPOSED_ENTRY,): Meaning.SOURCE,
    (Meaning.DIAGONAL_ENTRY,): Meaning.NODE,
}


def long_axes(tensor: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(tensor.shape) if size != 1]


def is_square(call: Call, tensor: Tensor) -> bool:
    return [tensor.shape[axis] for axis in long_axes(tensor)] == [call.scene.nodes.size] * 2


def _is_flattened(call: Call, tensor: Tensor) -> bool:
    return len(long_axes(tensor)) == 1 and tensor.numel() == call.scene.nodes.size**2


def uniform(number: Tensor) -> Matrix:
    row = number.reshape(1).clone()
    return Matrix(Fill(Space.ARCS, row), Fill(Space.NODES, row), row[0], stored=())


def as_matrix(call: Call, tensor: Tensor) -> Matrix | None:
    """One that is known as such, or a constant that is the same everywhere off its diagonal."""
    role, count = call.role(tensor), call.scene.nodes.size
    if role is not None or not (is_square(call, tensor) or _is_flattened(call, tensor)):
        return role if isinstance(role, Matrix) else None
    if tensor.layout == torch.strided:
        square = tensor.detach().reshape(count, count)
        background, diagonal = square[0, 1].clone(), square.diagonal()
        if (square != background).sum() > (diagonal != background).sum():
            return None
    else:
        entries = tensor.to_sparse_coo().coalesce()
        rows, columns = entries.indices()
        background = entries.values().new_zeros(())
        diagonal = background.new_zeros(count).index_put((rows,), entries.values())
        if (rows != columns).any():
            return None
    value = call.rows_of(Space.NODES, diagonal, 0)
    is_full = tensor.layout != torch.strided and tensor._nnz() == count
    return replace(
        uniform(background), diagonal=value, stored=(Part(Space.NODES),) if is_full else None
    )


def entries_of(call: Call, tensor: Tensor) -> tuple[Value, Value]:
    """Those of any square matrix at the arcs, and along the diagonal."""
    role = call.role(tensor)
    if isinstance(role, Whole) and role.entries is not None:
        return role.entries
    square = apply(aten.reshape.default, call.whole(tensor), [call.scene.nodes.size] * 2)
    diagonal, example = apply(aten.diagonal.default, square), square.example[0, :1]
    rows = replace(apply(aten.alias.default, diagonal), space=Space.NODES, example=example)
    return Entries(Space.ARCS, example, (square,)), rows


def made(call: Call) -> list[Role] | None:
    """A matrix into which the edges are written."""
    if call.name == "_sparse_coo_tensor_with_dims_and_tensors" and is_square(call, call.result):
        role = call.rowed(call["indices"])
        if role is None or role.layout != Layout(1) or call.result.ndim != 2:
            return None
        ends = [[apply(aten.select.int, v, 1, row) for v in role.values] for row in (0, 1)]
        start = uniform(call["values"].new_zeros(()))
        return _written(call, start, role.rows, ends, call["values"], adds=True)
    if call.name == "sparse_compressed_tensor" and call.result.layout == torch.sparse_csr:
        pointers = call.role(call["compressed_indices"])
        if not isinstance(pointers, Pointers) or not is_square(call, call.result):
            return None
        rows, start = pointers.numbers.rows, uniform(call["values"].new_zeros(()))
        ends = [
            list(pointers.numbers.values),
            list(call.along(call["plain_indices"], rows, Layout())),
        ]
        return _written(call, start, rows, ends, call["values"], adds=True)
    if call.name == "diag_embed" and is_square(call, call.result) and not call["offset"]:
        diagonal = shaped(call.rows_of(Space.NODES, call["self"], call["self"].ndim - 1), ())
        return [replace(uniform(call["self"].new_zeros(())), diagonal=diagonal, stored=None)]
    if call.name == "index_put" and is_square(call, call["self"]):
        indices = list(call["indices"])
        if any(index is not None for index in indices[:-2]) or len(indices) != call["self"].ndim:
            return None
        return _put(call, indices[-2:], call["values"], call["accumulate"])
    if call.name in ("index_add", "scatter_add") and _is_flattened(call, call["self"]):
        return _put(call, [call["index"]], call.tensors[-1], adds=True)
    return None


def _put(call: Call, indices: list[Tensor], values: Tensor, adds: bool) -> list[Role] | None:
    if any(index is None or index.ndim != 1 for index in indices):
        return None
    if (start := as_matrix(call, call["self"])) is None or call["alpha"] not in (None, 1):
        return None
    role = call.rowed(indices[0])
    rows = Rows.all_of(Space.NODES, call.scene.nodes.size) if role is None else role.rows
    if len(indices[0]) != rows.count or values.ndim > 1:
        return None
    if call.role(values) is None:
        values = values.to(call.result).expand(rows.count)
    ends = [list(call.along(index, rows, Layout())) for index in indices]
    return _written(call, start, rows, ends, values, adds)


def _written(
    call: Call, matrix: Matrix, rows: Rows, ends: list[list[Value]], values: Tensor, adds: bool
) -> list[Role] | None:
    parts: list[Messages] = []
    columns = zip(rows.parts, call.along(values, rows, Layout()), *ends, strict=True)
    for part, value, *indices in columns:
        meanings = tuple(call.scene.meaning(index) for index in indices)
        if meanings not in ROW_ENDS:
            return None
        parts.append(messages_of(part, value, ROW_ENDS[meanings]))
    if call.scene.has_repeats and not all(part.have_arrived for part in parts):
        raise NotUnderstood("an adjacency matrix of repeated edges")

    def write(old: Value, new: Messages) -> Value:
        return choose(new.kept, plus(old, new.value) if adds else new.value, old)

    arcs = reduce(write, [part for part in parts if not part.have_arrived], matrix.arcs)
    diagonal = reduce(write, [part for part in parts if part.have_arrived], matrix.diagonal)
    stored = _stored(parts)
    is_known = call.result.layout != torch.strided
    return [Matrix(arcs, diagonal, matrix.background, stored if is_known else None)]


def _stored(parts: list[Messages]) -> tuple[Part, ...] | None:
    """The entries that a sparse matrix lists, if none comes twice."""
    stored = tuple(Part(m.value.space, None if isinstance(m.kept, Fill) else m.kept) for m in parts)
    return stored if len({part.space for part in stored}) == len(stored) else None


def rearranged(call: Call) -> list[Role] | None:
    """The same entries in another shape, layout or type."""
    tensor = call["self"]
    matrix = call.role(tensor)
    if not isinstance(matrix, Matrix) or len(call.outputs) != 1:
        return None
    if not (is_square(call, call.result) or _is_flattened(call, call.result)):
        return None
    if call.name in ("permute", "t", "transpose"):
        order = [axis for axis in new_order(call, tensor) if axis in long_axes(tensor)]
        is_swapped = order != sorted(order)
        return [matrix.transposed() if is_swapped else matrix]
    if call.name in {*COPIES, *RESHAPES, *CONVERSIONS, "_to_copy", "expand", "select"}:
        dtype = call.result.dtype
        is_sparse = torch.strided not in (tensor.layout, call.result.layout)
        stored = matrix.stored if is_sparse else None
        if tensor.layout == torch.strided != call.result.layout:
            stored = _nonzero_parts(call, matrix)
        arcs, diagonal = cast(matrix.arcs, dtype), cast(matrix.diagonal, dtype)
        return [Matrix(arcs, diagonal, matrix.background.to(dtype), stored)]
    return None


def _nonzero_parts(call: Call, matrix: Matrix) -> tuple[Part, ...]:
    if matrix.background != 0:
        raise call.refusal()
    masks = (settled(call, apply(aten.ne.Scalar, v, 0)) for v in (matrix.arcs, matrix.diagonal))
    kept = (mask for mask in masks if not is_filled_with(mask, False))
    return tuple(Part(mask.space, None if isinstance(mask, Fill) else mask) for mask in kept)


def listed(call: Call) -> list[Role] | None:
    """The indices or the values of a sparse matrix, or the places of a dense one's entries."""
    tensor, name = call["self"], call.name.strip("_")
    matrix = call.role(tensor)
    if not isinstance(matrix, Matrix) or name not in LISTS:
        return None
    stored = _nonzero_parts(call, matrix) if name == "nonzero" else matrix.stored
    if not stored or tensor.ndim != 2:
        raise call.refusal()
    places = tensor.to_sparse_coo()._indices()
    rows = Rows(stored, None, places.shape[1], (digest_of(places),))

    def rowed(arcs: Value, diagonal: Value) -> Rowed:
        return Rowed(tuple(arcs if p.space == Space.ARCS else diagonal for p in rows.parts), rows)

    ids = call.scene.ids
    numbers, columns = (rowed(gather(ids, end), ids) for end in (By.SINK, By.SOURCE))
    if name in ("indices", "nonzero"):
        pairs = zip(numbers.values, columns.values, strict=True)
        ends = tuple(apply(aten.stack.default, [*pair], 1) for pair in pairs)
        return [Rowed(ends, rows, Layout(1 if name == "indices" else 0))]
    if name == "values":
        return [rowed(matrix.arcs, matrix.diagonal)]
    return [columns if name == "col_indices" else Pointers(numbers)]


def read(call: Call) -> list[Role] | None:
    """`matrix[rows, columns]`, for a list of edges."""
    indices = call["indices"] if call.name == "index" else []
    if len(indices) != 2 or call["self"].ndim != 2 or not is_square(call, call["self"]):
        return None
    roles = [role for role in map(call.rowed, indices) if role and role.layout == Layout()]
    if len(roles) != 2 or roles[0].rows != roles[1].rows or call.result.ndim != 1:
        return None
    matrix = as_matrix(call, call["self"])
    arcs, diagonal = (matrix.arcs, matrix.diagonal) if matrix else entries_of(call, call["self"])
    entries = {Meaning.SINK: arcs, Meaning.SOURCE: of_reverse_arcs(arcs), Meaning.NODE: diagonal}
    pairs = zip(roles[0].values, roles[1].values, strict=True)
    ends = [ROW_ENDS.get(tuple(map(call.scene.meaning, pair))) for pair in pairs]
    values = tuple(entries[end] for end in ends if end is not None)
    return [Rowed(values, roles[0].rows)] if len(values) == len(ends) else None


def compressed(call: Call) -> list[Role] | None:
    """From sorted row numbers to pointers, and back by `arange(n).repeat_interleave(diff)`."""
    role = call.role(call.tensors[0])
    if call.name == "_convert_indices_from_coo_to_csr" and isinstance(role, Rowed):
        return [Pointers(role)] if role.rows.order else None
    if not isinstance(role, Pointers):
        return None
    if call.name in COPIES:
        return [role]
    if call.name == "slice" and role.form == "all" and len(call.result) == call.scene.nodes.size:
        return [replace(role, form="stops" if call["start"] else "starts")]
    if call.name == "sub" and role.form == "stops":
        is_a_difference = call.role(call["other"]) == replace(role, form="starts")
        return [replace(role, form="counts")] if is_a_difference else None
    return [role.numbers] if (call.name, role.form) == ("repeat_interleave", "counts") else None
