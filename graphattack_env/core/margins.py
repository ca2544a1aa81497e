"""How far a class is ahead, in a unit that does not depend on the scale of the logits."""

import numpy as np


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far each row's label is ahead of the best other class."""
    own = np.arange(logits.shape[1]) == labels[:, None]
    return logits[own] - np.where(own, -np.inf, logits).max(axis=1)


def typical_margin(logits: np.ndarray) -> float:
    """The median lead of the predicted class. Ties do not count."""
    leads = margins(logits, logits.argmax(axis=1))
    return float(np.median(leads[leads > 0])) if (leads > 0).any() else 1.0
