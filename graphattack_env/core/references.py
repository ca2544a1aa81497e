"""The user's own code, named as `file.py:function`."""

import importlib.util
import modulefinder
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphattack_env.core.storage import content_hash


def is_reference(text: object) -> bool:
    return isinstance(text, str) and ".py:" in text


def source_of(reference: str) -> Path:
    path = Path(reference.rpartition(":")[0]).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"there is no Python file {reference.rpartition(':')[0]}")
    return path


def code_hash(reference: str) -> str:
    """Of the file, and of those beside it that it imports."""
    path = source_of(reference)
    finder = modulefinder.ModuleFinder([str(path.parent)])
    finder.run_script(str(path))
    files = {getattr(module, "__file__", None) for module in finder.modules.values()} - {None}
    neighbours = sorted(Path(str(file)) for file in files if file != str(path))
    return content_hash(*(file.read_bytes() for file in [path, *neighbours]))


@contextmanager
def imported(reference: str) -> Iterator[Any]:
    """Run the file and yield the object. Meanwhile it finds its neighbours, as a script would."""
    path, name = source_of(reference), reference.rpartition(":")[2]
    spec = importlib.util.spec_from_file_location(f"user_{content_hash(str(path))}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
        found = getattr(module, name, None)
        if not callable(found) and not hasattr(found, "act"):
            raise ValueError(f"{path.name} defines no function or model called {name!r}")
        yield found
    finally:
        sys.path.remove(str(path.parent))


def load_reference(reference: str) -> Callable[..., Any]:
    with imported(reference) as found:
        return found


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__).strip("<>")
