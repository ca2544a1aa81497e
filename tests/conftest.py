import gc
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

# All of this comes before the libraries are imported, because they read the environment then.
if "PYTEST_XDIST_WORKER" not in os.environ:  # a worker inherits the folder of its run
    # Each run trains its own victims, or it would not test training. Compiled kernels are kept.
    lasting = os.environ.get("GRAPHATTACK_CACHE") or Path(__file__).parents[1] / ".pytest_cache/ga"
    kernels = Path(lasting, "kernels").absolute()
    kernels.mkdir(parents=True, exist_ok=True)
    run_cache = tempfile.TemporaryDirectory(prefix="graphattack-tests-")
    Path(run_cache.name, "kernels").symlink_to(kernels)
    os.environ["GRAPHATTACK_CACHE"] = run_cache.name
os.environ["GRAPHATTACK_OFFLINE"] = "1"
# Kernels run on two threads on any machine. Idle ones sleep, to leave the cores to other workers.
os.environ.setdefault("NUMBA_NUM_THREADS", "2")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
import torch
from hypothesis import HealthCheck, settings

# Threads only slow the tests' small models. Subprocesses keep torch's default, as test_processes.py
# needs.
torch.set_num_threads(1)
# Each full collection walks the millions of objects of torch and Numba.
gc.set_threshold(100_000, 20, 50)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def data_folder():
    if not os.environ.get("GRAPHATTACK_DATA"):
        pytest.skip("GRAPHATTACK_DATA is not set")
    return Path(os.environ["GRAPHATTACK_DATA"])


@pytest.fixture
def in_process(monkeypatch):
    """Workers that need no time to start."""
    local = "graphattack_env.studies.workers.local"
    monkeypatch.setattr(local, lambda _: nullcontext(ThreadPoolExecutor(1)))
    monkeypatch.setattr("graphattack_env.studies.cells.limit_threads", lambda _: None)
    monkeypatch.setattr("graphattack_env.core.progress.console.quiet", False)
