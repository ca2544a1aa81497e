"""A series as a data set: which windows and sensors are the cases of a task, and their truth."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphattack_env.core.arcs import WEIGHT, Arcs
from graphattack_env.core.given import Given
from graphattack_env.core.graph import Graph
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.new_edge import NewEdge
from graphattack_env.core.series import NO_LABEL, TEST, TRAIN, VAL, Series
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.series.faults import with_faults
from graphattack_env.tasks.series import AlarmTask, ForecastTask, SeriesTask, VariableTask

ALARM_CLASSES = ("normal", "alarm")
HORIZON = 12
# The most cases in each part. An agent trains on alarms, which are few among the windows.
MOST_VALUES, MOST_WINDOWS = (3000, 400, 300), (5000, 5000, 3000)
PLANTED = 4000
MOST_TRAINING_STEPS = 4000  # that an observer learns from
MOST_CELLS = 100_000_000  # in the windows of the training cases


def task_for(series: Series) -> type[SeriesTask]:
    """Where no victim has been named."""
    if series.are_samples:
        return VariableTask
    return ForecastTask if series.labels is None else AlarmTask


def as_dataset(
    name: str, series: Series, kind: type[SeriesTask], notes: tuple[str, ...]
) -> Dataset:
    """Its graph has no arcs until a victim has learnt some, or takes those that are given."""
    if kind is VariableTask:
        series = replace(series, are_samples=True, window=1)
    horizon = (series.horizon or HORIZON) if kind is ForecastTask else 0
    draw = _windows if kind is AlarmTask else _values
    parts = [draw(series, part, horizon) for part in (TRAIN, VAL, TEST)]
    for split, (ends, _) in zip(SPLITS, parts, strict=True):
        if len(ends) < 2:
            raise ValueError(
                f"the {split} part of {name} has fewer than two cases: one takes "
                f"{series.window + horizon} steps, and a sensor that is not constant. Say a "
                "shorter window= or horizon=, or another split="
            )
    ends, sensors = map(np.concatenate, zip(*parts, strict=True))
    graph = weighted_graph(np.zeros((series.width,) * 2), series)
    task = kind(
        graph,
        windows=series.windows(ends),
        ends=ends,
        times=series.times[ends],
        sensors=sensors,
        training=series.values[: series.bounds[0]][-MOST_TRAINING_STEPS:].copy(),
        series_digest=series.digest,
        horizon=horizon,
    )
    sizes = [len(own) for own, _ in parts]
    train, val, test = np.split(np.arange(len(ends)), np.cumsum(sizes)[:-1])
    truth: dict[str, Any] = {"y": np.zeros(len(ends), np.int64), "classes": ("value",)}
    if kind is AlarmTask:
        labels = np.full(len(ends), NO_LABEL) if series.labels is None else series.labels[ends]
        truth = {"y": labels, "classes": ALARM_CLASSES}
    else:
        values = series.observed[ends[:, None] + horizon, sensors].astype(float)
        truth |= {"kind": LabelKind.VALUES, "values": values}
    x, given = np.column_stack([series.mean, series.scale]), Given(series=series)
    return Dataset(
        name, task, x, train=train, val=val, test=test, notes=notes, given=given, **truth
    )


def _ends(series: Series, part: int, ahead: int) -> np.ndarray:
    ends = series.ends(part, ahead)
    return ends[np.not_equal(series.times[ends], None)]  # type: ignore[call-overload]


def _most(series: Series, part: int, defaults: tuple[int, ...]) -> int:
    if part == TEST:
        return series.cases or defaults[TEST]
    return max(1, min(defaults[part], MOST_CELLS // (series.window * series.width)))


def _values(series: Series, part: int, ahead: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of an end and a sensor that varies, where the true value is known."""
    ends = _ends(series, part, ahead)
    places = np.flatnonzero(~np.isnan(series.observed[ends + ahead]) & ~series.is_constant)
    count = min(len(places), _most(series, part, MOST_VALUES))
    drawn = np.random.default_rng([series.seed, part]).choice(places, count, replace=False)
    rows, sensors = np.divmod(np.sort(drawn), series.width)
    return ends[rows], sensors[:, None]


def _windows(series: Series, part: int, _: int) -> tuple[np.ndarray, np.ndarray]:
    ends = _ends(series, part, 0)
    ends = ends[:: max(1, -(-len(ends) // _most(series, part, MOST_WINDOWS)))]
    return ends, np.zeros((len(ends), 0), np.int64)


def weighted_graph(adjacency: np.ndarray, series: Series, acyclic: bool = False) -> Graph:
    """A new arc weighs as much as the median one, loops aside."""
    ends = np.array(adjacency.nonzero())
    weights = adjacency[tuple(ends)].astype(np.float32)
    graph = Graph.from_pairs(series.width, ends[0], ends[1], ids=series.sensors)
    arcs = Arcs.of(ends, graph.parts, {WEIGHT: weights})
    sizes = np.abs(weights[ends[0] != ends[1]])
    new_edge = NewEdge({WEIGHT: np.array(np.median(sizes) if len(sizes) else 1, np.float32)})
    return replace(graph, listed=arcs, directed=True, acyclic=acyclic, new_edge=new_edge)


def with_cases(dataset: Dataset, train: np.ndarray, val: np.ndarray) -> Dataset:
    """With these cases of alarms to train and to validate on, and its own test cases."""
    task: Any = dataset.task
    kept = np.concatenate([train, val, dataset.test])
    fields = {name: getattr(task, name)[kept] for name in ("windows", "ends", "times", "sensors")}
    train, val, test = np.split(np.arange(len(kept)), [len(train), len(train) + len(val)])
    return replace(
        dataset, task=replace(task, **fields), y=dataset.y[kept], train=train, val=val, test=test
    )


def with_planted_faults(dataset: Dataset) -> Dataset:
    """With more training cases of alarms, which have no label: training windows with a fault."""
    task: Any = dataset.task
    series: Any = dataset.given.series
    rng, count = np.random.default_rng(series.seed), _most(series, TRAIN, (PLANTED,))
    sources, planted = rng.choice(dataset.train, count), len(dataset.y) + np.arange(count)
    names = [f"{time}, fault {number}" for number, time in enumerate(task.times[sources])]
    task = replace(
        task,
        windows=np.vstack([task.windows, with_faults(task.windows[sources], series.scale, rng)]),
        ends=np.append(task.ends, task.ends[sources]),
        times=np.append(task.times, np.array(names, object)),
        sensors=np.vstack([task.sensors, task.sensors[sources]]),
    )
    y = np.append(dataset.y, np.full(count, NO_LABEL))
    return replace(dataset, task=task, y=y, train=np.append(dataset.train, planted))
