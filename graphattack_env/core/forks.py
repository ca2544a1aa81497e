"""Keeping a forked process to one thread.

A fork copies OpenMP's record of its threads but not the threads, so a child that asks torch or
Numba for a second one waits for ever. This module imports neither, and is loaded with the package.
"""

import multiprocessing
import os
import sys

_forked = False


def is_forked() -> bool:
    return _forked


def watch_for_forks() -> None:
    """Cover every later fork, and this process if it was forked before it imported the package."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_keep_to_one_thread)
    is_worker = multiprocessing.parent_process() is not None
    if is_worker and multiprocessing.get_start_method(allow_none=True) == "fork":
        _keep_to_one_thread()


def _keep_to_one_thread() -> None:
    global _forked
    _forked = True
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
