"""Running a user's model for inference and leaving it exactly as it was."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

# PyG layers built with `cached=True` keep the first graph that they see in one of these.
CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")

# A module's mode is shared by all threads, so one of them at a time may switch it and run it.
_one_at_a_time = threading.RLock()


def _forget_other_threads() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The module behind `torch.compile(module)`."""
    return getattr(function, "_orig_mod", function)


def modules_of(function: Callable[..., Any]) -> list[nn.Module]:
    """Those of a module, or of a module's method."""
    owner = getattr(function, "__self__", function)
    return list(owner.modules()) if isinstance(owner, nn.Module) else []


def _eagerly() -> AbstractContextManager[Any]:
    """Compiled parts of a model would trace our hooks, and compile again for each new graph."""
    return (
        torch.compiler.set_stance("force_eager")
        if "torch._dynamo" in sys.modules
        else nullcontext()
    )


def _overrides(module: nn.Module) -> dict[str, Any]:
    state = vars(module)
    changes: dict[str, Any] = {"training": False} if module.training else {}
    if state.get("cached") is True:
        changes |= {"cached": False} | {name: None for name in CACHES if name in state}
    return changes


@contextmanager
def inference(modules: Iterable[nn.Module], found: list[nn.Module] | None = None) -> Iterator[None]:
    """Switch off training mode and graph caches for the length of the block.

    With `found`, do the same to any other module that gets called, such as one inside a lambda,
    and append it to that list.
    """
    saved: list[tuple[nn.Module, str, Any]] = []
    thread = threading.get_ident()

    def switch(module: nn.Module) -> None:
        for name, value in _overrides(module).items():
            saved.append((module, name, getattr(module, name)))
            setattr(module, name, value)

    def discover(called: nn.Module, _: Any) -> None:
        if found is not None and threading.get_ident() == thread:
            for module in called.modules():
                if not any(module is known for known in found):
                    found.append(module)
                    switch(module)

    with _one_at_a_time, _eagerly():
        hook = None if found is None else register_module_forward_pre_hook(discover)
        try:
            for module in modules:
                switch(module)
            yield
        finally:
            if hook is not None:
                hook.remove()
            for module, name, value in reversed(saved):
                setattr(module, name, value)
