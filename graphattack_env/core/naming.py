"""Looking things up by the names that users type."""

import ast
import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or 'nothing'}"


def literal(text: str) -> Any:
    """A number, None or a truth value if the text spells one, else the text."""
    try:
        return ast.literal_eval(text.strip().capitalize())
    except (ValueError, SyntaxError):
        return text.strip()


def base_name(text: str) -> str:
    return text.partition(":")[0].lower()


def build(kind: str, text: str, makers: Mapping[str, Callable[..., T]]) -> T:
    """Call the maker that text such as `"s2v"` or `"s2v:layers=3,width=32"` names."""
    name = base_name(text)
    if name not in makers:
        raise ValueError(unknown(kind, name, makers))
    parameters = inspect.signature(makers[name]).parameters
    options = {}
    for option in filter(None, text.partition(":")[2].split(",")):
        key, _, value = option.strip().partition("=")
        if key not in parameters:
            raise ValueError(unknown(f"option of {name}", key, parameters))
        options[key] = literal(value)
    return makers[name](**options)
