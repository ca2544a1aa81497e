"""What a model makes of one window of a series, with a graph between the sensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.cases import Cases
from graphattack_env.core.features import Features
from graphattack_env.core.flips import touched_nodes
from graphattack_env.core.storage import content_hash
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Trait
from graphattack_env.observations.series import SeriesObserver, SeriesView
from graphattack_env.tasks.display import EDIT_COLUMNS, Display, Focus
from graphattack_env.tasks.task import Task, listed


class AlarmDisplay(Display):
    aim = "the alarm on one {split}window at a time, by the arcs of the model's own graph"
    unit = "windows"
    most_nodes = 12
    ranks_edits = True

    @staticmethod
    def case_title(labels: str, case_id: Any, text: Callable[[Any], str]) -> str:
        return f"The window up to {text(case_id)}"

    def attributes(
        self, part: int, y: np.ndarray | None, masks: dict[str, Any], target: int | None
    ) -> dict[str, Any]:
        own = {} if y is None or target is None else {"y": y[[target]]}
        return self._node_ids(part) | own

    def node_labels(self, target: int, known: np.ndarray) -> dict[int, int]:
        return {}

    def focus(self, target: int, flips: np.ndarray) -> Focus:
        centres = self.cases.centres[target].tolist()
        has_a_start = bool(centres) or touched_nodes(flips).size > 0
        return Focus(centres, flips, [] if has_a_start else [int(self.graph.degrees.argmax())], 1)

    def colours(self, target: int, nodes: list[int], predictions: np.ndarray) -> np.ndarray | None:
        return None


class ForecastDisplay(AlarmDisplay):
    aim = "one sensor's forecast at one {split}time, by the arcs of the model's own graph"
    unit = "values"

    @staticmethod
    def case_title(labels: str, case_id: Any, text: Callable[[Any], str]) -> str:
        return f"Sensor {text(case_id[1])} after {text(case_id[0])}"

    @staticmethod
    def edit_rows(rows: list[tuple[Any, ...]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        columns = ["target_time", "target", *EDIT_COLUMNS[1:]]
        return columns, [(*target, *rest) for target, *rest in rows]

    @staticmethod
    def typed(case_id: Any) -> str:
        return ",".join(map(str, case_id))


class VariableDisplay(ForecastDisplay):
    aim = "one variable's prediction from its parents in one {split}sample, by the model's own arcs"

    @staticmethod
    def case_title(labels: str, case_id: Any, text: Callable[[Any], str]) -> str:
        return f"Variable {text(case_id[1])} of sample {text(case_id[0])}"


@dataclass(frozen=True, eq=False)
class SeriesTask(Task):
    """Case i is about `windows[i]`. It holds no more of the series, and no label."""

    windows: np.ndarray  # float32 (cases, steps, sensors)
    ends: np.ndarray  # the step at which each ends
    times: np.ndarray  # and that step's id
    sensors: np.ndarray  # int64 (cases, 1), or with no column where a case is about all
    training: np.ndarray  # the latest steps of the training part
    series_digest: str
    horizon: int = 0
    errors: np.ndarray | None = None  # each sensor's typical clean error, once that is known

    labels = loader = "series"
    observer = SeriesObserver
    signature = "f(window, adjacency)"

    @cached_property
    def cases(self) -> Cases:
        count = len(self.ends)
        return Cases.of(np.zeros(count), np.full(count, self.graph.num_nodes), self.sensors)

    @cached_property
    def digest(self) -> str:
        cases = (self.name, self.ends, self.sensors, self.horizon)
        return content_hash(self.series_digest, *cases, *self.graph.flippable)

    def case_id(self, target: int) -> Any:
        return self._ids[target]

    def case_ids(self, targets: np.ndarray) -> np.ndarray:
        return self._ids[targets]

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        try:
            keys = [tuple(name) if isinstance(name, list) else name for name in listed(ids)]
            return np.array([self._by_id[key] for key in keys], np.int64)
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"no case has the id {error}. They are drawn, such as {self._ids[-1]!r}; for "
                "more, load the series with a larger cases="
            ) from None

    @cached_property
    def _ids(self) -> np.ndarray:
        if not self.sensors.shape[1]:
            return self.times
        names = (self.node_id(0, sensor) for sensor in self.sensors[:, 0])
        return np.fromiter(zip(self.times, names, strict=True), object, len(self.times))

    @cached_property
    def _by_id(self) -> dict[Any, int]:
        return {name: case for case, name in enumerate(self._ids)}

    def passes(self, cases: np.ndarray) -> list[np.ndarray]:
        return list(cases[:, None])

    def features_of(self, target: int) -> Features:
        return self.windows[target].T

    def subgraph(self, cases: np.ndarray, flips: np.ndarray) -> Subgraph:
        return super().subgraph(cases, flips)._replace(x=self.features_of(cases[0]))

    def observed(self, x: Features) -> Any:
        return SeriesView(
            self.windows, self.training, mean=x[:, 0], scale=x[:, 1], errors=self.errors
        )


class ForecastTask(SeriesTask):
    """One sensor's value, `horizon` steps after the window."""

    name = "series"
    traits = frozenset({Trait.ONE_TARGET, Trait.CENTRES})
    display: ClassVar[type[Display]] = ForecastDisplay
    default_victim, default_goal = "gts", "typical-error"

    @property
    def typical_error(self) -> float:
        return 1.0 if self.errors is None else float(np.median(self.errors))

    def output_rows(self, cases: np.ndarray) -> np.ndarray:
        return self.sensors[cases, 0]


class VariableTask(ForecastTask):
    """One variable of one sample, as predicted from its parents there."""

    name = "variable"
    display = VariableDisplay
    default_victim = "dag-gnn"


class AlarmTask(SeriesTask):
    """Whether a window's score lies above a threshold."""

    name = "alarm"
    traits = frozenset({Trait.ONE_TARGET})
    display = AlarmDisplay
    default_victim, default_goal = "ganf", "class:normal"

    def subgraph(self, cases: np.ndarray, flips: np.ndarray) -> Subgraph:
        one_graph = np.zeros(self.graph.num_nodes, np.int64)
        return super().subgraph(cases, flips)._replace(batch=one_graph)

    def watched_nodes(self, target: int) -> np.ndarray:
        return np.arange(self.graph.num_nodes)
