"""A table of time by sensors, or of samples by variables, with its split and its scaling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphattack_env.core.storage import content_hash

NO_LABEL = -1
TRAIN, VAL, TEST = range(3)


@dataclass(frozen=True, eq=False)
class Series:
    """A *window* is some steps up to an *end*. None reaches from one part into another."""

    observed: np.ndarray  # float32 (steps, sensors), with NaN in the gaps
    sensors: np.ndarray  # their ids
    times: np.ndarray  # the id of each step, or None where the table lacks that row
    bounds: tuple[int, int]  # where validation and test begin
    labels: np.ndarray | None = None  # (steps,): 1 for an anomaly, 0, or NO_LABEL
    are_samples: bool = False  # its rows are unrelated, so a window is one row
    window: int = 12
    horizon: int | None = None  # of a forecast, if the user has chosen one
    adjacency: np.ndarray | None = None  # a graph that comes with it; entry (u, v) is the arc to v
    acyclic: bool = False  # whether flips of that graph must keep it a DAG
    cases: int | None = None  # the most test cases, if the user has chosen that
    seed: int = 0  # which draws them

    @property
    def width(self) -> int:
        return len(self.sensors)

    def part(self, which: int) -> range:
        edges = (0, *self.bounds, len(self.observed))
        return range(edges[which], edges[which + 1])

    @cached_property
    def mean(self) -> np.ndarray:
        """Of the training part, as is `scale`."""
        return self._training.mean(axis=0).filled(0).astype(np.float32)

    @cached_property
    def is_constant(self) -> np.ndarray:
        return (self._training.max(axis=0) == self._training.min(axis=0)).filled(True)

    @cached_property
    def scale(self) -> np.ndarray:
        """The standard deviation, or 1 for a constant."""
        deviations = self._training.std(axis=0).filled(1)
        return np.where(self.is_constant, 1, deviations).astype(np.float32)

    @property
    def _training(self) -> np.ma.MaskedArray:
        return np.ma.masked_invalid(self.observed[: self.bounds[0]].astype(float))

    @cached_property
    def values(self) -> np.ndarray:
        """A gap holds the last value before it. Among samples, or with none, it holds the mean."""
        values, steps = self.observed, np.arange(len(self.observed))[:, None]
        if not self.are_samples:
            latest = np.maximum.accumulate(np.where(np.isnan(values), 0, steps))
            values = np.take_along_axis(values, latest, axis=0)
        return np.where(np.isnan(values), self.mean, values)

    def ends(self, which: int, ahead: int = 0) -> np.ndarray:
        """Those of a part's windows, with so many of its steps after them."""
        part = self.part(which)
        return np.arange(part.start + self.window - 1, part.stop - ahead)

    def windows(self, ends: np.ndarray) -> np.ndarray:
        """Shape (ends, window, sensors)."""
        return self.values[ends[:, None] + np.arange(1 - self.window, 1)]

    @cached_property
    def digest(self) -> str:
        return content_hash(self.training_digest, self.observed, self.bounds, self.adjacency)

    @cached_property
    def training_digest(self) -> str:
        return content_hash(self.observed[: self.bounds[0]], self.window, self.are_samples)
