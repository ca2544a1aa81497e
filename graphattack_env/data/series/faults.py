"""Windows with a planted fault, from which an agent can learn where real anomalies are few."""

import numpy as np

MOST_SENSORS = 3  # that one fault strikes
SIZES = (0.5, 4)  # of a shift, in standard deviations


def with_faults(windows: np.ndarray, scale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From some step on, a few sensors of each are shifted, or replay another window."""
    count, steps, sensors = windows.shape
    is_late = np.arange(steps) >= rng.integers(-steps, steps, (count, 1))
    is_struck = rng.random((count, sensors)).argsort() <= rng.integers(
        MOST_SENSORS, size=(count, 1)
    )
    shifts = rng.choice([-1, 1], (count, 1, sensors)) * rng.uniform(*SIZES, (count, 1, sensors))
    is_replay = rng.random((count, 1, 1)) < 0.5
    faulty = np.where(is_replay, rng.permutation(windows), windows + shifts * scale)
    return np.where(is_late[..., None] & is_struck[:, None], faulty, windows).astype(np.float32)
