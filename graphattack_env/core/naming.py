"""Looking things up by the names that users type."""

import ast
import difflib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
LONGEST_LIST = 300  # characters


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listed = textwrap.shorten(", ".join(choices), LONGEST_LIST, placeholder=" ...")
    return f"unknown {kind} {name!r}.{hint} Choose from: {listed or 'nothing'}"


def literal(text: str) -> Any:
    """A number, None or a truth value if the text spells one, else the text."""
    try:
        return ast.literal_eval(text.strip().capitalize())
    except (ValueError, SyntaxError):
        return text.strip()


def base_name(text: str) -> str:
    return text.partition(":")[0].lower()


def split_names(text: str) -> list[str]:
    """The parts of `"jaccard+edge-drop"`."""
    return [part.strip() for part in re.split(r"\+(?!\d)", text)]


def options_of(text: str) -> dict[str, Any]:
    """The `key=value` pairs after the colon of a name."""
    pairs = (option.partition("=") for option in text.partition(":")[2].split(",") if option)
    return {key.strip(): literal(value) for key, _, value in pairs}


def take_option(text: str, key: str, default: Any = None) -> tuple[str, Any]:
    """The text without one option, and that option's value."""
    name, _, options = text.partition(":")
    rest = ",".join(o for o in options.split(",") if o.partition("=")[0].strip() != key)
    return f"{name}:{rest}" if rest else name, options_of(text).get(key, default)


def build(kind: str, text: str, makers: Mapping[str, Callable[..., T]]) -> T:
    """Call the maker that text such as `"s2v"` or `"s2v:layers=3,width=32"` names."""
    name = base_name(text)
    if name not in makers:
        raise ValueError(unknown(kind, name, makers))
    parameters = inspect.signature(makers[name]).parameters
    options = options_of(text)
    for key in options.keys() - parameters.keys():
        raise ValueError(unknown(f"option of {name}", key, parameters))
    return makers[name](**options)
