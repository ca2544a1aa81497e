"""A column of times as seconds, and the snapshot that each time falls in."""

import re

import numpy as np
import pandas as pd

from graphattack_env.data.cells import Table

DATE = re.compile(
    r"\d+[-/.]\d+[-/.]\d+"  # 2022-01-31 or 31.01.2022
    r"|\d{4}-\d\d"  # 2022-01
    r"|\d+\W+[A-Za-z]{3,}\W+\d+"  # 31 Jan 2022
    r"|[A-Za-z]{3,}\W+\d+\W+\d+"  # Jan 31, 2022
)
# The day and the month in either order, and then the year.
DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d+)"
YEAR_FIRST = r"\d{4}[-/.T]\d|\d{8}T"  # 2022-01-31 or 20220131T1200
YEAR = r"(1[5-9]|20)\d\d"
DIGITS_ONLY = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
DATE_FORMATS = ("ISO8601", "mixed", "day-first", "month-first")
MONTHS = {"M": 1, "Q": 3, "Y": 12}
DEFAULT_SNAPSHOTS = 30
MOST_SNAPSHOTS = 10_000


def looks_like_times(column: pd.Series) -> bool:
    """Whether a column holds dates, or seconds since 1970 that lie after 1973."""
    sample = column.head(1000)
    return bool(
        sample.str.match(DATE).all()
        or _format_of_digits(sample)
        or pd.to_numeric(sample, errors="coerce").median() > 10**8
    )


def read_seconds(table: Table, name: str, time_format: str | None, by_calendar: bool) -> np.ndarray:
    """Seconds since 1970. Only `by_calendar` is 2022 a year, and not just a number."""
    column = table.rows[name]
    if time_format is None:
        time_format = _format_of(table, name, by_calendar)
        if time_format not in ("s", "ISO8601", "mixed"):
            table.notes.append(f"times are read with time_format={time_format!r}")
    if time_format in TICKS_A_SECOND:
        seconds = _numbers(column) / TICKS_A_SECOND[time_format]
    elif time_format == "D":
        seconds = _numbers(column) * 86_400
    elif time_format in DATE_FORMATS or "%" in time_format:
        seconds = _seconds_of_dates(column, time_format)
    else:
        raise ValueError(
            "time_format must be day-first, month-first, s, ms, us, ns, D or a format such as "
            f"'%d/%m/%y', not {time_format!r}"
        )
    advice = "is not a time like the others. Mend it, or say time_format= or another time="
    table.refuse(name, ~np.isfinite(seconds), advice)
    return seconds


def _seconds_of_dates(column: pd.Series, time_format: str) -> np.ndarray:
    dates = pd.to_datetime(
        column.where(column.str.contains(r"\d")),  # as pandas would read "today"
        format="mixed" if time_format in ("day-first", "month-first") else time_format,
        dayfirst=time_format == "day-first",
        utc=True,
        errors="coerce",
    )
    return (dates - EPOCH).dt.total_seconds().to_numpy(float)


def _numbers(column: pd.Series) -> np.ndarray:
    rounded = column.str.contains(r"E\+")  # by a spreadsheet
    return pd.to_numeric(column.mask(rounded), errors="coerce").to_numpy(float)


def _format_of(table: Table, name: str, by_calendar: bool) -> str:
    column = table.rows[name]
    numbers = _numbers(column)
    if np.isfinite(numbers).sum() > len(column) / 2:
        if by_calendar and column.str.fullmatch(YEAR).all():
            return "%Y"
        return _format_of_digits(column) or _unit_of(numbers)
    if column.str.match(YEAR_FIRST).sum() > len(column) / 2:
        return "ISO8601"
    parts = column.str.extract(DAY_AND_MONTH)
    if parts["first"].isna().all():
        return "mixed"  # months have names
    return _day_or_month_first(table, name, parts)


def _unit_of(timestamps: np.ndarray) -> str:
    """The longest unit in which a typical timestamp lies before about the year 5000."""
    typical = np.nanmedian(np.abs(timestamps))
    for unit, ticks in TICKS_A_SECOND.items():
        if typical / ticks < 10**11:
            return unit
    return "ns"


def _day_or_month_first(table: Table, name: str, parts: pd.DataFrame) -> str:
    """`parts` has a column for each group of `DAY_AND_MONTH`."""
    table.refuse(name, parts["first"].isna(), "is not a time like the others")
    first = parts["first"].astype(int)
    second = parts["second"].astype(int)
    if (second > 12).any():
        table.refuse(name, first > 12, "has its day first, and other rows their month")
        return "month-first"
    has_long_year = parts["year"].str.len() == 4  # a short one could come first, as in 22-01-31
    if (parts["mark"] == ".").all() or ((first > 12) & has_long_year).any():
        return "day-first"
    advice = "is not a time with one reading. Say time_format='day-first' or 'month-first'"
    table.refuse(name, first != second, advice)
    return "month-first"


def _format_of_digits(column: pd.Series) -> str | None:
    """The format of dates such as 20220131, if nearly all cells are such."""
    length = len(column.iloc[0])
    is_date = column.str.match(r"(19|20)\d\d(0[1-9]|1[0-2])($|[0-3]\d)") & column.str.isdigit()
    share = (is_date & (column.str.len() == length)).mean()
    return DIGITS_ONLY.get(length) if share > 0.8 else None


def is_by_calendar(period: float | str | None) -> bool:
    """Whether a period has a unit, as "14D" has."""
    return period is not None and bool(np.isnan(pd.to_numeric(period, errors="coerce")))


def snapshot_numbers(seconds: np.ndarray, period: float | str | None) -> np.ndarray:
    """By default each time is a snapshot if there are few, and otherwise there are 30."""
    elapsed = seconds - seconds.min()
    if period is None:
        return _default_snapshots(elapsed)
    if in_months := re.fullmatch(r"(\d*)([MQY])", str(period)):
        count, unit = in_months.groups()
        elapsed = _elapsed_months(seconds, MONTHS[unit])
        length = float(count or 1) * MONTHS[unit]
    elif is_by_calendar(period):
        length = pd.to_timedelta(period, errors="coerce").total_seconds()
    else:
        length = float(period)
    if not (length > 0 and 1 <= elapsed.max() / length < MOST_SNAPSHOTS):
        raise ValueError(
            f"period={period!r} must be seconds or such as '14D' or '1M', and give from 2 to "
            f"{MOST_SNAPSHOTS:,} snapshots. If the times are not seconds, say time_format="
        )
    return (elapsed // length).astype(int)


def _default_snapshots(elapsed: np.ndarray) -> np.ndarray:
    times, ranks = np.unique(elapsed, return_inverse=True)
    if len(times) <= 2 * DEFAULT_SNAPSHOTS:
        return ranks
    steps = elapsed * DEFAULT_SNAPSHOTS // times[-1]
    return np.minimum(steps, DEFAULT_SNAPSHOTS - 1).astype(int)


def _elapsed_months(seconds: np.ndarray, months_a_unit: int) -> np.ndarray:
    """Whole months since the start of the month, quarter or year that holds the first time."""
    months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(int)
    start = months.min() - months.min() % months_a_unit
    return months - start
