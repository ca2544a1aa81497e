"""Running a kernel on all cores.

Numba's threads spin between calls. Python's sleep, and waking one takes longer than a whole step
of a vector environment.
"""

import os
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphattack_env.core.jit import intp, kernel

_lock = threading.Lock()  # Numba's simplest threading layer aborts if it is entered twice
THREADS: int = numba.config.NUMBA_NUM_THREADS


def _after_fork() -> None:
    global THREADS
    THREADS = 1  # OpenMP's threads do not survive a fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def threads_for(count: int, grain: int) -> int:
    """How many threads can each have at least `grain` of `count` items."""
    return max(1, min(THREADS, count // grain))


@intrinsic
def _by_reference(_: Any, value: Any) -> tuple[Any, Callable[..., Any]]:
    """A parallel loop cannot capture nested tuples, but it can capture a pointer to them."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        slot = cgutils.alloca_once(builder, context.get_data_type(value))
        context.pack_value(builder, value, args[0], slot)
        return slot

    return types.CPointer(value)(value), lower


@intrinsic
def _follow(_: Any, pointer: Any) -> tuple[Any, Callable[..., Any]]:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, args[0])

    return pointer.dtype(pointer), lower


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Turn a helper `f(thread, start, stop, *arguments)` into `g(threads, count, *arguments)`."""

    def run(threads: int, count: int, arguments: tuple[Any, ...]) -> None:
        if threads == 1:
            function(intp(0), intp(0), count, *arguments)
            return
        shared = _by_reference(arguments)
        for i in numba.prange(threads):
            thread = intp(i)
            function(
                thread, count * thread // threads, count * (thread + 1) // threads, *_follow(shared)
            )

    run.__qualname__ = f"all{function.__name__}"  # names its files in the cache
    compiled = kernel(run, parallel=True)

    def call(threads: int, count: int, *arguments: Any) -> None:
        if threads == 1:
            return compiled(threads, count, arguments)
        with _lock:
            return compiled(threads, count, arguments)

    return call
