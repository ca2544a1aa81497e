"""An `env.spec` that Gymnasium can write as JSON, and copy without its graphs and models."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode


class _SharedKeywords(dict[str, Any]):
    def __deepcopy__(self, memo: dict[int, Any]) -> "_SharedKeywords":
        return _SharedKeywords(self)


class SharedSpec:
    """A descriptor for `spec` whose keywords are shared by its copies."""

    def __get__(self, env: object, owner: type) -> EnvSpec | None:
        return None if env is None else vars(env).get("spec")

    def __set__(self, env: object, spec: EnvSpec | None) -> None:
        if spec is not None:
            spec.kwargs = _SharedKeywords({k: _plain(v) for k, v in spec.kwargs.items()})
        vars(env)["spec"] = spec


def _plain(value: Any) -> Any:
    """The form of a keyword that JSON can hold, where one means the same."""
    if isinstance(value, AutoresetMode):
        return value.value
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, Path):
        return str(value.absolute())  # a relative one could be taken for a data set's name
    return value
