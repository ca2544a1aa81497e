"""Moving work from arcs to nodes, of which there are fewer, and doing static work once."""

from dataclasses import replace
from typing import NamedTuple

import torch

from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.operation import (
    apply,
    aten,
    cast,
    lifted,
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
    NeighbourSum,
    Space,
    Sum,
    Value,
    constant,
    example_like,
    gather,
    in_order,
    is_filled_with,
    rewrite,
    substituted,
)


class Factors(NamedTuple):
    """A value of arcs as the product of one of their sources and one of their sinks."""

    source: Value | None
    sink: Value | None


def simplified(outputs: list[Value]) -> list[Value]:
    return rewrite(outputs, lambda value: _fused(_hoisted(value)))


def with_tables(outputs: list[Value], nodes: int) -> list[Value]:
    """With a table in place of each value of nodes that is made from constants alone."""
    needed = [part for value in in_order(outputs, _is_static) for part in value.inputs]
    static = [value for value in dict.fromkeys([*needed, *outputs]) if _is_static(value)]
    nothing = torch.zeros(0, dtype=torch.long)
    results = Frame(Nodes(None, nodes), nothing, nothing).run(Schedule(static))
    tables: dict[Value, Value] = {
        value: constant(rows.contiguous(), value.space, value.key)
        for value, rows in zip(static, results, strict=True)
    }
    return substituted(outputs, tables)


def _is_static(value: Value) -> bool:
    return isinstance(value, Apply) and value.space != Space.ARCS and value.reach == STATIC


def _hoisted(value: Value) -> Value:
    """Work on one end of each arc is done on the nodes instead, before they are gathered."""
    if not isinstance(value, Apply) or value.space != Space.ARCS:
        return value
    of_arcs = [v for v in value.inputs if v.space == Space.ARCS and not isinstance(v, Fill)]
    ends = {part.by if isinstance(part, Gather) else None for part in of_arcs}
    if len(ends) != 1 or (end := ends.pop()) is None:
        return value
    return gather(
        replace(value, space=Space.NODES, inputs=tuple(map(_on_nodes, value.inputs))), end
    )


def _on_nodes(value: Value) -> Value:
    if value.space != Space.ARCS:
        return value
    return value.inputs[0] if isinstance(value, Gather) else replace(value, space=Space.NODES)


def _fused(value: Value) -> Value:
    """A sum of messages as a `NeighbourSum`, which never holds them."""
    if not isinstance(value, Sum) or value.space != Space.NODES:
        return value
    (messages,) = value.inputs
    if isinstance(messages, Fill):
        degree = Degree(Space.NODES, example_like([1], value.example))
        is_count = is_filled_with(messages, 1) and messages.example.ndim == 1
        return degree if is_count else times(lifted(degree, value), _on_nodes(messages))
    if not value.example.is_floating_point():
        return value
    source, sink = _factors(messages) or (None, None)
    if source is not None:
        total = NeighbourSum(Space.NODES, source.example, (source,))
        # A node without arcs may have an infinite factor, which none of its messages would meet.
        return (
            total if sink is None else times(total, apply(aten.nan_to_num.default, sink, 0, 0, 0))
        )
    if _is_product(messages):
        for scale, rows in (messages.inputs, messages.inputs[::-1]):
            is_a_number = scale.space == Space.ARCS and scale.width == 1
            if is_a_number and isinstance(rows, Gather) and rows.by == By.SOURCE:
                h, scale = (cast(v, value.example.dtype) for v in (rows.inputs[0], scale))
                h = shaped(h, value.example.shape[1:])
                return NeighbourSum(Space.NODES, value.example, (h, shaped(scale, ())))
    return value


def _is_product(value: Value) -> bool:
    return name_of(value) == "mul" and len(value.inputs) == 2 and _has_rows_first(value)


def _has_rows_first(value: Value) -> bool:
    return isinstance(value, Apply) and value.function.has_rows_first


def _factors(value: Value) -> Factors | None:
    if value.space != Space.ARCS or not value.example.is_floating_point():
        return None
    if isinstance(value, Fill):
        return Factors(
            None if is_filled_with(value, 1) and value.width == 1 else _on_nodes(value), None
        )
    if isinstance(value, Gather):
        h = value.inputs[0]
        return Factors(h, None) if value.by == By.SOURCE else Factors(None, h)
    if not _has_rows_first(value) or any(
        v.example.dtype != value.example.dtype for v in value.inputs
    ):
        return None
    name, parts = name_of(value), [_factors(part) for part in value.inputs]
    if any(part is None for part in parts):
        return None
    first, last = parts[0], parts[-1]
    assert first is not None and last is not None
    if name == "mul" and len(parts) == 2:
        return Factors(_product(first.source, last.source), _product(first.sink, last.sink))
    if name == "div" and len(parts) == 2 and operand(value, "rounding_mode") is None:
        source, sink = (part and apply(aten.reciprocal.default, part) for part in last)
        return Factors(_product(first.source, source), _product(first.sink, sink))
    if name == "reshape" and value.width == 1:
        source, sink = (part and shaped(part, value.example.shape[1:]) for part in first)
        return Factors(source, sink)
    if name in ("mul", "neg") and first.source is not None:
        return Factors(
            replace(value, space=Space.NODES, inputs=(first.source,), example=first.source.example),
            first.sink,
        )
    return None


def _product(first: Value | None, second: Value | None) -> Value | None:
    return first or second if first is None or second is None else times(first, second)
