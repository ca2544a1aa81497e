"""Message passing: from nodes to the arcs at them and back, and between nodes and their graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import (
    Layout,
    apply,
    aten,
    cast,
    choose,
    lifted,
    of_reverse_arcs,
    plus,
    shaped,
)
from graphattack_env.victims.tracing.roles import NotUnderstood, Part, Role, Rowed, Rows
from graphattack_env.victims.tracing.rules.rowwise import single_index
from graphattack_env.victims.tracing.scene import Guard, Meaning
from graphattack_env.victims.tracing.values import (
    AtEnd,
    By,
    Fill,
    Maximum,
    Median,
    Space,
    Sum,
    Value,
    fill,
    gather,
    truth,
)

GATHERS = {"embedding", "gather", "index", "index_select"}
SCATTERS = {"index_add", "index_put", "index_reduce", "scatter", "scatter_add", "scatter_reduce"}
ENDS = (Meaning.FIRST, Meaning.SECOND)
BY = {Meaning.SOURCE: By.SOURCE, Meaning.SINK: By.SINK, Meaning.GRAPH: By.GRAPH}


class Index(NamedTuple):
    """An index into all nodes, or into all graphs."""

    rows: Rows
    meanings: Sequence[Meaning]  # of each part
    into: Space


class Messages(NamedTuple):
    """Rows on their way to their sinks or their graphs, or loops that are there already."""

    value: Value
    kept: Value
    have_arrived: bool


def as_index(call: Call, index: Tensor, axis: int, length: int) -> Index | None:
    """If it says, along that axis alone, which of `length` nodes or graphs each row is about."""
    role = call.rowed(index)
    if role is None or role.layout != Layout(axis):
        return None
    meanings = [call.scene.meaning(value) for value in role.values]
    of_nodes = [m for m in meanings if m in (Meaning.SOURCE, Meaning.SINK, Meaning.NODE)]
    if len(of_nodes) == len(meanings) and length == call.scene.count(Space.NODES):
        return Index(role.rows, of_nodes, Space.NODES)
    if meanings in ([Meaning.FIRST], [Meaning.SECOND]) and length == call.scene.count(Space.NODES):
        return Index(role.rows, meanings, Space.NODES)  # type: ignore[arg-type]
    if meanings == [Meaning.GRAPH] and length == call.scene.count(Space.GRAPHS):
        return Index(role.rows, [Meaning.GRAPH], Space.GRAPHS)
    return None


def index_axes(call: Call, table: Tensor) -> tuple[int, Tensor, int] | None:
    """The axis of the table that a call indexes, the index, and the axis along which that runs."""
    if (found := single_index(call)) is None:
        return None
    dim, index = found
    if call.name != "gather" and not call.name.startswith("scatter"):
        return (dim, index, 0) if index.ndim == 1 else None
    others = [size for axis, size in enumerate(index.shape) if axis != dim]
    fits = others == [size for axis, size in enumerate(table.shape) if axis != dim]
    return (dim, index, dim) if fits else None


def _index_of(call: Call, table: Tensor) -> tuple[int, Index] | None:
    if (found := index_axes(call, table)) is None:
        return None
    dim, index, axis = found
    known = as_index(call, index, axis, table.shape[dim])
    return None if known is None else (dim, known)


def gathered(call: Call) -> list[Role] | None:
    if call.name not in GATHERS:
        return None
    table = call["weight" if call.name == "embedding" else "self"]
    if (found := _index_of(call, table)) is None:
        return None
    dim, index = found
    value = call.rows_of(index.into, table, dim)
    return [Rowed(_at(value, index), index.rows, Layout(dim))]


def _at(value: Value, index: Index) -> tuple[Value, ...]:
    if index.meanings[0] in ENDS:
        return (AtEnd(Space.PAIRS, value.example, (value,), end=ENDS.index(index.meanings[0])),)
    return tuple(value if m == Meaning.NODE else gather(value, BY[m]) for m in index.meanings)


def scattered(call: Call) -> list[Role] | None:
    if call.name not in SCATTERS or (found := _index_of(call, call["self"])) is None:
        return None
    (dim, index), kind = found, _reduction(call)
    sent = next(
        call[name] for name in ("src", "source", "values", "self") if call[name] is not None
    )
    is_full = sent.ndim == call["self"].ndim and call["value"] is None
    is_unordered = kind is not None or list(index.meanings) == [Meaning.NODE]
    if not is_unordered or not is_full or call["alpha"] not in (None, 1):
        return None
    start = call.rows_of(index.into, call["self"], dim)
    values = call.along(sent, index.rows, Layout(dim))
    if values[0].example.shape != start.example.shape:
        return None
    messages = [*map(messages_of, index.rows.parts, values, index.meanings)]
    with_start = call["include_self"] is not False
    if kind is None:  # each node is written to once at most
        if call["reduce"] is not None:
            return None
        value = choose(messages[0].kept, messages[0].value, start)
    elif kind in ("amax", "amin"):
        value = _extreme(call, kind, start, messages, with_start)
    else:
        value = _sum_or_mean(kind, start, messages, with_start)
    return [Rowed((value,), Rows.all_of(index.into, call["self"].shape[dim]), Layout(dim))]


def _reduction(call: Call) -> str | None:
    """Without one, the last row to be written wins, which depends on their order."""
    if call.name in ("index_add", "scatter_add") or call["accumulate"] or call["reduce"] == "add":
        return "sum"
    return call["reduce"] if call["reduce"] in ("amax", "amin", "mean", "sum") else None


def messages_of(part: Part, value: Value, meaning: Meaning) -> Messages:
    if part.space == Space.PAIRS:
        raise NotUnderstood("mixing the pairs that it is asked about")
    kept = part.kept or truth(part.space, value.example)
    if meaning == Meaning.SOURCE:
        value, kept = of_reverse_arcs(value), of_reverse_arcs(kept)
    return Messages(value, kept, have_arrived=meaning == Meaning.NODE)


def _destination(messages: Messages) -> Space:
    return Space.NODES if messages.value.space == Space.ARCS else Space.GRAPHS


def total(parts: Iterable[Messages]) -> Value:
    def summed(messages: Messages) -> Value:
        value = messages.value
        value = choose(messages.kept, value, fill(value.space, 0, value.example))
        if messages.have_arrived:
            return value
        return Sum(_destination(messages), value.example, (value,))

    return reduce(plus, map(summed, parts))


def counted(parts: Iterable[Messages], dtype: torch.dtype) -> Value:
    return total(m._replace(value=cast(truth(m.value.space, m.kept.example), dtype)) for m in parts)


def _sum_or_mean(kind: str, start: Value, parts: list[Messages], with_start: bool) -> Value:
    if with_start:
        parts = [Messages(start, truth(start.space, start.example), True), *parts]
    value, count = total(parts), counted(parts, start.example.dtype)
    if kind == "mean":
        rounding = None if start.example.is_floating_point() else "floor"
        divisor = lifted(apply(aten.clamp.default, count, 1), value)
        value = apply(aten.div.Tensor_mode, value, divisor, rounding_mode=rounding)
    return value if with_start else choose(apply(aten.gt.Scalar, count, 0), value, start)


def _extreme(call: Call, kind: str, start: Value, parts: list[Messages], with_start: bool) -> Value:
    def signed(value: Value) -> Value:
        reverse = aten.neg if value.example.is_floating_point() else aten.bitwise_not
        return value if kind == "amax" else apply(reverse.default, value)

    is_certain = any(
        m.have_arrived and m.kept == truth(m.kept.space, m.value.example) for m in parts
    )
    if len(parts) > 1 and not (with_start or is_certain) and start.example.is_floating_point():
        # Some nodes get a message from one part alone, and others from none.
        worst = fill(start.space, -torch.inf if kind == "amax" else torch.inf, start.example)
        has_any = apply(aten.gt.Scalar, counted(parts, start.example.dtype), 0)
        return choose(has_any, _extreme(call, kind, worst, parts, with_start=True), start)
    parts = sorted(parts, key=lambda m: (not m.have_arrived, not isinstance(m.kept, Fill)))
    best, has_a_rival = signed(start), with_start
    for place, messages in enumerate(parts):
        value = signed(messages.value)
        if place and not has_a_rival:  # some nodes have had a message, and others not
            raise call.refusal()
        if messages.have_arrived:
            value = apply(aten.maximum.default, best, value) if has_a_rival else value
            best = choose(messages.kept, value, best)
            has_a_rival |= messages.kept == truth(value.space, value.example)
        else:
            inputs = (value, messages.kept, best)
            best = Maximum(best.space, best.example, inputs, with_default=has_a_rival)
    return signed(best)


def bincount(call: Call) -> list[Role] | None:
    if call.name != "bincount" or not (index := as_index(call, call["self"], 0, len(call.result))):
        return None
    role, weights = call.rowed(call["self"]), call["weights"]
    assert role is not None
    values = role.values if weights is None else call.along(weights, index.rows, Layout())
    messages = [*map(messages_of, index.rows.parts, values, index.meanings)]
    if call["minlength"] < len(call.result) and index.into == Space.NODES:
        guard_maximum(call, role, call["self"].max()[None])
    value = counted(messages, torch.int64) if weights is None else total(messages)
    return [Rowed((cast(value, call.result.dtype),), Rows.all_of(index.into, len(call.result)))]


def to_nodes(role: Rowed) -> list[Messages]:
    """Rows of arcs and nodes, each bound for one node."""
    ends = [Meaning.SINK if p.space == Space.ARCS else Meaning.NODE for p in role.rows.parts]
    return [*map(messages_of, role.rows.parts, role.values, ends)]


def guard_maximum(call: Call, role: Rowed, peak: Tensor) -> None:
    """`peak` is one row: the maximum of each column, or of all of them."""
    values = [shaped(cast(value, torch.float64), (value.width,)) for value in role.values]
    if peak.numel() == 1:
        values = [apply(aten.amax.default, value, [1], True) for value in values]
    lowest = fill(Space.NODES, -torch.inf, values[0].example)
    value = _extreme(call, "amax", lowest, to_nodes(replace(role, values=tuple(values))), True)
    call.scene.guards.append(Guard(value, peak.double().reshape(1, -1)))


def median(call: Call) -> Role:
    """Of `weighted_median`, over arcs and loops."""
    nodes, role = call.scene.count(Space.NODES), call.rowed(call["edges"])
    if role is None or [part.space for part in role.rows.parts] != [Space.ARCS, Space.NODES]:
        raise call.refusal()
    ends = [call.scene.meaning(apply(aten.select.int, role.values[0], 1, row)) for row in (0, 1)]
    if ends != [Meaning.SOURCE, Meaning.SINK]:
        raise call.refusal()
    z = call.rows_of(Space.NODES, call["z"], 0)
    weights = call.along(call["weight"], role.rows, Layout())
    arcs, loops = (
        choose(messages.kept, messages.value, fill(messages.value.space, 0, weights[0].example))
        for messages in to_nodes(Rowed(weights, role.rows))
    )
    inputs = (gather(z, By.SOURCE), arcs, z, loops)
    return Rowed((Median(Space.NODES, z.example, inputs),), Rows.all_of(Space.NODES, nodes))
