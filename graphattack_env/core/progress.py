"""Progress bars on standard error. They draw on a terminal only and vanish when done."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False)


def bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = console.quiet or not console.is_terminal
    return Progress(*columns, console=console, transient=True, disable=hidden)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar() as progress:
        yield from progress.track(items, total, description=description)
