import os
from pathlib import Path

# Before the package is imported, because kernels choose their cache folder then.
os.environ.setdefault("GRAPHATTACK_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "ga"))
os.environ["GRAPHATTACK_OFFLINE"] = "1"

import pytest
from hypothesis import HealthCheck, settings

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
