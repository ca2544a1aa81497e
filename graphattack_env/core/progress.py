"""Progress bars on standard error. They draw on a terminal only and vanish when done."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False)


def is_shown() -> bool:
    return console.is_terminal and not console.quiet


def bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not is_shown())


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar() as progress:
        yield from progress.track(items, total, description=description)


@contextmanager
def working(description: str, patience: float = 1.0) -> Iterator[None]:
    """For work of unknown length, as a block or a decorator. It shows after some seconds."""
    if not is_shown():
        yield
        return
    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task(description, total=None, visible=not patience)
        timer = threading.Timer(patience, progress.update, [task], {"visible": True})
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
