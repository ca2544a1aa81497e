"""Operations in place, as operations that make new tensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattack_env.victims.tracing.call import Call, located
from graphattack_env.victims.tracing.operation import aten
from graphattack_env.victims.tracing.roles import NotUnderstood
from graphattack_env.victims.tracing.rules.rowwise import COPIES, RESHAPES, new_order


class View(NamedTuple):
    """How a tensor was made from another, whose memory it shares."""

    op: Any
    arguments: dict[str, Any]
    output: int
    writes: int  # how often that memory had been written to when its role was found

    @property
    def base(self) -> Tensor:
        return self.arguments["self"]


def undoing(
    view: View, call: Call, content: Tensor, follow: Callable[..., Tensor]
) -> tuple[Any, dict[str, Any]]:
    """The operation that gives the base of a view, once the view holds that content.

    `call` is the one that made the view.
    """
    if call.name in ("select", "slice") and content.shape != view.base.shape:
        return getattr(aten, f"{call.name}_scatter").default, view.arguments | {"src": content}
    if call.name in ("permute", "t", "transpose"):
        order = new_order(call, view.base)
        dims = [order.index(axis) for axis in range(len(order))]
        return aten.permute.default, {"self": content, "dims": dims}
    if call.name in {*COPIES, *RESHAPES, "slice"}:
        packed = {"self": content, "memory_format": torch.contiguous_format}
        content = follow(aten.clone.default, packed)
        return aten.view.default, {"self": content, "size": list(view.base.shape)}
    if _is_the_diagonal(call):
        places = torch.arange(len(view.base), device=content.device)
        arguments = {"self": view.base, "indices": [places, places], "values": content}
        return aten.index_put.default, arguments
    raise NotUnderstood(located(f"writing to the result of {call.name}"))


def _is_the_diagonal(call: Call) -> bool:
    """Whether a view is that of a square matrix, as `fill_diagonal_` takes it."""
    matrix = call["self"]
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        return False
    if call.name == "diagonal":
        return call["offset"] == 0
    has_its_steps = call["size"] == [len(matrix)] and call["stride"] == [sum(matrix.stride())]
    starts_there = call["storage_offset"] in (None, matrix.storage_offset())
    return call.name == "as_strided" and has_its_steps and starts_there


def without_writing(op: Any) -> Any:
    """`add` for `add_`."""
    name, wanted = op.overloadpacket.__name__, _parameters(op)
    plain = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(aten, plain, None) if plain != name else None
    for overload in packet.overloads() if packet else ():
        if _parameters(getattr(packet, overload)) == wanted:
            return getattr(packet, overload)
    raise NotUnderstood(located(name.strip("_")))


def _parameters(op: Any) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in op._schema.arguments]
