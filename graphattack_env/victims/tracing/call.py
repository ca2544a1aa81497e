"""One operation of a running model, and its tensors as values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from graphattack_env.victims.tracing.operation import Layout, Operation, Slot, apply, aten, mapped
from graphattack_env.victims.tracing.roles import Matrix, NotUnderstood, Role, Rowed, Rows, Whole
from graphattack_env.victims.tracing.scene import Scene
from graphattack_env.victims.tracing.values import (
    Apply,
    Dense,
    Fill,
    Space,
    Value,
    constant,
    example_like,
)


@dataclass(frozen=True)
class Call:
    op: Any
    arguments: dict[str, Any]  # by the names in its schema, without those left at their defaults
    result: Any
    scene: Scene
    role: Callable[[Any], Role | None]

    @property
    def name(self) -> str:
        return getattr(self.op, "overloadpacket", self.op).__name__

    def __getitem__(self, name: str) -> Any:
        if name in self.arguments:
            return self.arguments[name]
        defaults = (a.default_value for a in self.op._schema.arguments if a.name == name)
        return next(defaults, None)

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_in(list(self.arguments.values()))

    @property
    def outputs(self) -> list[Tensor]:
        return tensors_in(self.result)

    def rowed(self, tensor: Any) -> Rowed | None:
        role = self.role(tensor)
        return role if isinstance(role, Rowed) else None

    def doubt(self, action: str) -> None:
        """From here on, the program holds for the slopes at this graph, and for no query."""
        self.scene.doubts.append(located(action))

    def refusal(self) -> NotUnderstood:
        return NotUnderstood(self.origin)

    @property
    def origin(self) -> str:
        return located(self.name.strip("_"))

    def whole(self, tensor: Tensor) -> Value:
        """Any tensor whose shape no edit changes, as the model holds it."""
        role = self.role(tensor)
        if role is None:
            return constant(tensor.detach().clone())
        if isinstance(role, Whole):
            return role.value
        if isinstance(role, Rowed) and role.rows.is_fixed:
            return self.as_whole(role.values[0], role.layout)
        if isinstance(role, Matrix) and tensor.layout == torch.strided:
            square = example_like([self.scene.nodes.size] * 2, tensor)
            inputs = (role.arcs, role.diagonal, constant(role.background))
            dense = apply(aten.reshape.default, Dense(Space.WHOLE, square, inputs), [*tensor.shape])
            return replace(dense, origin=self.origin)  # type: ignore[call-arg]
        raise self.refusal()

    def along(self, tensor: Tensor, rows: Rows, layout: Layout) -> tuple[Value, ...]:
        """Any tensor that has those rows, as a value for each of their parts."""
        role = self.role(tensor)
        if isinstance(role, Rowed) and (role.rows, role.layout) == (rows, layout):
            return role.values
        if tensor.shape[layout.axis] != rows.count * layout.block:
            raise self.refusal()
        if role is None and tensor.layout == torch.strided:
            return self._constant_rows(layout.rows_first(tensor.detach()), rows)
        if role is None or not rows.is_fixed:
            raise self.refusal()
        return (self.as_rows(self.whole(tensor), *layout, space=rows.parts[0].space),)

    def as_whole(self, value: Value, layout: Layout) -> Value:
        """All rows of a value of nodes or graphs, as one tensor."""
        rows = value.example.expand(self.scene.count(value.space), *value.example.shape[1:])
        function = Operation(aten.alias.default, {"self": Slot(0, layout)})
        example = example_like(function(rows.to("meta")).shape, rows)
        return Apply(Space.WHOLE, example, (value,), function=function, origin=self.origin)

    def as_rows(self, whole: Value, axis: int, block: int = 1, space: Space = Space.NODES) -> Value:
        function = Operation(aten.alias.default, {"self": Slot(0)}, Layout(axis, block))
        example = example_like(function(whole.example)[:1].shape, whole.example)
        return Apply(space, example, (whole,), function=function)

    def rows_of(self, space: Space, tensor: Tensor, axis: int) -> Value:
        """Any tensor that has a row for each node, or for each graph, along that axis."""
        return self.along(tensor, Rows.all_of(space, self.scene.count(space)), Layout(axis))[0]

    def _constant_rows(self, tensor: Tensor, rows: Rows) -> tuple[Value, ...]:
        """A constant can tell nodes apart, but not arcs, which come and go."""
        pieces = [tensor] * len(rows.parts) if rows.sizes is None else tensor.split([*rows.sizes])
        values: list[Value] = []
        for part, piece in zip(rows.parts, pieces, strict=True):
            if len(piece) and (piece[-1] == piece[0]).all() and (piece == piece[0]).all():
                values.append(Fill(part.space, piece[:1].clone()))
            elif (
                part.space in (Space.NODES, Space.GRAPHS)
                and part.kept is None
                and rows.sizes is not None
            ):
                values.append(constant(piece.clone(), part.space))
            else:
                raise NotUnderstood(f"{self.origin}, with a constant that differs by edge")
        return tuple(values)

    def operations(
        self, slot: Callable[[str, Tensor], Slot], layouts: list[Layout]
    ) -> list[Operation]:
        """One for each result, with slots in place of the tensors."""
        arguments = {
            name: mapped(lambda t, n=name: slot(n, t) if isinstance(t, Tensor) else t, item)  # type: ignore[misc]
            for name, item in self.arguments.items()
        }
        if isinstance(self.result, Tensor):
            return [Operation(self.op, arguments, layouts[0])]
        return [Operation(self.op, arguments, layout, i) for i, layout in enumerate(layouts)]


def tensors_in(item: Any) -> list[Tensor]:
    if isinstance(item, list | tuple):
        return [tensor for part in item for tensor in tensors_in(part)]
    return [item] if isinstance(item, Tensor) else []


def located(action: str) -> str:
    """With the name of the innermost module or function of the model that is running."""
    frame = inspect.currentframe()
    while frame is not None:
        owner, package = frame.f_locals.get("self"), frame.f_globals.get("__name__", "")
        if isinstance(owner, nn.Module):
            return f"{action} in {type(owner).__name__}"
        if package.partition(".")[0] not in ("torch", "torch_geometric", "graphattack_env"):
            return f"{action} in {frame.f_code.co_name}"
        if package == f"{__package__}.recording":
            break
        frame = frame.f_back
    return action
