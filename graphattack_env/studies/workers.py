"""Where tasks run: in local processes, or on a Dask cluster."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import loky

ATTEMPTS = 2
WORKER_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # glibc then keeps freed tensors for reuse. That spares the page faults of each pass, and makes
    # `auto` against `gnnguard` on Cora 2.5 times as fast.
    "MALLOC_MMAP_THRESHOLD_": "500000000",
    "MALLOC_TRIM_THRESHOLD_": "500000000",
    # Or loky would restart a worker that grows by 300 MB, as it does when it loads a large graph.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}


class WorkerDied(RuntimeError):
    """A task took its process down with it."""


class LocalWorkers(ThreadPoolExecutor):
    """A death fails every task of a loky pool, so each thread has a pool of one process."""

    def __init__(self, count: int, lifeline: Connection) -> None:
        super().__init__(count)
        self.lifeline = lifeline
        self.pools: dict[int, loky.ProcessPoolExecutor] = {}  # by thread

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._in_process, partial(function, *args, **kwargs))

    def _in_process(self, task: Callable[[], Any]) -> Any:
        thread = threading.get_ident()
        for _ in range(ATTEMPTS):
            if thread not in self.pools:
                self.pools[thread] = loky.ProcessPoolExecutor(
                    1, initializer=_follow_driver, initargs=(self.lifeline,), env=WORKER_ENV
                )
            try:
                return self.pools[thread].submit(task).result()
            except loky.BrokenProcessPool:
                del self.pools[thread]
        raise WorkerDied(f"its worker died {ATTEMPTS} times, perhaps for want of memory")


def _follow_driver(lifeline: Connection) -> None:
    """Exit when the driver's end of the pipe closes, as it does even if the driver is killed."""

    def wait() -> None:
        lifeline.poll(timeout=None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver handles an interrupt
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def local(count: int) -> Iterator[Executor]:
    """Leaving kills the workers at once. Files are written atomically, so nothing is spoilt."""
    lifeline, drivers_end = Pipe(duplex=False)
    workers = LocalWorkers(count, lifeline)
    with lifeline, drivers_end:
        try:
            yield workers
        finally:
            workers.shutdown(wait=False, cancel_futures=True)
            for pool in list(workers.pools.values()):
                pool.shutdown(kill_workers=True)


@contextmanager
def cluster(address: str, shared: Path) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError("a scheduler needs Dask: install this package's extra, cluster") from None
    with Client(address, set_as_default=False) as client:
        if not client.submit(os.path.exists, str(shared), pure=False).result():
            raise FileNotFoundError(f"the workers cannot see {shared}; use a shared folder")
        yield client.get_executor(pure=False)
