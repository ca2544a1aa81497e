"""Which features a new node may have: those of an old node, or also others within some limits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphattack_env.core.features import Features, dense, is_sparse, stored_values
from graphattack_env.core.flips import is_injection, no_flips
from graphattack_env.core.injections import ACCOUNT, copying, value_flips


@dataclass(frozen=True, eq=False)
class CopiedFeatures:
    x: Features  # of the old nodes

    name = "copied"
    rule = "copies the features of an old one"

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def parts(self) -> list["CopiedFeatures"]:
        """The kinds of features that this one allows, each with its own `steepest`."""
        return [self]

    def row(self, node: int) -> np.ndarray:
        return dense(self.x[[node]])[0]

    def source_of(self, row: np.ndarray) -> int | None:
        """The first old node with these features, if there is one."""
        row = row.astype(self.x.dtype) if self.x.dtype.kind == "f" else row
        weights, sums = self._fingerprints
        alike = np.flatnonzero(np.abs(sums - row @ weights) <= 1e-9 * (np.abs(row) @ weights))
        return next((v for v in alike.tolist() if np.array_equal(self.row(v), row)), None)

    def account(self, row: np.ndarray, made: np.ndarray) -> tuple[int, np.ndarray]:
        """For another new node after some flips: its account, and any flips of its features."""
        taken = np.unique(made[is_injection(made), ACCOUNT])
        if (source := self.source_of(row)) is not None:
            return int(copying(np.array([source]), taken, self.x.shape[0])[0]), no_flips()
        if not self.admits(row):
            raise ValueError(f"the features of a new node break the rule that it {self.rule}")
        blank = int(taken.min(initial=0)) - 1
        return blank, value_flips(blank, row)

    def admits(self, row: np.ndarray) -> bool:
        """Whether a row that is no copy is allowed."""
        return False

    def steepest(self, slopes: np.ndarray) -> np.ndarray:
        """For each row of slopes, the allowed features that go furthest along it."""
        return dense(self.x[(self.x @ slopes.T).argmax(axis=0)])

    @cached_property
    def _fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        """Random weights for the columns, and each row's sum under them."""
        weights = np.random.default_rng(0).uniform(1, 2, self.width)
        return weights, self.x @ weights


class FreeFeatures(CopiedFeatures):
    """Each value lies in its column's range, and no more are not 0 than in the average node.

    A column of whole numbers stays one.
    """

    name = "free"
    rule = f"{CopiedFeatures.rule}, or has any within the data's range and average sparsity"

    @cached_property
    def parts(self) -> list[CopiedFeatures]:
        """Copies count too: an old node may have more values than the average one."""
        return [self, CopiedFeatures(self.x)]

    def admits(self, row: np.ndarray) -> bool:
        (low, high), row = self._ranges, row.astype(np.float32)
        in_range = (low <= row).all() and (row <= high).all()
        is_whole = not (row[self._whole_columns] % 1).any()
        return bool(in_range and is_whole and np.count_nonzero(row) <= self.most_values)

    def steepest(self, slopes: np.ndarray) -> np.ndarray:
        low, high = self._ranges
        ends = np.where(slopes > 0, high, low)
        gains = np.where((low > 0) | (high < 0), np.inf, slopes * ends)  # those cannot be 0
        kept = np.argsort(-gains, axis=1, kind="stable")[:, : self.most_values]
        rows = np.zeros_like(ends)
        np.put_along_axis(rows, kept, np.take_along_axis(ends, kept, axis=1), axis=1)
        return rows

    @cached_property
    def most_values(self) -> int:
        return math.ceil(np.count_nonzero(stored_values(self.x)) / self.x.shape[0])

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """In float32, as flips hold them."""
        low, high = dense(self.x.min(axis=0)).ravel(), dense(self.x.max(axis=0)).ravel()
        return low.astype(np.float32), high.astype(np.float32)

    @cached_property
    def _whole_columns(self) -> np.ndarray:
        if is_sparse(self.x):
            return np.setdiff1d(np.arange(self.width), self.x.indices[self.x.data % 1 != 0])
        return np.flatnonzero(~(self.x % 1).any(axis=0))


NEW_FEATURES = {kind.name: kind for kind in (CopiedFeatures, FreeFeatures)}
