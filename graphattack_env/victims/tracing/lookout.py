"""The ways in which a model can learn about its graph without a tensor operation."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from graphattack_env.victims.median import weighted_median
from graphattack_env.victims.tracing.call import Call, located, tensors_in
from graphattack_env.victims.tracing.recorder import READING, Recorder
from graphattack_env.victims.tracing.roles import Matrix, NotUnderstood, Part
from graphattack_env.victims.tracing.rules.messages import median
from graphattack_env.victims.tracing.values import Given, Space

SHARING = {"__array__", "__dlpack__", "numpy"}
LEAVING_TORCH = {
    *SHARING,
    *("__deepcopy__", "__reduce_ex__", "__set__", "apply_", "data_ptr", "storage", "tolist"),
    "untyped_storage",
}
FROM_LISTS = {"as_tensor", "asarray", "new_tensor", "tensor"}
TO_NUMBERS = {"__bool__", "__float__", "__index__", "__int__", "item"}
SIZES = {"__len__", "nelement", "numel", "shape", "size"}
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
        if torch.is_inference_mode_enabled():  # under which operations are not taken apart
            with torch.inference_mode(False), torch.no_grad():
                return self.__torch_function__(function, _, args, kwargs)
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
        recorder, tensors = self.recorder, tensors_in([*args, *kwargs.values()])
        if name in FROM_LISTS:
            tensors = tensors_in(
                [item for item in (*args, *kwargs.values()) if not torch.is_tensor(item)]
            )
        varies = any(recorder.role(tensor) is not None for tensor in tensors)
        if varies and name in LEAVING_TORCH:
            raise NotUnderstood(located(name.strip("_")))
        if varies and name in FROM_LISTS | TO_NUMBERS:
            recorder.scene.doubts.append(located(READING))
        if name in SHARING:
            recorder.lend(args[0])
        if name in SIZES:
            self._check_count(
                args[0], 0 if name == "__len__" else [*args[1:], *kwargs.values(), None][0]
            )
        if name == "_nnz" and isinstance(role := recorder.role(args[0]), Matrix):
            self._counted(role.stored)

    def _check_count(self, tensor: Tensor, axis: int | None) -> None:
        role = self.recorder.rows_that_vary(tensor)
        if role is not None and (axis is None or axis % tensor.ndim == role.layout.axis):
            self._counted(role.rows.parts)

    def _counted(self, parts: tuple[Part, ...] | None) -> None:
        is_of_edges = parts is None or any(
            part.space != Space.NODES or isinstance(part.kept, Given) for part in parts
        )
        if is_of_edges and not _is_the_users_call():
            return
        self.counts_edges = True
        if parts is None or any(not isinstance(part.kept, Given | None) for part in parts):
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
