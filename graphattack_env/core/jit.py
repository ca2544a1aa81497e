"""Compiling kernels.

Kernels allocate nothing, so `_nrt` can turn Numba's reference counts off. With them, a query on
Cora takes 13 times as long.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from graphattack_env.core.kernel_cache import KernelCache
from graphattack_env.core.progress import console, working

Function = TypeVar("Function", bound=Callable[..., Any])
OPTIONS = {"_nrt": False, "error_model": "numpy"}

intp = cast(Callable[[Any], int], np.intp)
"""Numba compiles a function again for each integer type. This casts to one of them."""


def kernel(function: Function, parallel: bool = False) -> Function:
    """A function for Python to call. It is compiled on first use and kept on disk."""
    dispatcher = numba.njit(nogil=True, parallel=parallel, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher._compiler.compile = _compiling()(dispatcher._compiler.compile)
    return dispatcher


@contextmanager
def _compiling() -> Iterator[None]:
    _announce()
    with working("Compiling a kernel", patience=0):
        yield


@functools.cache
def _announce() -> None:
    console.print("Compiling kernels. They are kept, so later runs start at once.", soft_wrap=True)


def helper(function: Function) -> Function:
    """A function for kernels to call."""
    return register_jitable(**OPTIONS)(function)


def inline(function: Function) -> Function:
    """A helper for which passing its arrays would cost more than running it.

    A call copies each tuple of arrays whole. Without those of `Rules`, a check is 20 times as fast.
    """
    return register_jitable(forceinline=True, **OPTIONS)(function)


class ByType:
    """A helper with one body for each class of its first argument, which is a `NamedTuple`.

    Numba picks the body while it compiles, so a call costs nothing extra.
    """

    def __init__(self, declaration: Callable[..., Any]) -> None:
        self.bodies: dict[type, Callable[..., Any]] = {}
        self.call = declaration

        @functools.wraps(declaration)
        def choose(first: Any, *_: Any) -> Callable[..., Any]:
            return self.bodies[first.instance_class]

        overload(declaration, jit_options=OPTIONS | {"forceinline": True}, strict=False)(choose)

    def register(self, *kinds: type) -> Callable[[Function], Function]:
        def add_body(body: Function) -> Function:
            self.bodies |= dict.fromkeys(kinds, body)
            return body

        return add_body


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> tuple[Any, Callable[..., Any]]:
    """Start to load a cell of a contiguous array, counted as if it were flat. Any index is safe.

    It gives a quarter more episodes a second on a million nodes.
    """

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t), *map(word, (0, 3, 1))])
        return context.get_dummy_value()

    return numba.types.void(array, numba.types.intp), lower
