"""Changing a list of edges: adding loops to it, masking it and sorting it."""

from dataclasses import replace

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import Layout, apply, aten, choose
from graphattack_env.victims.tracing.roles import Part, Role, Rowed, Rows, Shuffle
from graphattack_env.victims.tracing.rules.rowwise import single_index
from graphattack_env.victims.tracing.values import Fill, Space, Value

Roles = list[Role | None]


def joined(call: Call) -> Roles | None:
    """Lists end to end. One that no edit changes must have a row for each node."""
    if call.name != "cat":
        return None
    tensors, axis = call["tensors"], call["dim"] % call.result.ndim
    roles = [role for role in map(call.rowed, tensors) if role and not role.rows.is_fixed]
    if not roles or roles[0].layout != Layout(axis):
        return None
    values: list[Value] = []
    lists: list[Rows] = []
    for tensor in tensors:
        role = call.rowed(tensor)
        if role is None and not tensor.numel():
            continue
        nodes = Rows.all_of(Space.NODES, call.scene.count(Space.NODES))
        lists.append(nodes if role is None or role.rows.is_fixed else role.rows)
        values += call.along(tensor, lists[-1], Layout(axis))
    if any(value.example.dtype != call.result.dtype for value in values):
        values = [apply(aten._to_copy.default, v, dtype=call.result.dtype) for v in values]
    parts = tuple(part for rows in lists for part in rows.parts)
    order = tuple(rows.order for rows in lists) if any(rows.order for rows in lists) else ()
    sizes = None if order else tuple(size for rows in lists for size in rows.sizes or ())
    return [Rowed(tuple(values), Rows(parts, sizes, call.result.shape[axis], order), Layout(axis))]


def _mask_of(call: Call) -> tuple[int, Tensor, Rowed] | None:
    """The axis, the tensor and the role of the one index, if it says which rows to keep."""
    if call.name not in ("index", "index_put") or (found := single_index(call)) is None:
        return None
    dim, mask = found
    role = call.rowed(mask)
    if role is None or mask.dtype != torch.bool or mask.ndim != 1 or role.layout != Layout():
        return None
    values = tuple(settled(call, value) for value in role.values)
    return dim, mask, replace(role, values=values)


def settled(call: Call, mask: Value) -> Value:
    """A mask of nodes as a `Fill`, if it keeps all or none whatever the edits."""
    rows = call.scene.static_rows(mask) if mask.space == Space.NODES else None
    return Fill(mask.space, rows[:1]) if rows is not None and (rows == rows[0]).all() else mask


def _keeps_any(mask: Value) -> bool:
    return not isinstance(mask, Fill) or bool(mask.example.any())


def _kept_rows(mask: Tensor, role: Rowed) -> Rows:
    parts, sizes = [], []
    pieces = (
        [mask] * len(role.values) if role.rows.sizes is None else mask.split([*role.rows.sizes])
    )
    for part, kept, piece in zip(role.rows.parts, role.values, pieces, strict=True):
        if not _keeps_any(kept):
            continue
        if not isinstance(kept, Fill):
            both = kept if part.kept is None else apply(aten.logical_and.default, part.kept, kept)
            part = Part(part.space, both)
        parts.append(part)
        sizes.append(int(piece.sum()))
    known = None if role.rows.sizes is None else tuple(sizes)
    return Rows(tuple(parts), known, int(mask.sum()), role.rows.order)


def masked(call: Call) -> Roles | None:
    """`rows[mask]`. If it can keep nothing, that is a constant."""
    if call.name != "index" or (found := _mask_of(call)) is None:
        return None
    dim, mask, role = found
    values = call.along(call["self"], role.rows, Layout(dim))
    kept = tuple(
        value for value, keeps in zip(values, role.values, strict=True) if _keeps_any(keeps)
    )
    return [Rowed(kept, _kept_rows(mask, role), Layout(dim)) if kept else None]


def assigned(call: Call) -> Roles | None:
    """`rows[mask] = values`."""
    if call.name != "index_put" or call["accumulate"]:
        return None
    if any(i is not None and call.role(i) is None and not i.numel() for i in call["indices"]):
        return [call.role(call["self"])]
    if (found := _mask_of(call)) is None:
        return None
    dim, mask, role = found
    olds, given = call.along(call["self"], role.rows, Layout(dim)), call["values"]
    if call.role(given) is None and given.numel() == 1:
        row = given.to(olds[0].example).reshape(()).expand(olds[0].example.shape).clone()
        news = iter([Fill(part.space, row) for part in _kept_rows(mask, role).parts])
    elif given.ndim == call["self"].ndim and any(map(_keeps_any, role.values)):
        news = iter(call.along(given, _kept_rows(mask, role), Layout(dim)))  # type: ignore[arg-type]
    else:
        return None
    values = [
        choose(keeps, next(news), old) if _keeps_any(keeps) else old
        for keeps, old in zip(role.values, olds, strict=True)
    ]
    if any(value.example.shape != olds[0].example.shape for value in values):
        raise call.refusal()
    return [Rowed(tuple(values), role.rows, Layout(dim))]


def sorted_rows(call: Call) -> Roles | None:
    """The order of edges cannot matter, since no rule accepts an operation that would see it."""
    role = call.rowed(call["self"]) if call.name == "sort" else None
    if role is None or role.rows.is_fixed or call["self"].ndim != 1 or role.layout != Layout():
        return None
    shuffle = Shuffle(role.rows, (*role.values, bool(call["descending"])))
    return [Rowed(role.values, _shuffled(shuffle)), shuffle]


def shuffled(call: Call) -> Roles | None:
    if call.name not in ("index", "index_select") or (found := single_index(call)) is None:
        return None
    dim, shuffle = found[0], call.role(found[1])
    if not isinstance(shuffle, Shuffle):
        return None
    values = call.along(call["self"], shuffle.rows, Layout(dim))
    return [Rowed(values, _shuffled(shuffle), Layout(dim))]


def _shuffled(shuffle: Shuffle) -> Rows:
    return replace(shuffle.rows, sizes=None, order=(shuffle.rows.order, shuffle.by))
