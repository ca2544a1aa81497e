"""Finding out which of the arcs' values a model reads. It need not be given the others."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from graphattack_env.core.subgraph import Subgraph
from graphattack_env.victims.model import Model
from graphattack_env.victims.tracing.call import tensors_in

LOOKS = {"__get__", "__len__", "dim", "numel", "size"}  # at a tensor's shape or type


class _Watch(TorchFunctionMode):
    def __init__(self, values: dict[str, Tensor]) -> None:
        super().__init__()
        self.values, self.read = values, set[str]()

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        is_a_look = getattr(function, "__name__", "") in LOOKS and not isinstance(result, Tensor)
        for tensor in () if is_a_look else tensors_in([*args, *(kwargs or {}).values()]):
            if result is not tensor:  # as after a move to the device that it is on
                self.read |= {key for key, value in self.values.items() if value is tensor}
        return result


def keys_read(model: Model, subgraphs: list[Subgraph]) -> list[str]:
    """Those that any torch function is called with, on some of the subgraphs."""
    read: set[str] = set()
    for subgraph in subgraphs:
        inputs = model.inputs(subgraph)
        with _Watch(inputs.values) as watch:
            model.output(inputs)
        read |= watch.read
    return sorted(read)
