"""Reading a table of edges that each have a time."""

from graphattack_env.data.cells import Column, Table, plain_name
from graphattack_env.data.edge_formats import konect_kind
from graphattack_env.data.edge_table import Ends, read_ends, settle_header, take_ends
from graphattack_env.data.ids import EdgeList, check_spelling
from graphattack_env.data.text import listed
from graphattack_env.data.times import looks_like_times

TIME_NAMES = ("time", "timestamp", "date", "datetime", "ts", "t", "year")


def read_timed_table(
    table: Table, header: bool | None, ends: Ends, time: Column, bipartite: bool | None
) -> tuple[EdgeList, str]:
    """The edges, and the name of the column that holds their times."""
    settle_header(table, header, ends, known=(), hints=[plain_name(time)] if time else TIME_NAMES)
    if table.rows.shape[1] < 3:
        raise ValueError(f"{table.path} needs three columns: the two ends of an edge, and its time")
    columns = None if ends[0] is None else take_ends(table, ends)
    clock = table.take(time, TIME_NAMES) or _guess_time(table)
    found = read_ends(table, columns or take_ends(table, ends), (), bipartite)
    check_spelling(table.path, [], found.ids.tolist())
    return found, clock


def _guess_time(table: Table) -> str:
    free = table.free()
    timely = [name for name in free if looks_like_times(table.rows[name])]
    if konect_kind(table.comments):
        candidates = [name for name in free if name == "4"]
    elif table.taken:  # the user named the ends
        candidates = timely or free
    elif _overlap(table, free[1], free[2]) > 1.5 * _overlap(table, free[0], free[1]):
        candidates = [name for name in timely if name not in free[1:3]]  # those two are the ends
    else:
        only_one_end_is_timely = (free[0] in timely) != (free[1] in timely)
        later = [name for name in timely if name not in free[:2]]
        candidates = later if later or only_one_end_is_timely else free[2:]
    if table.has_names or len(candidates) != 1:
        raise ValueError(f"{table.path}: which column is the time? Say time=, of: {listed(free)}")
    table.notes.append(f"column {candidates[0]} is read as the time; if it is not, say time=")
    return str(table.take(candidates[0]))


def _overlap(table: Table, first: str, second: str) -> float:
    """The share of their values that two columns have in common, which is high for two ends."""
    a, b = set(table.rows[first]), set(table.rows[second])
    return len(a & b) / len(a | b)
