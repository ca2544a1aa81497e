"""Trying candidate perturbations in order until one works."""

from collections.abc import Iterable

import numpy as np

from graphattack_env.core.graph import unpad
from graphattack_env.core.oracle import Oracle


def first_success(oracle: Oracle, target: int, batches: Iterable[np.ndarray]) -> np.ndarray | None:
    """The first flips that change the label, or None once the batches or the queries run out."""
    for batch in batches:
        batch = batch[: oracle.remaining(target)]
        if not len(batch):
            return None
        changed = oracle.labels(np.full(len(batch), target), batch) != oracle.clean_labels[target]
        if changed.any():
            return unpad(batch[changed.argmax()])
    return None
