"""Keeping graphs and models out of the deep copies that Gymnasium makes of `env.spec`."""

from typing import Any

from gymnasium.envs.registration import EnvSpec


class _SharedKeywords(dict[str, Any]):
    def __deepcopy__(self, memo: dict[int, Any]) -> "_SharedKeywords":
        return _SharedKeywords(self)


class SharedSpec:
    """A descriptor for `spec` whose keywords are shared by its copies."""

    def __get__(self, env: object, owner: type) -> EnvSpec | None:
        return None if env is None else vars(env).get("spec")

    def __set__(self, env: object, spec: EnvSpec | None) -> None:
        if spec is not None:
            spec.kwargs = _SharedKeywords(spec.kwargs)
        vars(env)["spec"] = spec
