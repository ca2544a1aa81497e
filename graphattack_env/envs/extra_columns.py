"""The user's own columns, which follow the package's in each observation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphattack_env.core.features import is_sparse
from graphattack_env.data.arrays import as_array
from graphattack_env.data.dataset import Dataset

FEATURES = "features"
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class ExtraColumns:
    function: Callable[[np.ndarray, np.ndarray], Any]  # of the targets and the nodes of some slots
    count: int

    @classmethod
    def of(cls, given: Any, dataset: Dataset) -> "ExtraColumns":
        """From "features", a table with a row for each node, or a function."""
        function = given if callable(given) else _looking_up(given, dataset)
        first_node = dataset.task.cases.first[:1]
        return cls(function, _as_rows(function(np.zeros(1, np.int64), first_node), 1).shape[1])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"extra_{i}" for i in range(self.count))

    def rows(self, targets: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        rows = _as_rows(self.function(targets, nodes.astype(np.int64)), len(nodes))
        if rows.shape[1] != self.count:
            raise ValueError(f"extra_columns gave {self.count} columns, and now {rows.shape[1]}")
        return rows


def _looking_up(given: Any, dataset: Dataset) -> Callable[[np.ndarray, np.ndarray], Any]:
    if isinstance(given, str) and given != FEATURES:
        raise ValueError(f"extra_columns is {FEATURES!r}, an array or a function, not {given!r}")
    table = dataset.x if isinstance(given, str) else given
    table = table.tocsr() if is_sparse(table) else as_array(table)
    if table.shape[:1] != (count := dataset.graph.num_nodes,):
        raise ValueError(
            f"extra_columns needs a row for each of the {count:,} nodes, not shape {table.shape}"
        )
    return lambda _, nodes: table[nodes]


def _as_rows(values: Any, count: int) -> np.ndarray:
    rows = (values.toarray() if is_sparse(values) else as_array(values)).astype(np.float32)
    if rows.ndim not in (1, 2) or len(rows) != count:
        raise ValueError(f"extra_columns gave shape {rows.shape} for {count:,} nodes")
    if not np.isfinite(rows).all():
        raise ValueError("extra_columns gave a value that is not finite")
    return rows.reshape(count, -1)
