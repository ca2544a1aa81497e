"""Running a kernel on all cores.

Numba's threads spin between calls. Python's sleep, and waking one takes longer than a whole step
of a vector environment. One parallel loop serves every kernel, through a function pointer. With a
`prange` of its own, each runs as fast, but the first start takes twice as long to compile.
"""

import functools
import multiprocessing
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphattack_env.core.forks import is_forked
from graphattack_env.core.jit import intp, kernel

Lowering = tuple[Any, Callable[..., Any]]
SHARE = (types.intp,) * 4  # the thread, its start, its stop and the address of the arguments
THREADS: int = numba.config.NUMBA_NUM_THREADS
_lock = threading.Lock()  # Numba's simplest threading layer aborts if it is entered twice


def limit_threads(count: int) -> None:
    global THREADS
    THREADS = min(count, numba.config.NUMBA_NUM_THREADS)


if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
    limit_threads(max(1, int(os.environ["OMP_NUM_THREADS"])))


def threads_for(count: int, grain: int) -> int:
    """How many threads can each have at least `grain` of `count` items."""
    if is_forked():
        return 1
    return max(1, min(THREADS, count // grain))


@functools.cache
def _launch() -> None:
    """Start Numba's threads, and leave the rest of the process as it was."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    # Numba sets the OpenMP thread count of whichever thread starts it, and torch would follow.
    starter = threading.Thread(target=numba.get_num_threads)
    starter.start()
    starter.join()
    if start_method is None:  # Numba has asked for it, which fixes it at the default
        multiprocessing.set_start_method(None, force=True)


@intrinsic
def _call(_: Any, code: Any, thread: Any, start: Any, stop: Any, arguments: Any) -> Lowering:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.call_conv.get_function_type(types.none, SHARE)
        callee = builder.inttoptr(args[0], kind.as_pointer())
        slot = cgutils.alloca_once(builder, kind.args[0].pointee)
        builder.call(callee, [slot, cgutils.alloca_once(builder, kind.args[1].pointee), *args[1:]])
        return context.get_dummy_value()

    return types.none(types.intp, *SHARE), lower


@functools.partial(kernel, parallel=True)
def _spread(threads: int, count: int, code: int, arguments: int) -> None:
    if threads == 1:
        _call(code, 0, 0, count, arguments)
        return
    for i in numba.prange(threads):
        thread = intp(i)
        _call(code, thread, count * thread // threads, count * (thread + 1) // threads, arguments)


@intrinsic
def _addresses(typing: Any, function: Any, arguments: Any) -> Lowering:
    """The address of code that calls `function` for one thread's share, and of its arguments."""
    signature = function.get_call_type(typing, (*SHARE[:3], *arguments), {})

    def lower(context: Any, builder: Any, outer: Any, args: Any) -> Any:
        slot = cgutils.alloca_once(builder, context.get_data_type(arguments))
        context.pack_value(builder, arguments, args[1], slot)
        kind = context.call_conv.get_function_type(types.none, SHARE)
        entry = cgutils.get_or_insert_function(builder.module, kind, "share")
        entry.linkage = "internal"
        inner = type(builder)(entry.append_basic_block())
        *share, address = context.call_conv.get_arguments(entry)
        packed = context.unpack_value(inner, arguments, inner.inttoptr(address, slot.type))
        call = context.get_function(function, signature)
        call(inner, [*share, *cgutils.unpack_tuple(inner, packed)])
        context.call_conv.return_native_none(inner)
        found = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (entry, slot)]
        return context.make_tuple(builder, outer.return_type, found)

    return types.UniTuple(types.intp, 2)(function, arguments), lower


class Entries(dict[Any, Any]):
    """Ways into compiled code, for an owner whose tuples stay the same from call to call.

    Numba would work out their types on each call. Sparing that gives one environment 15 to 21%.
    """

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Entries, ()

    def find(self, compiled: Any, arguments: tuple[Any, ...]) -> Callable[..., None]:
        key = (
            compiled,
            *[(a.dtype, a.ndim, a.flags.num) for a in arguments if type(a) is np.ndarray],
        )
        if (entry := self.get(key)) is None:
            entry = self[key] = compiled.compile((types.intp, types.intp, numba.typeof(arguments)))
        return entry


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Turn a helper `f(thread, start, stop, *arguments)` into `g(threads, count, *arguments)`."""

    def run(threads: int, count: int, arguments: tuple[Any, ...]) -> None:
        code, packed = _addresses(function, arguments)
        _spread(threads, count, code, packed)

    run.__qualname__ = f"{function.__module__}.all{function.__name__}"  # its name in the cache
    compiled = kernel(run)

    def call(threads: int, count: int, *arguments: Any, entries: Entries | None = None) -> None:
        _launch()
        entry = compiled if entries is None else entries.find(compiled, arguments)
        if threads == 1:
            return entry(threads, count, arguments)
        with _lock:
            return entry(threads, count, arguments)

    return call
