"""For a series: each sensor's window, and how it compares with those that an arc would join it to.

Values are standardised. docs/series.md describes the columns.
"""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.observations.columns import BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.linear_fit import LinearFit
from graphattack_env.observations.observer import CleanAnswers, Observer, Windows

OF_WINDOW = ("last", "level", "trend", "spread", "surprise", "extreme", "parents_gap", "weight_in")
OF_FIT = ("noise", "misfit", "child_misfit")
LIKENESSES = ("is_parent", "gap", "distance", "likeness")
EFFECTS = ("sum_effect", "mean_effect", "shift", "pull")
PAIRS_START = FIXED + len(OF_WINDOW) + len(OF_FIT)
LARGEST = 30.0  # standard deviations


class SeriesView(NamedTuple):
    """What an attacker knows of the data."""

    windows: np.ndarray  # (cases, steps, sensors)
    training: np.ndarray  # (steps, sensors)
    mean: np.ndarray
    scale: np.ndarray
    errors: np.ndarray | None  # by which a value must move


class SeriesObserver(Observer):
    columns = (*COMMON, *OF_WINDOW, *OF_FIT, *LIKENESSES, *EFFECTS)

    def dense_features(self) -> Any:
        return self._x

    def prepare(self, x: Any, answers: CleanAnswers) -> SeriesView:
        graph, self.has_target = self.graph, self.cases.centres.shape[1] > 0
        self.weights = np.zeros((graph.num_nodes,) * 2, np.float32)
        self.weights[tuple(graph.arcs.ends)] = graph.arcs.values[WEIGHT].ravel()
        self.new_weight = float(graph.new_edge.row[WEIGHT].ravel()[0])
        self.weight_in = np.abs(self.weights).sum(axis=0)
        self.shares = self.weights / np.maximum(self.weight_in, 1e-9)
        self.units = np.ones_like(x.scale) if x.errors is None else x.errors / x.scale
        training = (x.training - x.mean) / x.scale
        self.fit = LinearFit(training, self.weights, has_past=x.windows.shape[1] > 1)
        return x

    def fill(self, windows: Windows, episodes: np.ndarray) -> None:
        z = self._scaled(windows.targets[episodes])
        last, level, heard = z[:, -1], z.mean(axis=1), z @ self.shares
        surprise = np.abs(np.diff(z, axis=1, prepend=z[:, :1])).max(axis=1)
        columns = [last, level, last - z[:, 0], z.std(axis=1), surprise, np.abs(z).max(axis=1)]
        columns += [np.abs(z - heard).mean(axis=1), np.broadcast_to(self.weight_in, last.shape)]
        misfit = np.sqrt(np.square(self.fit.residuals(z)).mean(axis=1))
        of_children = (misfit[:, None] * (self.weights != 0)).max(axis=2)
        columns += [np.broadcast_to(self.fit.noise, last.shape), misfit / 4, of_children / 4]
        self._write(windows, episodes, FIXED, columns)
        if self.has_target:
            windows.nodes[episodes, 0, TARGET] = 1
        self._compare(windows, episodes)

    def update(self, windows: Windows) -> None:
        self._compare(windows, np.flatnonzero(~windows.done))

    def _compare(self, windows: Windows, episodes: np.ndarray) -> None:
        """The columns of the arc from each sensor to the target, or from the first pick to it."""
        firsts = windows.status["first"][episodes]
        windows.nodes[episodes, :, PAIRS_START : len(self.columns)] = 0
        if self.has_target and len(some := episodes[firsts < 0]):
            sinks = self.cases.centres[windows.targets[some]]
            self._write_pairs(windows, some, np.arange(self.graph.num_nodes)[None], sinks)
        if len(some := episodes[firsts >= 0]):
            sources = windows.members[some, firsts[firsts >= 0], None]
            self._write_pairs(windows, some, sources, np.arange(self.graph.num_nodes)[None])

    def _write_pairs(
        self, windows: Windows, episodes: np.ndarray, sources: np.ndarray, sinks: np.ndarray
    ) -> None:
        z = self._scaled(windows.targets[episodes])
        sources, sinks = np.broadcast_arrays(sources, sinks)
        sent, own, heard = (
            np.take_along_axis(table, ends[:, None], axis=2)
            for table, ends in ((z, sources), (z, sinks), (z @ self.shares, sinks))
        )
        weights = self.weights[sources, sinks]
        changes, units = np.where(weights != 0, -weights, self.new_weight), self.units[sinks]
        weight_after = self.weight_in[sinks] + np.where(weights != 0, -1, 1) * np.abs(changes)
        recent = (sent - heard)[:, -3:].mean(axis=1)
        shift = changes * recent / np.maximum(weight_after, np.abs(changes) + 1e-9) / units
        gap, likeness = (sent - own)[:, -1], (sent * own).mean(axis=1)
        columns = [weights != 0, gap, np.abs(sent - own).mean(axis=1), likeness]
        columns += [np.abs(changes * sent[:, -1]) / units, np.abs(shift), shift]
        residuals = np.take_along_axis(self.fit.residuals(z), sinks[:, None], axis=2)
        columns.append(changes * (residuals * sent).mean(axis=1) / self.fit.noise[sinks])
        self._write(windows, episodes, PAIRS_START, columns)

    def _scaled(self, cases: np.ndarray) -> np.ndarray:
        view = self.tables
        return ((view.windows[cases] - view.mean) / view.scale).clip(-LARGEST, LARGEST)

    @staticmethod
    def _write(windows: Windows, episodes: np.ndarray, start: int, columns: list[Any]) -> None:
        """Each has a number for each episode and sensor. Large ones show as their logarithm."""
        table = np.stack(columns, axis=-1, dtype=np.float32)
        table = np.take_along_axis(table, windows.members[episodes, :, None], axis=1)
        is_used = np.arange(table.shape[1]) < windows.sizes[episodes, :1]
        shown = np.arcsinh(2 * table).clip(-BOUND, BOUND) * is_used[..., None]
        windows.nodes[episodes, :, start : start + len(columns)] = shown
