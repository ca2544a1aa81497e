"""Messages between nodes that a model has given other numbers, as top-k pooling does."""

from typing import NamedTuple

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import Layout, apply, aten
from graphattack_env.victims.tracing.roles import Role, Rowed, Whole
from graphattack_env.victims.tracing.rules.messages import BY, index_axes, messages_of, total
from graphattack_env.victims.tracing.scene import Meaning
from graphattack_env.victims.tracing.values import Value, constant, gather


class Renumbering(NamedTuple):
    arcs: Rowed
    end: Meaning
    numbers: Value  # each node's new one; any, for a node that has lost its arcs


def _renumbering(call: Call) -> tuple[int, Renumbering] | None:
    if (found := index_axes(call, call["self"])) is None:
        return None
    dim, index, axis = found
    role = call.rowed(index)
    if role is None or role.layout != Layout(axis) or len(role.values) != 1:
        return None
    if (known := call.scene.by_one_end(role.values[0])) is None:
        return None
    end, numbers = known
    return dim, Renumbering(role, end, constant(numbers.clamp(0, call["self"].shape[dim] - 1)))


def gathered(call: Call) -> list[Role] | None:
    is_a_gather = call.name in ("gather", "index", "index_select")
    if not is_a_gather or call.role(call["self"]) is None or (found := _renumbering(call)) is None:
        return None
    dim, (index, end, numbers) = found
    rows = call.as_rows(
        apply(aten.index_select.default, call.whole(call["self"]), dim, numbers), dim
    )
    return [Rowed((gather(rows, BY[end]),), index.rows, Layout(dim))]


def summed(call: Call) -> list[Role] | None:
    if call.name not in ("index_add", "scatter_add") or call["alpha"] not in (None, 1):
        return None
    if (found := _renumbering(call)) is None:
        return None
    dim, (index, end, numbers) = found
    (sent,) = call.along(call.tensors[-1], index.rows, Layout(dim))
    sums = call.as_whole(total([messages_of(index.rows.parts[0], sent, end)]), Layout(dim))
    return [Whole(apply(aten.index_add.default, call.whole(call["self"]), dim, numbers, sums))]
