"""Running a user's model for inference and leaving it exactly as it was."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

# PyG layers built with `cached=True` keep the first graph that they see in one of these.
CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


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
