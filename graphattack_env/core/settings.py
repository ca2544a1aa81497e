"""Checking settings against their type annotations."""

import functools
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]


def at_least(least: int) -> Any:
    return Annotated[int, msgspec.Meta(ge=least)]


def check(kind: Any, **values: object) -> None:
    """Raise `ValueError` for a value that is not of a type, such as `Positive`."""
    for name, value in values.items():
        try:
            msgspec.convert(value.item() if isinstance(value, np.generic) else value, kind)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name} must be {_in_words(kind)}, not {value!r}") from error


class Checked:
    """A dataclass on this base checks its fields when it is made."""

    def __post_init__(self) -> None:
        owner: Any = type(self)
        kinds = _annotations(owner)
        for field in fields(owner):
            check(kinds[field.name], **{field.name: getattr(self, field.name)})


@functools.cache
def _annotations(owner: type) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


def _in_words(kind: Any) -> str:
    return _described(msgspec.json.schema(kind))


def _described(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_described, schema["anyOf"]))
    if "enum" in schema:
        return f"one of {', '.join(map(str, schema['enum']))}"
    nouns = {"integer": "an int", "number": "a number", "boolean": "True or False", "null": "None"}
    words = nouns.get(schema["type"], f"a {schema['type']}")
    if "minimum" in schema:
        words += f" of at least {schema['minimum']:g}"
    if "exclusiveMinimum" in schema:
        words += f" above {schema['exclusiveMinimum']:g}"
    if "exclusiveMaximum" in schema:
        words += f" and below {schema['exclusiveMaximum']:g}"
    if schema["type"] == "integer" and "maximum" in schema:
        words += f" and at most {schema['maximum']:,}"
    return words
