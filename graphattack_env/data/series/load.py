"""One door for series."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from graphattack_env.core.naming import base_name, build, unknown
from graphattack_env.core.progress import working
from graphattack_env.core.series import Series
from graphattack_env.core.settings import Positive, check
from graphattack_env.data.arrays import as_array, as_ids
from graphattack_env.data.cells import Table
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.ids import typed
from graphattack_env.data.matrices import read_matrix_table
from graphattack_env.data.series.cases import as_dataset, task_for
from graphattack_env.data.series.generators import GENERATORS
from graphattack_env.data.series.public import PUBLIC
from graphattack_env.data.series.table import Readings, read_file, read_frame
from graphattack_env.data.text import listed, read_text

NAMES = (*GENERATORS, *PUBLIC)
SHARES = (0.7, 0.1, 0.2)
MOST_SENSORS = 2000  # since a model takes their graph as a dense matrix


@working("Loading the data")
def load_series(
    source: Any,
    /,
    *,
    graph: Any = None,
    acyclic: bool | None = None,
    samples: bool | None = None,
    window: int | None = None,
    horizon: int | None = None,
    split: tuple[float, float, float] | None = None,
    cases: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Dataset:
    """Load a table of time by sensors by name, or from a file, a DataFrame or an array.

    Args:
        graph: The graph that your own model has learnt: a matrix whose entry (u, v) is the arc from
            u to v, a networkx graph on the sensors, or the path of such a matrix.
        acyclic: Flips must keep that graph a DAG.
        samples: The rows are unrelated samples of some variables, and not steps in time.
        window: How many steps a model sees. By default 12.
        horizon: How many steps ahead a forecast is attacked. By default the model's last.
        split: The shares of the rows to train, validate and test on, in that order of time.
        cases: The most test cases. By default 300 values, or 3,000 windows for alarms.
        seed: Draws those, and a generated series.
        options: `time`, `label` and `features` name columns. Files take more; see docs/series.md.
    """
    check(Positive | None, window=window, horizon=horizon, cases=cases)
    given = {"acyclic": acyclic, "are_samples": samples, "window": window, "horizon": horizon}
    given = {name: value for name, value in (given | {"cases": cases}).items() if value is not None}
    if isinstance(source, Dataset):
        if options or given or graph is not None or split is not None:
            raise ValueError("this data set is loaded already; give the options with its source")
        return source
    name, readings = _read(source, options, seed)
    values, sensors = _checked(name, readings), as_ids(readings.sensors)
    fields: dict[str, Any] = readings.settings | given
    if split is not None or "bounds" not in fields:
        fields["bounds"] = _bounds(len(values), SHARES if split is None else split)
    if graph is not None:
        fields["adjacency"] = _adjacency(graph, sensors.tolist())
    times = as_ids(range(len(values))) if readings.times is None else readings.times
    series = Series(values, sensors, times, labels=readings.labels, seed=seed, **fields)
    if series.acyclic and not _is_a_dag(series.adjacency):
        raise ValueError("acyclic=True needs a graph= without cycles")
    return as_dataset(name, series, task_for(series), (*readings.notes, *_notes(series)))


def _read(source: Any, options: dict[str, Any], seed: int) -> tuple[str, Readings]:
    if isinstance(source, str) and base_name(source) in NAMES:
        makers: dict[str, Any] = {
            name: functools.partial(maker, seed) for name, maker in GENERATORS.items()
        }
        return source, _call(lambda text: build("series", text, makers | PUBLIC), source, options)
    if not isinstance(source, str | os.PathLike):
        return "your data", _call(read_frame, source, options)
    if not Path(source).is_file():
        raise FileNotFoundError(f"{unknown('series', str(source), NAMES)}, or a table's path")
    return Path(source).name, _call(read_file, Path(source), options)


def _call(reader: Callable[..., Readings], source: Any, options: dict[str, Any]) -> Readings:
    accepted = list(inspect.signature(reader).parameters)[1:]
    for option in options.keys() - accepted:
        raise TypeError(unknown("option for this kind of series", option, accepted))
    return reader(source, **options)


def _checked(name: str, readings: Readings) -> np.ndarray:
    if not 2 <= (count := len(readings.sensors)) <= MOST_SENSORS:
        raise ValueError(
            f"{name} has {count:,} sensors, and a series needs from 2 to {MOST_SENSORS:,}, one in "
            "each column"
        )
    if (too_large := np.abs(readings.values) > np.finfo(np.float32).max).any():
        sensor = readings.sensors[too_large.any(axis=0).argmax()]
        raise ValueError(f"the sensor {sensor!r} of {name} has an infinite value")
    return readings.values.astype(np.float32)


def _bounds(rows: int, shares: Any) -> tuple[int, int]:
    numbers = np.asarray(shares)
    are_three = numbers.shape == (3,) and numbers.dtype.kind == "f"
    if not (are_three and (numbers > 0).all() and np.isclose(numbers.sum(), 1)):
        raise ValueError(f"split must be three shares that add up to 1, not {shares!r}")
    return round(numbers[0] * rows), round(numbers[:2].sum() * rows)


def _adjacency(graph: Any, sensors: list[Any]) -> np.ndarray:
    if isinstance(graph, str | os.PathLike):
        graph = _read_matrix(Path(graph), len(sensors))
    if isinstance(graph, nx.Graph):
        if strays := [node for node in graph if node not in sensors]:
            raise ValueError(f"the graph has nodes that are no sensors: {listed(strays)}")
        whole = nx.compose(nx.empty_graph(sensors, type(graph)), graph)
        graph = nx.to_numpy_array(whole, nodelist=sensors)
    if isinstance(graph, pd.DataFrame) and not isinstance(graph.columns, pd.RangeIndex):
        if set(graph.columns) != set(sensors):
            raise ValueError("the columns of the graph must be the sensors, or have no names")
        graph = graph if set(graph.index) == set(sensors) else graph.set_axis(graph.columns)
        graph = graph.loc[sensors, sensors]
    matrix = as_array(graph)
    is_numeric = matrix.dtype.kind in "biuf" and np.isfinite(matrix).all()
    if matrix.shape != (len(sensors),) * 2 or not is_numeric:
        raise ValueError(
            f"graph must be {len(sensors):,} by {len(sensors):,} finite numbers, a row and a "
            f"column for each sensor, and has shape {matrix.shape}"
        )
    return matrix.astype(np.float32)


def _read_matrix(path: Path, sensors: int) -> Any:
    """With or without the sensors' names above it and at its left."""
    table = Table(read_text(path), None)
    found = read_matrix_table(table, matrix=True)
    assert found is not None
    matrix = np.zeros((len(found.ids),) * 2)
    matrix[tuple(found.edges)] = found.weights
    names = typed(found.ids.tolist())
    return matrix if names == list(range(sensors)) else pd.DataFrame(matrix, names, names)


def _is_a_dag(adjacency: np.ndarray | None) -> bool:
    return adjacency is not None and nx.is_directed_acyclic_graph(nx.DiGraph(adjacency))


def _notes(series: Series) -> list[str]:
    notes = []
    if gaps := int(np.isnan(series.observed).sum()):
        filler = "the training mean" if series.are_samples else "the last value before them"
        notes.append(f"{gaps:,} missing values are filled with {filler}")
    if series.is_constant.any():
        constant = series.sensors[series.is_constant].tolist()
        notes.append(f"constant in the training part, and so never a target: {listed(constant)}")
    return notes
