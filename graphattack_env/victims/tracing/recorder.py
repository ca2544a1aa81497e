"""Following a model's operations as it runs, without changing what any of them returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from graphattack_env.victims.tracing.call import Call, located, tensors_in
from graphattack_env.victims.tracing.operation import aten
from graphattack_env.victims.tracing.roles import NotUnderstood, Role, Rowed, Whole
from graphattack_env.victims.tracing.rules.messages import SCATTERS
from graphattack_env.victims.tracing.rules.registry import roles_of
from graphattack_env.victims.tracing.rules.rowwise import COPIES, RESHAPES, new_order
from graphattack_env.victims.tracing.scene import Scene

SHAPE_ALONE = {  # their results do not depend on what their first tensor holds
    *("empty_like", "fill", "full_like", "ones_like", "zero", "zeros_like"),
    *("new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"),
}
HARMLESS = {"_nnz", "dense_dim", "is_coalesced", "is_pinned", "is_same_size", "sparse_dim"}


class View(NamedTuple):
    """How a tensor was made from another, whose memory it shares."""

    op: Any
    arguments: dict[str, Any]
    output: int
    writes: int  # how often that memory had been written to when its role was found

    @property
    def base(self) -> Tensor:
        return self.arguments["self"]


def by_name(op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    names = (argument.name for argument in op._schema.arguments)
    named = dict(zip(names, arguments, strict=False)) | keywords
    return {name: list(item) if isinstance(item, tuple) else item for name, item in named.items()}


def is_scatter(op: Any) -> bool:
    return op.overloadpacket.__name__.rstrip("_") in {*SCATTERS, "bincount"}


class Recorder(TorchDispatchMode):
    """Gives a role to each tensor that is made from one that has a role.

    After the first operation that it cannot follow, it only keeps the `refusal`.
    """

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene, self.refusal, self.is_paused = scene, None, False
        self.scatters: list[Role | None] = []  # the result of each, in order
        self._roles, self._views = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        self._writes, self._memory = WeakIdKeyDictionary(), WeakIdKeyDictionary()

    def assign(self, tensor: Tensor, role: Role | None) -> None:
        self._roles[tensor] = role
        if role is not None and tensor.layout == torch.strided:
            self._memory[tensor.untyped_storage()] = True

    def role(self, tensor: Any) -> Role | None:
        if not isinstance(tensor, Tensor):
            return None
        view = self._views.get(tensor)
        if view is not None and view.writes != self._writes_to(tensor):
            again = tensors_in(self._follow(view.op, view.arguments))[view.output]
            self._views[tensor] = view._replace(writes=self._writes_to(tensor))
            self.assign(tensor, self.role(again))
        is_a_stranger = tensor not in self._roles and tensor.layout == torch.strided
        if is_a_stranger and tensor.untyped_storage() in self._memory:
            raise NotUnderstood(located("a tensor that shares another's memory"))
        return self._roles.get(tensor)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For our own work. What it cannot follow ends the recording, but not the model's pass."""
        self.is_paused = True
        try:
            yield
        except NotUnderstood as refusal:
            self.refusal = self.refusal or refusal  # type: ignore[assignment]
        finally:
            self.is_paused = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not Tensor for kind in types):  # such as PyG's `EdgeIndex`
            return NotImplemented  # so it hands us the tensors inside it
        kwargs = kwargs or {}
        if self.refusal is None and not self.is_paused:
            with self.paused():
                return self._watch(op, by_name(op, args, kwargs), lambda: op(*args, **kwargs))
        return op(*args, **kwargs)

    def _watch(self, op: Any, arguments: dict[str, Any], run: Callable[[], Any]) -> Any:
        if _is_random(op, arguments):
            raise NotUnderstood(located(f"random numbers from {op.overloadpacket.__name__}"))
        if op is aten._coalesced_.default:  # it only sets a flag
            result = run()
        elif not op._schema.is_mutable:
            result = self._follow(op, arguments)
        elif any(self.role(tensor) is not None for tensor in tensors_in([*arguments.values()])):
            self._write(arguments.get("self"), self._content_after(op, arguments), op)
            result = run()
        else:
            result = run()
        if is_scatter(op):
            self.scatters.append(self.role(result))
        return result

    def _follow(self, op: Any, arguments: dict[str, Any]) -> Any:
        """Run an operation that writes to no tensor, and give roles to its results."""
        result = op(**arguments)
        call = Call(op, arguments, result, self.scene, self.role)
        if "empty" in call.name and result.layout == torch.strided:
            result.zero_()  # or two passes would differ by what happened to be in memory
        read = call.tensors[1:] if call.name in SHAPE_ALONE else call.tensors
        if call.name in HARMLESS or all(self.role(tensor) is None for tensor in read):
            roles: Any = [None] * len(call.outputs)
        elif call.name == "_local_scalar_dense" and isinstance(self.role(call["self"]), Whole):
            self.scene.doubts.append(located("reading a number that depends on the edges"))
            return result
        elif not call.outputs:
            raise call.refusal()
        else:
            roles = roles_of(call)
        for place, (out, role) in enumerate(zip(call.outputs, roles, strict=True)):
            self.assign(out, role)
            if op.is_view and out is not call["self"]:
                self._views[out] = View(op, arguments, place, self._writes_to(call["self"]))
        return result

    def _content_after(self, op: Any, arguments: dict[str, Any]) -> Tensor:
        """What an operation in place is about to write, as a tensor of its own."""
        if op is not aten.copy_.default:
            return self._follow(_without_writing(op), arguments)
        size = list(arguments["self"].shape)
        spread = self._follow(aten.expand.default, {"self": arguments["src"], "size": size})
        return self._follow(aten.clone.default, {"self": spread})

    def _writes_to(self, tensor: Tensor) -> int:
        while (view := self._views.get(tensor)) is not None:
            tensor = view.base
        return self._writes.get(tensor, 0)

    def _write(self, target: Any, content: Tensor, op: Any) -> None:
        """Note that a tensor, and so any that it is a view of, will hold another's values."""
        if content.dtype != target.dtype:
            content = self._follow(aten._to_copy.default, {"self": content, "dtype": target.dtype})
        view = self._views.get(target)
        if torch.Tag.inplace_view in op.tags:  # its shape changes, and its memory does not
            self._views.pop(target, None)
            self.assign(target, self.role(content))
        elif view is None:
            self.assign(target, self.role(content))
            self._writes[target] = self._writes_to(target) + 1
        else:
            self._write(view.base, self._follow(*self._undoing(view, content)), op)

    def _undoing(self, view: View, content: Tensor) -> tuple[Any, dict[str, Any]]:
        """The operation that gives the base of a view, once the view holds that content."""
        call = Call(view.op, view.arguments, None, self.scene, self.role)
        if call.name in ("select", "slice") and content.shape != view.base.shape:
            return getattr(aten, f"{call.name}_scatter").default, view.arguments | {"src": content}
        if call.name in ("permute", "t", "transpose"):
            order = new_order(call, view.base)
            dims = [order.index(axis) for axis in range(len(order))]
            return aten.permute.default, {"self": content, "dims": dims}
        if call.name in {*COPIES, *RESHAPES, "slice"}:
            packed = {"self": content, "memory_format": torch.contiguous_format}
            content = self._follow(aten.clone.default, packed)
            return aten.view.default, {"self": content, "size": list(view.base.shape)}
        if _is_the_diagonal(call):
            places = torch.arange(len(view.base), device=content.device)
            arguments = {"self": view.base, "indices": [places, places], "values": content}
            return aten.index_put.default, arguments
        raise NotUnderstood(located(f"writing to the result of {call.name}"))

    def rows_that_vary(self, tensor: Tensor) -> Rowed | None:
        role = self.role(tensor)
        return role if isinstance(role, Rowed) and not role.rows.is_fixed else None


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


def _is_random(op: Any, arguments: dict[str, Any]) -> bool:
    is_switched_off = arguments.get("train") is False or "attention" in op.overloadpacket.__name__
    return torch.Tag.nondeterministic_seeded in op.tags and not is_switched_off


def _without_writing(op: Any) -> Any:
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
