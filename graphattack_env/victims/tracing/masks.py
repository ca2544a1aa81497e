"""Sums over the arcs of a graph that is not simple, with each arc's presence as the last step.

An adjacency matrix has that presence inside its entries, where `adj > 0` would hide it from slopes.
"""

from dataclasses import replace

from graphattack_env.victims.tracing.operation import applied, choose, name_of, operand
from graphattack_env.victims.tracing.values import (
    Apply,
    Fill,
    Given,
    Space,
    Sum,
    Value,
    fill,
    in_order,
    is_filled_with,
    rewrite,
)


def with_outer_masks(value: Value) -> Value:
    if not isinstance(value, Sum) or value.space != Space.NODES:
        return value
    return replace(value, inputs=(_by_cases(value.inputs[0]),))


def _by_cases(messages: Value) -> Value:
    """A choice between what they are with an arc, and what they are without it."""
    steps = in_order([messages], _is_not_of_arcs)
    mask = next((step for step in steps if isinstance(step, Given) and step.name is None), None)
    if mask is None:
        return messages
    present, absent = (_by_cases(_assuming(messages, mask, holds)) for holds in (True, False))
    return choose(mask, present, absent)


def _assuming(messages: Value, mask: Given, holds: bool) -> Value:
    def settled(value: Value) -> Value:
        return fill(Space.ARCS, holds, mask.example) if value == mask else _folded(value)

    return rewrite([messages], settled, stop=_is_not_of_arcs)[0]


def _folded(value: Value) -> Value:
    """Without the work that a constant input has settled."""
    if not isinstance(value, Apply):
        return value
    name, zeros = name_of(value), [part for part in value.inputs if is_filled_with(part, 0)]
    if zeros and (
        name in ("mul", "logical_and") or (name == "div" and zeros == [operand(value, "self")])
    ):
        return fill(Space.ARCS, 0, value.example)
    condition = operand(value, "condition")
    if name == "where" and isinstance(condition, Fill) and condition.width == 1:
        chosen = operand(value, "self" if condition.example.item() else "other")
        if chosen.space == Space.ARCS and _are_alike(chosen, value):
            return chosen
    return applied(value.function, value.inputs, value.space, value.example)


def _are_alike(first: Value, second: Value) -> bool:
    return (first.example.shape, first.example.dtype) == (
        second.example.shape,
        second.example.dtype,
    )


def _is_not_of_arcs(value: Value) -> bool:
    return value.space != Space.ARCS
