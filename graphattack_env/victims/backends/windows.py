"""Backends for a function `f(window, adjacency)`: many windows and edited matrices at once."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.flips import is_edge
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Backend, Forms
from graphattack_env.victims.series.network import Changes
from graphattack_env.victims.series.on_windows import OnWindows

QUERIES_AT_ONCE, SENSORS_AT_ONCE = 1024, 8192  # the sensors of all queries together
ENTRIES_AT_ONCE = 8_000_000  # of matrices


class OnManyWindows(Backend):
    answers_clean_cases = True
    queries_at_once: int
    windows_at_once: int

    def __init__(self, module: OnWindows, dataset: Dataset) -> None:
        self.module, self.new_edge = module, dataset.graph.new_edge
        self.task: Any = dataset.task
        self.weights = module.adjacency.cpu().numpy()

    @abstractmethod
    def values(self, targets: np.ndarray, changes: Changes) -> np.ndarray:
        """One for each query. The targets ascend."""

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        errors = self.module.errors.cpu().numpy()
        logits = np.empty((len(targets), 2), errors.dtype)
        logits[:, 0] = errors[self.rows(targets)]
        with torch.no_grad():
            for some in self._blocks(targets):
                logits[some, 1] = self.values(targets[some], self._changes(batch[some]))
        logits[~np.isfinite(logits).all(axis=1)] = np.nan
        return logits

    def rows(self, targets: np.ndarray) -> np.ndarray:
        """Each target's place among the values for its window."""
        sensors = self.task.sensors
        return sensors[targets, 0] if sensors.shape[1] else np.zeros(len(targets), np.int64)

    def indices(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self.module.adjacency.device)

    def as_tensors(self, changes: Changes) -> Changes:
        sources, sinks, amounts = changes
        return Changes(self.indices(sources), self.indices(sinks), self.module.tensor(amounts))

    def _blocks(self, targets: np.ndarray) -> Iterator[np.ndarray]:
        order = np.argsort(targets, kind="stable")
        starts = np.flatnonzero(np.diff(targets[order], prepend=-1))
        for queries in np.split(order, starts[self.windows_at_once :: self.windows_at_once]):
            yield from np.array_split(queries, -(-len(queries) // self.queries_at_once))

    def _changes(self, batch: np.ndarray) -> Changes:
        is_used = is_edge(batch)
        sources, sinks = ends = np.stack([batch[..., 0] * is_used, batch[..., 1] * is_used])
        amounts = -self.weights[sources, sinks] * is_used
        is_new = is_used & (amounts == 0)
        amounts[is_new] = self.new_edge.values(ends[:, is_new])[WEIGHT].ravel()
        return Changes(sources, sinks, amounts)


class Incremental(OnManyWindows):
    """For a built-in network with its own `prepared` and `answers`."""

    def __init__(self, module: OnWindows, dataset: Dataset) -> None:
        super().__init__(module, dataset)
        network: Any = module.network
        self.network = network
        self.queries_at_once, self.windows_at_once = (
            network.queries_at_once,
            network.windows_at_once,
        )
        self.search_limit = network.search_limit
        self._latest = (np.zeros(0, np.int64), torch.empty(0))

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Incremental | None":
        module = forms.model.function
        is_suited = isinstance(module, OnWindows) and hasattr(module.network, "answers")
        return cls(module, dataset) if is_suited else None  # type: ignore[arg-type]

    def __str__(self) -> str:
        return "batches that share the clean graph's work"

    def values(self, targets: np.ndarray, changes: Changes) -> np.ndarray:
        cases, rows = np.unique(targets, return_inverse=True)
        known, table = self._latest
        if not np.array_equal(known, cases):
            table = self.network.prepared(self.module.tensor(self.task.windows[cases]))
            self._latest = cases, table
        sensors = self.indices(self.rows(targets))
        answers = self.network.answers(table, self.indices(rows), sensors, self.as_tensors(changes))
        return answers.cpu().numpy()


class Stacked(OnManyWindows):
    """The function under `torch.vmap`. Queries about one window share what no arc affects."""

    def __init__(self, module: OnWindows, dataset: Dataset) -> None:
        super().__init__(module, dataset)
        sensors = dataset.graph.num_nodes
        most = min(QUERIES_AT_ONCE, SENSORS_AT_ONCE // sensors, ENTRIES_AT_ONCE // sensors**2)
        self.queries_at_once = self.windows_at_once = max(1, most)
        self.search_limit = 200_000_000 // (sensors + 10)

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "Stacked | None":
        if not isinstance(module := forms.model.function, OnWindows):
            return None
        backend = cls(module, dataset)
        windows, matrices = (
            module.tensor(backend.task.windows[:2]),
            module.adjacency.repeat(2, 1, 1),
        )
        try:
            module.side_by_side(windows, matrices)
            module.side_by_side(windows[0], matrices)
        except Exception:  # such as for a branch on a value, or a call of NumPy
            return None
        return backend

    def __str__(self) -> str:
        return "many edited matrices side by side"

    def values(self, targets: np.ndarray, changes: Changes) -> np.ndarray:
        queries, changes = self.indices(np.arange(len(targets))), self.as_tensors(changes)
        matrices = self.module.adjacency.repeat(len(targets), 1, 1)
        places = (queries[:, None], changes.sources, changes.sinks)
        matrices.index_put_(places, changes.amounts, accumulate=True)
        windows = self.task.windows[targets[0] if targets[0] == targets[-1] else targets]
        values = self.module.side_by_side(self.module.tensor(windows), matrices)
        return values[queries, self.indices(self.rows(targets))].cpu().numpy()
