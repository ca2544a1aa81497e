"""Following a model's operations as it runs, without changing what any of them returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from graphattack_env.victims.tracing.call import Call, located, tensors_in
from graphattack_env.victims.tracing.operation import aten
from graphattack_env.victims.tracing.roles import NotUnderstood, Role, Rowed, Whole
from graphattack_env.victims.tracing.rules.messages import SCATTERS
from graphattack_env.victims.tracing.rules.registry import roles_of
from graphattack_env.victims.tracing.scene import Scene
from graphattack_env.victims.tracing.values import Fill
from graphattack_env.victims.tracing.writes import View, undoing, without_writing

SHAPE_ALONE = {  # their results do not depend on what their first tensor holds
    *("empty_like", "fill", "full_like", "ones_like", "zero", "zeros_like"),
    *("new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"),
}
HOLDING = {"_sparse_coo_tensor_with_dims_and_tensors", "sparse_compressed_tensor"}  # their inputs
READING = "reading a number that depends on the edges"
HARMLESS = {"_nnz", "dense_dim", "is_coalesced", "is_pinned", "is_same_size", "sparse_dim"}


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
        self._lent = WeakIdKeyDictionary()

    def assign(self, tensor: Tensor, role: Role | None) -> None:
        self._roles[tensor] = role
        if role is not None and tensor.layout == torch.strided:
            self._memory[tensor.untyped_storage()] = True

    def lend(self, tensor: Tensor) -> None:
        """Note that its memory can now be read in a way that we do not follow."""
        self._lent[_memory_of(tensor)] = True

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
        else:
            self._before_writing(op, arguments)
            result = run()
        if is_scatter(op):
            self.scatters.append(self.role(result))
        return result

    def _before_writing(self, op: Any, arguments: dict[str, Any]) -> None:
        target: Any = arguments.get("out", arguments.get("self"))
        if isinstance(target, Tensor) and _memory_of(target) in self._lent:
            raise NotUnderstood(located("writing to memory that something else holds"))
        if torch.Tag.inplace_view in op.tags:  # its shape changes, and its memory does not
            self.assign(target, self.role(self._follow(without_writing(op), arguments)))
            if self._views.pop(target, None) is not None:
                self.lend(target)
        elif any(self.role(tensor) is not None for tensor in tensors_in([*arguments.values()])):
            self._write(target, self._content_after(op, arguments))

    def _follow(self, op: Any, arguments: dict[str, Any]) -> Any:
        """Run an operation that writes to no tensor, and give roles to its results."""
        result = op(**arguments)
        call = Call(op, arguments, result, self.scene, self.role)
        if "empty" in call.name and result.layout == torch.strided:
            result.zero_()  # or two passes would differ by what happened to be in memory
        read = call.tensors[1:] if call.name in SHAPE_ALONE else call.tensors
        if call.name in HARMLESS or all(self.role(tensor) is None for tensor in read):
            roles: Any = [self._filled(call)] * len(call.outputs)
        elif call.name == "_local_scalar_dense" and isinstance(self.role(call["self"]), Whole):
            call.doubt(READING)
            return result
        elif not call.outputs:
            raise call.refusal()
        else:
            roles = roles_of(call)
        if call.name in HOLDING:
            for tensor in call.tensors:
                self.lend(tensor)
        for place, (out, role) in enumerate(zip(call.outputs, roles, strict=True)):
            self.assign(out, role)
            if op.is_view and out is not call["self"]:
                self._views[out] = View(op, arguments, place, self._writes_to(call["self"]))
        return result

    def _filled(self, call: Call) -> Rowed | None:
        """`ones_like` and its kin have as many rows as their model, however many a mask keeps."""
        like = self.rows_that_vary(call["self"]) if call.name in SHAPE_ALONE else None
        if like is None or call.name.startswith("new_") or not like.rows.count:
            return None
        row = like.layout.rows_first(call.result)[:1].clone()
        return replace(like, values=tuple(Fill(part.space, row) for part in like.rows.parts))

    def _content_after(self, op: Any, arguments: dict[str, Any]) -> Tensor:
        """What an operation in place is about to write, as a tensor of its own."""
        if op is not aten.copy_.default:
            return self._follow(without_writing(op), arguments)
        size = list(arguments["self"].shape)
        spread = self._follow(aten.expand.default, {"self": arguments["src"], "size": size})
        return self._follow(aten.clone.default, {"self": spread})

    def _writes_to(self, tensor: Tensor) -> int:
        while (view := self._views.get(tensor)) is not None:
            tensor = view.base
        return self._writes.get(tensor, 0)

    def _write(self, target: Any, content: Tensor) -> None:
        """Note that a tensor, and so any that it is a view of, will hold another's values."""
        if content.dtype != target.dtype:
            content = self._follow(aten._to_copy.default, {"self": content, "dtype": target.dtype})
        view = self._views.get(target)
        if view is None:
            self.assign(target, self.role(content))
            self._writes[target] = self._writes_to(target) + 1
        else:
            made = Call(view.op, view.arguments, None, self.scene, self.role)
            self._write(view.base, self._follow(*undoing(view, made, content, self._follow)))

    def rows_that_vary(self, tensor: Tensor) -> Rowed | None:
        role = self.role(tensor)
        return role if isinstance(role, Rowed) and not role.rows.is_fixed else None


def _memory_of(tensor: Tensor) -> Any:
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_random(op: Any, arguments: dict[str, Any]) -> bool:
    is_switched_off = arguments.get("train") is False or "attention" in op.overloadpacket.__name__
    return torch.Tag.nondeterministic_seeded in op.tags and not is_switched_off
