"""Moving work from arcs to nodes, of which there are fewer, and doing static work once."""

from dataclasses import replace
from typing import NamedTuple

import torch

from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.operation import (
    among_given,
    apply,
    aten,
    choose,
    lifted,
    may_fail,
    name_of,
    operand,
    shaped,
    times,
)
from graphattack_env.victims.tracing.values import (
    STATIC,
    Apply,
    By,
    Degree,
    Fill,
    Gather,
    MaskedSum,
    NeighbourSum,
    Space,
    Sum,
    Value,
    constant,
    example_like,
    fill,
    gather,
    in_order,
    is_filled_with,
    rewrite,
    substituted,
)

STORABLE = (Space.NODES, Space.GRAPHS, Space.WHOLE)


class Factors(NamedTuple):
    """A value of arcs as the product of one of their sources and one of their sinks."""

    source: Value | None
    sink: Value | None


def simplified(outputs: list[Value]) -> list[Value]:
    return rewrite(outputs, lambda value: _fused(_hoisted(value)))


def with_tables(outputs: list[Value], nodes: int, tables: dict[Value, Value]) -> list[Value]:
    """With a table in place of each value of nodes that is made from constants alone.

    `tables` has those that were made before, and gets the new ones.
    """
    needed = [part for value in in_order(outputs, _is_static) for part in value.inputs]
    static = [v for v in dict.fromkeys([*needed, *outputs]) if _is_static(v) and v not in tables]
    nothing = torch.zeros(0, dtype=torch.long)
    results = Frame(Nodes(None, nodes), nothing, nothing).run(Schedule(static))
    for value, rows in zip(static, results, strict=True):
        tables[value] = constant(rows.contiguous(), value.space, value.key)
    return substituted(outputs, tables)


def _is_static(value: Value) -> bool:
    return isinstance(value, Apply) and value.space in STORABLE and value.reach == STATIC


def _hoisted(value: Value) -> Value:
    """Work on one end of each arc is done on the nodes instead, before they are gathered."""
    if not isinstance(value, Apply) or value.space != Space.ARCS or may_fail(value):
        return value
    of_arcs = [v for v in value.inputs if v.space == Space.ARCS and not isinstance(v, Fill)]
    ends = {part.by if isinstance(part, Gather) else None for part in of_arcs}
    if len(ends) != 1 or (end := ends.pop()) is None:
        return value
    inputs = tuple(map(_on_nodes, value.inputs))
    return gather(replace(value, space=Space.NODES, inputs=inputs), end)


def _on_nodes(value: Value) -> Value:
    if value.space != Space.ARCS:
        return value
    return value.inputs[0] if isinstance(value, Gather) else replace(value, space=Space.NODES)


def _fused(value: Value) -> Value:
    """A sum of messages as a `NeighbourSum`, which never holds them."""
    if not isinstance(value, Sum) or value.space != Space.NODES:
        return value
    (messages,) = value.inputs
    if (found := among_given(messages)) is not None:
        return _as_masked_sum(*found) or value
    if isinstance(messages, Fill):
        degree = Degree(Space.NODES, example_like([1], value.example))
        is_count = is_filled_with(messages, 1) and messages.example.ndim == 1
        return degree if is_count else times(lifted(degree, value), _on_nodes(messages))
    if not value.example.is_floating_point():
        return value
    return _as_factors(messages) or _as_scaled_rows(messages) or value


def _as_masked_sum(kept: Value, messages: Value) -> Value | None:
    """The same for those arcs alone that the user's graph has."""
    if isinstance(messages, Fill):
        return MaskedSum(Space.NODES, messages.example, (_on_nodes(messages), kept))
    if not messages.example.is_floating_point():
        return None
    source, sink = _factors(messages) or (None, None)
    if source is None:
        scaled = _as_scaled_rows(messages)
        return scaled and MaskedSum(
            Space.NODES, scaled.example, (scaled.inputs[0], kept, scaled.inputs[1])
        )
    total = MaskedSum(Space.NODES, source.example, (source, kept))
    ones = fill(Space.NODES, 1, example_like([1], total.example))
    return _times_sink(total, sink, MaskedSum(Space.NODES, ones.example, (ones, kept)))


def _times_sink(total: Value, sink: Value | None, degree: Value) -> Value:
    """A node without arcs may have an infinite factor, which none of its messages would meet."""
    if sink is None:
        return total
    finite = apply(aten.nan_to_num.default, sink, 0, 0, 0)
    return times(total, choose(apply(aten.gt.Scalar, degree, 0), sink, finite))


def _as_factors(messages: Value) -> Value | None:
    """The sink's factor is the same in each of its messages, so it may come after their sum."""
    source, sink = _factors(messages) or (None, None)
    if source is None:
        return None
    total = NeighbourSum(Space.NODES, source.example, (source,))
    return _times_sink(total, sink, Degree(Space.NODES, example_like([1], total.example)))


def _as_scaled_rows(messages: Value) -> Value | None:
    """For messages that are the source's row times one number."""
    if name_of(messages) != "mul" or len(messages.inputs) != 2 or not _is_plain(messages):
        return None
    for scale, rows in (messages.inputs, messages.inputs[::-1]):
        is_a_number = scale.space == Space.ARCS and scale.width == 1
        if is_a_number and isinstance(rows, Gather) and rows.by == By.SOURCE:
            return NeighbourSum(Space.NODES, messages.example, (rows.inputs[0], shaped(scale, ())))
    return None


def _is_plain(value: Value) -> bool:
    """Whether it is an operation on rows that lie first, which keeps their type."""
    keeps_type = all(part.example.dtype == value.example.dtype for part in value.inputs)
    return isinstance(value, Apply) and value.function.has_rows_first and keeps_type


def _factors(value: Value) -> Factors | None:
    if value.space != Space.ARCS:
        return None
    if isinstance(value, Fill):
        is_one = is_filled_with(value, 1) and value.width == 1
        return Factors(None if is_one else _on_nodes(value), None)
    if isinstance(value, Gather):
        h = value.inputs[0]
        return Factors(h, None) if value.by == By.SOURCE else Factors(None, h)
    if name_of(value) not in ("div", "mul", "neg", "reshape") or not _is_plain(value):
        return None
    parts = [found for found in map(_factors, value.inputs) if found is not None]
    return _combined(value, *parts) if len(parts) == len(value.inputs) else None


def _combined(value: Value, first: Factors, second: Factors | None = None) -> Factors | None:
    """The factors of an operation, from those of its one or two inputs."""
    name = name_of(value)
    if name == "reshape" and value.width == 1:
        return Factors(*(part and shaped(part, value.example.shape[1:]) for part in first))
    if name in ("mul", "neg") and second is None and first.source is not None:
        inputs, example = (first.source,), first.source.example
        return first._replace(
            source=replace(value, space=Space.NODES, inputs=inputs, example=example)
        )
    if second is None or operand(value, "rounding_mode") is not None:
        return None
    if name == "div":
        second = Factors(*(part and apply(aten.reciprocal.default, part) for part in second))
    return Factors(_product(first.source, second.source), _product(first.sink, second.sink))


def _product(first: Value | None, second: Value | None) -> Value | None:
    if first is None or second is None:
        return first or second
    return times(first, second)
