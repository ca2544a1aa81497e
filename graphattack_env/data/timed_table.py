"""Reading a table of edges that each have a time."""

from graphattack_env.data.cells import Column, Table, plain_name
from graphattack_env.data.edge_formats import konect_kind
from graphattack_env.data.edge_table import Ends, are_named, read_ends, settle_header, take_ends
from graphattack_env.data.ids import EdgeList, check_spelling
from graphattack_env.data.text import listed
from graphattack_env.data.times import looks_like_times

TIME_NAMES = ("time", "timestamp", "date", "datetime", "ts", "t", "year")


class NoTimes(ValueError):
    """A file in which nothing looks like the times of edges."""


def read_timed_table(
    table: Table, header: bool | None, ends: Ends, time: Column, bipartite: bool | None
) -> tuple[EdgeList, str]:
    """The edges, and the name of the column that holds their times."""
    time_names = [plain_name(time)] if time else TIME_NAMES
    settle_header(table, header, ends, known=(), hints=time_names)
    if table.rows.shape[1] < 3:
        raise NoTimes(f"{table.path} needs three columns: the two ends of an edge, and its time")
    # Ends that the user names are taken before the time is guessed, and others after it.
    named_ends = take_ends(table, ends) if are_named(ends) else None
    time_column = table.take(time, TIME_NAMES) or _guess_time(table)
    end_columns = named_ends or take_ends(table, ends)
    found = read_ends(table, end_columns, known=(), bipartite=bipartite)
    check_spelling(table.path, [], found.ids.tolist())
    return found, time_column


def _guess_time(table: Table) -> str:
    free = table.free()
    candidates = _time_candidates(table)
    if table.has_names or len(candidates) != 1:
        is_timeless = table.has_names and not any(looks_like_times(table.rows[c]) for c in free)
        error = NoTimes if is_timeless else ValueError
        raise error(f"{table.path}: which column is the time? Say time=, of: {listed(free)}")
    table.notes.append(f"column {candidates[0]} is read as the time; if it is not, say time=")
    return str(table.take(candidates[0]))


def _time_candidates(table: Table) -> list[str]:
    free = table.free()
    timelike = [name for name in free if looks_like_times(table.rows[name])]
    if konect_kind(table.comments):
        return ["4"] if "4" in free else []  # after two ends and a weight
    if table.taken:  # the user named the ends
        return timelike or free
    first, second, third = free[:3]
    if _overlap(table, second, third) > 1.5 * _overlap(table, first, second):
        return [name for name in timelike if name not in (second, third)]  # those are the ends
    after_ends = [name for name in timelike if name not in (first, second)]
    if after_ends:
        return after_ends
    if (first in timelike) != (second in timelike):
        return []  # one of the supposed ends may be the time
    return free[2:]


def _overlap(table: Table, first: str, second: str) -> float:
    """The share of their values that two columns have in common, which is high for two ends."""
    a, b = set(table.rows[first]), set(table.rows[second])
    return len(a & b) / len(a | b)
