"""Checking the settings of an attack or a defense."""

from collections.abc import Collection
from numbers import Real

from graphattack_env.core.threat import is_count


def require_counts(least: int = 1, **counts: object) -> None:
    for name, value in counts.items():
        if not is_count(value) or value < least:  # type: ignore[operator]
            raise ValueError(f"{name} must be an int of at least {least}, not {value!r}")


def require_numbers(most: float = float("inf"), **numbers: object) -> None:
    for name, value in numbers.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < most:
            below = "" if most == float("inf") else f" and below {most}"
            raise ValueError(f"{name} must be a number of at least 0{below}, not {value!r}")


def require_among(choices: Collection[object], **values: object) -> None:
    for name, value in values.items():
        if value not in choices:
            listed = ", ".join(map(str, choices))
            raise ValueError(f"{name} must be one of {listed}, not {value!r}")
