"""The ways in which a model can learn about its graph without a tensor operation."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from graphattack_env.victims.median import weighted_median
from graphattack_env.victims.tracing.call import Call, located
from graphattack_env.victims.tracing.recorder import Recorder
from graphattack_env.victims.tracing.roles import Matrix, NotUnderstood
from graphattack_env.victims.tracing.rules.messages import median

LEAVING_TORCH = {
    *("__array__", "__dlpack__", "__reduce_ex__", "__set__", "apply_", "data_ptr", "numpy"),
    *("storage", "tolist", "untyped_storage"),
}
SIZES = {"__len__", "_nnz", "nelement", "numel", "shape", "size"}
FORWARDERS = ("torch.overrides", "torch._tensor", __name__)
LIBRARIES = (  # these ask for the number of edges to shape their tensors, and for nothing else
    *("graphattack_env.", "torch.nn.", "torch.functional"),
    *("torch_geometric.nn.", "torch_geometric.utils."),
)


class Lookout(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder
        self.counts_edges = False  # whether the user's own code has asked how many there are

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        if recorder.refusal is None and not recorder.is_paused:
            with recorder.paused():
                if function is weighted_median:
                    return self._median(*args, **kwargs)
                self._check(_name(function), args, kwargs)
        return function(*args, **kwargs)

    def _median(self, z: Tensor, edges: Tensor, weight: Tensor, nodes: int) -> Tensor:
        result = weighted_median(z, edges, weight, nodes)
        arguments = {"z": z, "edges": edges, "weight": weight}
        call = Call(weighted_median, arguments, result, self.recorder.scene, self.recorder.role)
        self.recorder.assign(result, median(call))
        return result

    def _check(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        if name in LEAVING_TORCH and any(self.recorder.role(item) is not None for item in args):
            raise NotUnderstood(located(name.strip("_")))
        if name == "_nnz" and isinstance(self.recorder.role(args[0]), Matrix):
            self.counts_edges |= _is_the_users_call()
        role = self.recorder.rows_that_vary(args[0]) if name in SIZES else None
        if role is None:
            return
        axis = 0 if name == "__len__" else next(iter([*args[1:], *kwargs.values()]), None)
        is_the_count = axis is None or axis % args[0].ndim == role.layout.axis
        if is_the_count and _is_the_users_call():
            self.counts_edges = True
            if any(part.kept is not None for part in role.rows.parts):
                self.recorder.scene.doubts.append(located("counting the rows that a mask keeps"))


def _name(function: Any) -> str:
    """For a property, such as `shape`, the function is the getter of its descriptor."""
    name = getattr(function, "__name__", "")
    is_data = getattr(function, "__self__", None) is torch.Tensor.data
    if name == "__get__" or (name == "__set__" and not is_data):
        return getattr(function.__self__, "__name__", "")
    return name


def _is_the_users_call() -> bool:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") in FORWARDERS:
        frame = frame.f_back
    return frame is None or not frame.f_globals.get("__name__", "").startswith(LIBRARIES)
