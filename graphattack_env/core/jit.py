"""Compiling kernels and running them on all cores."""

import functools
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from graphattack_env.core.storage import cache_folder, content_hash

Function = TypeVar("Function", bound=Callable[..., Any])
THREADS: int = numba.config.NUMBA_NUM_THREADS

intp = cast(Callable[[Any], int], np.intp)
"""Numba compiles a kernel again for each integer type and each constant. This casts to one."""


@functools.cache
def _kernel_folder() -> Path:
    # Numba notices a change to a kernel's own file, but not to the files of those that it calls,
    # nor to those of its constants.
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = [source for source in sources if re.search(rb"@kernel|@intrinsic|= range\(", source)]
    return cache_folder("kernels") / content_hash(*compiled)


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    A kernel releases the GIL and allocates nothing. Without allocation Numba needs no reference
    counts, which would otherwise cost more than the arithmetic of a small query.
    """
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_kernel_folder())
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)
    finally:
        numba.config.CACHE_DIR = previous


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS - 1, thread_name_prefix=f"graphattack-{process}")


def spread(job: Callable[[int, int], object], count: int, grain: int) -> None:
    """Run `job(start, stop)` over `range(count)`, giving each thread at least `grain` items."""
    threads = min(THREADS, count // grain)
    if threads < 2:
        job(0, count)
        return
    cuts = [count * i // threads for i in range(threads + 1)]
    pool = _helpers(os.getpid())
    others = [pool.submit(job, cuts[i], cuts[i + 1]) for i in range(1, threads)]
    try:
        job(0, cuts[1])
    finally:
        wait(others)
    for other in others:
        other.result()
