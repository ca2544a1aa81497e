"""A unit for margins that follows the scale of the logits."""

import numpy as np


def leads(logits: np.ndarray) -> np.ndarray:
    """How far each row's best class is ahead of its second."""
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    return best - second


def typical_margin(logits: np.ndarray) -> float:
    """The median lead. Ties do not count."""
    found = leads(logits)
    return float(np.median(found[found > 0])) if (found > 0).any() else 1.0
