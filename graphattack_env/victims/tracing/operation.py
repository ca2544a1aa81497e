"""One torch operation, ready to run on any number of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.values import (
    Apply,
    By,
    Constant,
    Entries,
    Fill,
    Gather,
    Given,
    Space,
    Value,
    example_like,
    in_order,
    is_filled_with,
    rewrite,
)

aten = torch.ops.aten
DIVISIONS = {"div", "floor_divide", "fmod", "remainder"}
IGNORING_STRIDES = {"mkldnn_rnn_layer"}


class Layout(NamedTuple):
    """Where a model's own tensor has its rows. A row may be a block of several places."""

    axis: int = 0
    block: int = 1

    def rows_first(self, tensor: Tensor) -> Tensor:
        if self.block > 1:
            tensor = tensor.unflatten(self.axis, (-1, self.block))
        return tensor.movedim(self.axis, 0) if self.axis else tensor

    def restored(self, rows: Tensor) -> Tensor:
        tensor = rows.movedim(0, self.axis) if self.axis else rows
        return tensor.flatten(self.axis, self.axis + 1) if self.block > 1 else tensor


class Slot(NamedTuple):
    """Stands for one of the inputs among the arguments of an operation."""

    number: int
    layout: Layout = Layout()


def mapped(function: Callable[[Any], Any], argument: Any) -> Any:
    """An argument is one thing, or a list of them."""
    return list(map(function, argument)) if isinstance(argument, list) else function(argument)


@dataclass(frozen=True)
class Operation:
    op: Any
    arguments: dict[str, Any]
    layout: Layout = Layout()  # noqa: RUF009 (a tuple) of the result
    output: int | None = None  # which result, if there are several

    def __call__(self, *inputs: Tensor) -> Tensor:
        arguments = self.arguments.copy()
        for name, item in self._tensors:
            is_one = type(item) is Slot
            arguments[name] = (
                self._filled(item, inputs) if is_one else [self._filled(i, inputs) for i in item]
            )
        result = self.op(**arguments)
        return self.layout.rows_first(result if self.output is None else result[self.output])

    def _filled(self, item: Any, inputs: tuple[Tensor, ...]) -> Any:
        if type(item) is not Slot:
            return item
        tensor = item.layout.restored(inputs[item.number])
        return tensor.contiguous() if self.name in IGNORING_STRIDES else tensor

    @cached_property
    def _tensors(self) -> list[tuple[str, Any]]:
        """The arguments that are slots, or lists with some."""
        lists = {
            name: item if isinstance(item, list) else [item]
            for name, item in self.arguments.items()
        }
        return [(name, self.arguments[name]) for name in lists if Slot in map(type, lists[name])]

    @cached_property
    def key(self) -> str:
        return repr(self)

    @cached_property
    def name(self) -> str:
        return self.op.overloadpacket.__name__

    @property
    def has_rows_first(self) -> bool:
        slots = [item for item in self.arguments.values() if isinstance(item, Slot)]
        return all(layout == Layout() for layout in (self.layout, *(s.layout for s in slots)))


def applied(function: Operation, inputs: tuple[Value, ...], space: Space, example: Tensor) -> Value:
    """An `Apply`, or its result if that is the same in every row."""
    if space != Space.WHOLE and all(isinstance(v, Fill) or _is_weight(v) for v in inputs):
        return Fill(space, function(*(value.example for value in inputs)))
    return Apply(space, example_like(example.shape, example), inputs, function=function)


def _is_weight(value: Value) -> bool:
    return isinstance(value, Constant) and value.space == Space.WHOLE


def apply(op: Any, *arguments: Any, **keywords: Any) -> Value:
    """An operation of our own on values, which must keep their rows apart."""
    inputs: list[Value] = []

    def slot(item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        inputs.append(item)
        return Slot(len(inputs) - 1)

    names = [argument.name for argument in op._schema.arguments]
    named = dict(zip(names, arguments, strict=False)) | keywords
    function = Operation(op, {name: mapped(slot, item) for name, item in named.items()})
    space = next((value.space for value in inputs if value.space != Space.WHOLE), Space.WHOLE)
    return applied(function, tuple(inputs), space, function(*(value.example for value in inputs)))


def name_of(value: Value) -> str:
    """Of the operation that makes it, if one does."""
    return value.function.name if isinstance(value, Apply) else ""


def may_fail(value: Value) -> bool:
    """Whether its operation raises an error on some numbers, such as a degree of 0."""
    divides = name_of(value) in DIVISIONS
    looks_up = name_of(value) in ("embedding", "gather", "index", "index_select", "scatter")
    return looks_up or (divides and not value.example.is_floating_point())


def operand(value: Value, name: str) -> Any:
    """An argument of that operation: a value or a number."""
    assert isinstance(value, Apply)
    item = value.function.arguments.get(name)
    return value.inputs[item.number] if isinstance(item, Slot) else item


def shaped(value: Value, shape: tuple[int, ...]) -> Value:
    """With rows of that shape."""
    if value.example.shape[1:] == shape:
        return value
    return apply(aten.reshape.default, value, [-1, *shape])


def lifted(value: Value, like: Value) -> Value:
    """A value of one number a row, shaped so that it broadcasts against another."""
    return shaped(value, (1,) * (like.example.ndim - 1))


def cast(value: Value, dtype: torch.dtype) -> Value:
    if value.example.dtype == dtype:
        return value
    return apply(aten._to_copy.default, value, dtype=dtype)


def plus(first: Value, second: Value) -> Value:
    """Of two values of one shape."""
    if is_filled_with(first, 0):
        return second
    return first if is_filled_with(second, 0) else apply(aten.add.Tensor, first, second)


def times(first: Value, second: Value) -> Value:
    return apply(aten.mul.Tensor, first, second)


def choose(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Row by row."""
    if isinstance(condition, Fill):
        return chosen if condition.example.all() else otherwise
    return apply(aten.where.self, lifted(condition, chosen), chosen, otherwise)


def among_given(value: Value) -> tuple[Value, Value] | None:
    """The mask and the rows, for rows of arcs that are 0 wherever the user's graph has no arc."""
    if name_of(value) != "where" or not is_filled_with(operand(value, "other"), 0):
        return None
    kept, rows = operand(value, "condition"), operand(value, "self")
    while name_of(kept) == "reshape":
        kept = kept.inputs[0]
    is_a_mask = kept.space == rows.space == Space.ARCS and kept.example.ndim == 1
    fits = rows.example.shape == value.example.shape and rows.example.dtype == value.example.dtype
    steps = in_order([kept], lambda part: part.space != Space.ARCS)
    is_given = any(isinstance(step, Given) and step.name is None for step in steps)
    return (kept, rows) if is_a_mask and fits and is_given else None


def of_reverse_arcs(value: Value) -> Value:
    """A value of arcs, with each arc's row swapped for that of its reverse."""

    def swapped(part: Value) -> Value:
        if isinstance(part, Gather):
            return replace(part, by=By.SINK if part.by == By.SOURCE else By.SOURCE)
        if isinstance(part, Given):
            return replace(part, reverse=not part.reverse)
        if isinstance(part, Entries):
            return replace(part, inputs=(apply(aten.t.default, part.inputs[0]),))
        return part

    return rewrite([value], swapped, stop=lambda part: part.space != Space.ARCS)[0]
