"""Where tasks run: in local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ATTEMPTS = 2


class WorkerDied(RuntimeError):
    """A task took its process down with it."""


class LocalWorkers(ThreadPoolExecutor):
    """Each thread minds one process, so that a death is laid on the one task that was running."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._closed = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._in_process, function, *arguments)

    def _in_process(self, function: Callable[..., Any], *arguments: Any) -> Any:
        me, context = threading.get_ident(), multiprocessing.get_context("spawn")
        for _ in range(ATTEMPTS):
            if self._closed:
                break
            if me not in self._pools:
                self._pools[me] = ProcessPoolExecutor(1, context, _follow_parent)
            try:
                return self._pools[me].submit(function, *arguments).result()
            except BrokenProcessPool:
                self._pools.pop(me).shutdown()
        raise WorkerDied(f"its worker died {ATTEMPTS} times, perhaps for want of memory")

    def close(self) -> None:
        """Stop at once. Every file is written atomically, so nothing is spoilt."""
        self._closed = True
        self.shutdown(wait=False, cancel_futures=True)
        for pool in list(self._pools.values()):
            for process in list((pool._processes or {}).values()):
                process.kill()
            pool.shutdown(wait=False)


def _follow_parent() -> None:
    """Die with the driver, even if that is killed outright. An interrupt is its affair."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def local(count: int) -> Iterator[Executor]:
    workers, before = LocalWorkers(count), dict(os.environ)
    os.environ.update(ONE_THREAD)  # which the processes inherit
    try:
        yield workers
    finally:
        workers.close()
        for name in ONE_THREAD:
            os.environ.pop(name)
        os.environ.update(before)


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
