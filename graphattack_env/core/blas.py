"""Keeping NumPy's and SciPy's linear algebra out of each other's way.

Each brings its own OpenBLAS, whose idle threads spin. Where a solver of SciPy's calls back into
NumPy, the two pools fight for the cores. On 16 cores, that made `gym.make` on Cora take 20 seconds.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Call it only after a solver of SciPy's is imported, since the libraries are listed once."""
    return _controller().limit(limits=1, user_api="blas")
