"""A series as its source gives it, and reading one from a file or a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.core.series import NO_LABEL
from graphattack_env.data.arrays import as_array, as_ids
from graphattack_env.data.cells import Table, plain_name
from graphattack_env.data.decimals import NOT_AVAILABLE, NUMBER_LIKE, read_numbers
from graphattack_env.data.ids import WHOLE_NUMBER, typed
from graphattack_env.data.text import listed, read_text
from graphattack_env.data.times import DATE, read_seconds

TIME_NAMES = ("time", "timestamp", "datetime", "date")
LABEL_NAMES = ("label", "anomaly", "isanomaly", "attack", "attflag")
MOST_MISSING = 10  # times as many steps as the table has rows


@dataclass(frozen=True, eq=False)
class Readings:
    values: np.ndarray  # (rows, sensors), with NaN for a blank
    sensors: Sequence[Any]
    times: np.ndarray | None = None  # an id for each row
    labels: np.ndarray | None = None  # 0, 1 or NO_LABEL
    notes: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)  # defaults for the fields of `Series`

    def in_order_of(self, seconds: np.ndarray) -> "Readings":
        """Sorted by time, with a blank row for each step that is missing."""
        assert self.times is not None
        order = np.argsort(seconds, kind="stable")
        pauses = np.diff(seconds[order])
        if (pauses == 0).any():
            twice = self.times[order[pauses.argmin()]]
            raise ValueError(f"the time {twice!r} has two rows; a series has one row a step")
        steps = np.maximum(np.rint(pauses / np.median(pauses)), 1) if len(pauses) else pauses
        if steps.sum() > MOST_MISSING * len(order):
            after = self.times[order[pauses.argmax()]]
            raise ValueError(f"nearly all steps are missing, most of them after {after!r}")
        places = np.append(0, steps.cumsum()).astype(int)

        def spread(rows: np.ndarray, blank: Any) -> np.ndarray:
            table = np.full((places[-1] + 1, *rows.shape[1:]), blank, rows.dtype)
            table[places] = rows[order]
            return table

        missing = places[-1] + 1 - len(places)
        return replace(
            self,
            values=spread(self.values, np.nan),
            times=spread(self.times, None),
            labels=None if self.labels is None else spread(self.labels, NO_LABEL),
            notes=(*self.notes, *[f"steps without a row: {missing:,}"] * bool(missing)),
        )


def read_file(
    path: Path,
    time: str | None = None,
    label: str | None = None,
    features: Sequence[str] | None = None,
    header: bool | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> Readings:
    table = Table(read_text(path, encoding), separator, decimal)
    _find_header(table, header)
    if table.rows.empty:
        raise ValueError(f"{path} holds no rows below its header")
    first = table.rows.columns[0]
    has_dates = table.rows[first].str.match(DATE).mean() > 0.5
    time = table.take(time or (first if has_dates else None), TIME_NAMES)
    label = table.take(label, LABEL_NAMES)
    names: Any = [table.take(name) for name in features or table.free()]
    readings = Readings(
        _numbers(table, names, "is no number. Mend it, or name the sensors with features="),
        typed(names) if table.has_names or header else range(len(names)),
        labels=None if label is None else _labels(table, label),
    )
    if time is not None:
        seconds = read_seconds(table, time, time_format, by_calendar=False)
        readings = replace(readings, times=as_ids(typed(table.rows[time].tolist())))
        readings = readings.in_order_of(seconds)
    roles = [
        f"column {name} holds the {role}" for role, name in [("anomaly labels", label)] if name
    ]
    return replace(readings, notes=(*table.all_notes(), *roles, *readings.notes))


def _find_header(table: Table, header: bool | None) -> None:
    """It may be of numbers, which are then the ids of the sensors."""
    table.start_at((table.widths() >= min(2, table.rows.shape[1])).idxmax())  # below any titles
    first = table.rows.iloc[0]
    cells = [cell for cell in first if cell and cell.casefold() not in NOT_AVAILABLE]
    if header is None and all(NUMBER_LIKE.fullmatch(cell) or DATE.match(cell) for cell in cells):
        header = _are_ids(table, cells)
    if header is False:
        return
    if not first.iloc[0]:
        _name_the_index(table)
    if not (names := table.rows.iloc[0][lambda row: row != ""]).is_unique:
        raise ValueError(
            f"{table.path} has two columns named {listed(names[names.duplicated()].tolist())}"
        )
    table.use_header(table.rows.index[0])
    table.has_names = True


def _are_ids(table: Table, cells: list[str]) -> bool:
    """Whether a first row of numbers is a header: distinct whole ones, above fractions."""
    numbers = read_numbers(table, table.rows.iloc[:50])
    first, below = numbers[0][np.isfinite(numbers[0])], numbers[1:][np.isfinite(numbers[1:])]
    if (first % 1).any() or len(set(first)) < len(cells):
        return False
    if all(map(WHOLE_NUMBER.fullmatch, cells)) and 2 * np.count_nonzero(below % 1) > below.size:
        return True
    raise ValueError(
        f"the first row of {table.path} may be readings or ids. Say header=True or False"
    )


def _name_the_index(table: Table) -> None:
    """Pandas writes it as a first column without a name."""
    column = table.rows.iloc[1:, 0]
    if (column.str.fullmatch(WHOLE_NUMBER) | column.str.match(DATE)).mean() < 0.5:
        raise ValueError(
            f"the first column of {table.path} has no name, and no dates or row numbers"
        )
    has_times = bool(set(TIME_NAMES) & set(map(plain_name, table.rows.iloc[0])))
    table.rows.iloc[0, 0] = "index" if has_times else "time"
    table.taken += ["index"] * has_times


def _numbers(table: Table, names: list[str], reason: str) -> np.ndarray:
    cells = table.rows[names]
    values = read_numbers(table, cells)
    for name, column in zip(names, values.T, strict=True):
        if (is_odd := ~np.isfinite(column)).any():
            is_blank = cells[name].str.casefold().isin(["", *NOT_AVAILABLE]).to_numpy()
            table.refuse(name, is_odd & ~is_blank, reason)
    return values


def _labels(table: Table, name: str) -> np.ndarray:
    reason = "is no anomaly label, which is 1, 0 or blank"
    values = _numbers(table, [name], reason)[:, 0]
    table.refuse(name, ~(np.isin(values, (0, 1)) | np.isnan(values)), reason)
    return np.nan_to_num(values, nan=NO_LABEL).astype(np.int64)


def read_frame(
    source: Any, time: Any = None, label: Any = None, features: Sequence[Any] | None = None
) -> Readings:
    """From a DataFrame or an array. `label` is a column, or has a label for each row."""
    frame = source.copy() if isinstance(source, pd.DataFrame) else _as_frame(source)
    if not frame.columns.is_unique:
        raise ValueError("the table has two columns of one name")
    times = _taken(frame, time, TIME_NAMES)
    if times is None and isinstance(frame.index, pd.DatetimeIndex):
        times = frame.index.to_series()
    labels = _taken(frame, label, LABEL_NAMES) if np.ndim(label) == 0 else as_array(label)
    if strays := [name for name in features or () if name not in frame]:
        raise ValueError(f"the table has no column {strays[0]!r}")
    frame = frame[list(features or frame.columns)]
    if words := [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]:
        raise ValueError(f"column {words[0]!r} is not of numbers; name the sensors with features=")
    values = frame.to_numpy(float, na_value=np.nan)
    readings = Readings(values, frame.columns.tolist(), labels=_checked(labels, len(frame)))
    if times is None:
        return readings
    if pd.api.types.is_numeric_dtype(times):
        ids, seconds = times.tolist(), times.to_numpy(float)
    else:
        dates = pd.to_datetime(times, utc=True, format="ISO8601")
        ids, seconds = list(map(str, times)), (dates - dates.min()).dt.total_seconds().to_numpy()
    if np.isnan(seconds).any():
        raise ValueError(f"row {np.isnan(seconds).argmax()} of the table has no time")
    return replace(readings, times=as_ids(ids)).in_order_of(seconds)


def _as_frame(source: Any) -> pd.DataFrame:
    if np.ndim(values := as_array(source)) != 2:
        raise TypeError(
            "a series is a name, a path, a DataFrame, or an array with a row for each step, not "
            f"{type(source).__name__} of shape {np.shape(values)}"
        )
    return pd.DataFrame(values)


def _taken(frame: pd.DataFrame, name: Any, defaults: Sequence[str]) -> Any:
    """Remove the column of that name, or else the first with a default one."""
    if name is None:
        name = next((column for column in frame if plain_name(column) in defaults), None)
    elif name not in frame:
        raise ValueError(f"the table has no column {name!r}, only: {listed(list(frame))}")
    return None if name is None else frame.pop(name)


def _checked(labels: Any, rows: int) -> np.ndarray | None:
    if labels is None:
        return None
    values = pd.to_numeric(pd.Series(np.ravel(labels)), errors="coerce").to_numpy(float)
    is_blank = pd.isna(np.ravel(labels))
    if len(values) != rows or not (np.isin(values, (0, 1)) | is_blank).all():
        raise ValueError(f"anomaly labels must be 1, 0 or missing, one for each of {rows:,} rows")
    return np.where(is_blank, NO_LABEL, values).astype(np.int64)
