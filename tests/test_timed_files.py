import gzip
from datetime import UTC, datetime, timedelta

import pytest

import graphattack_env as ga
from graphattack_env.data.snapshots import read_timed_edges

# Day d, which is d days after 28 January 2022, has the edges (d, d + 1) and (d + 2, d).
START, DAYS = datetime(2022, 1, 28, tzinfo=UTC), range(7)
BY_DAY = [{(day, day + 1), (day + 2, day)} for day in DAYS]


def rows(line):
    text = ""
    for day in reversed(DAYS):
        date = START + timedelta(day)
        for u, v in BY_DAY[day]:
            fields = {"u": u, "v": v, "date": date, "t": int(date.timestamp()), "step": 10 * day}
            text += line.format(**fields, rating=20 + (u + v) % 3, serial=44589 + day) + "\n"
    return text


def read(folder, text, **options):
    (folder / "edges.txt").write_text(text)
    found = read_timed_edges(folder / "edges.txt", **options)
    names = found.names
    edges = [{(names[u], names[v]) for u, v in graph.edges.T} for graph in found.graphs]
    return edges, "; ".join(found.graphs[0].notes)


@pytest.mark.parametrize(
    ("head", "line", "options", "note"),
    [
        ("", "{u} {v} {t} {rating}", {}, "column 3 is read as the time"),
        ("", "{u} {v} {rating} {t}", {}, "column 4 is read as the time"),
        ("", "{t} {u} {v}", {}, "column 1 is read as the time"),
        ("", "{u},{v},{date:%Y%m%d},{rating}", {}, "column 3 is read as the time"),
        ("", "{u} {v} {step}", {}, "column 3 is read as the time"),
        ("", "{u} {v} {step} {rating}", {"time": 3}, "not used: 4"),
        ("", "{step} {rating} {u} {v}", {"time": "1", "source": 3, "target": 4}, "not used: 2"),
        ("# source target time rating\n", "{u} {v} {step} {rating}", {}, "not used: rating"),
        ("# A log\n% time,u,v\n", "{step},{u},{v}", {}, ""),
        ("% asym positive\n% 14 9 9\n", "{u} {v}\t{rating}\t{step}", {}, "column 4"),
        ("0,1,2\n", "{u},{v},{step}", {"header": True}, "column 2 is read as the time"),
    ],
)
def test_the_time_column_is_found(tmp_path, head, line, options, note):
    edges, notes = read(tmp_path, head + rows(line), **options)
    assert edges == BY_DAY
    assert note in notes


@pytest.mark.parametrize(
    ("time", "options"),
    [
        ("{date:%Y%m%d}", {}),
        ("{date:%Y%m%d%H%M%S}", {}),
        ("{date:%d.%m.%Y}", {}),
        ("{date:%d/%m/%Y %H:%M}", {}),
        ("{date.month}/{date.day}/{date.year}", {}),
        ("{date:%m/%d/%y}", {}),
        ("{date:%d %b %Y}", {}),
        ('"{date:%B %d, %Y}"', {}),
        ("{date:%Y/%m/%d}", {}),
        ("{t}000", {}),
        ("{t}000000000", {}),
        ("{date:%y-%m-%d}", {"time_format": "%y-%m-%d"}),
        ("{serial}", {"time_format": "D"}),
    ],
)
def test_ways_to_write_a_time(tmp_path, time, options):
    text = "source,target,time\n" + rows("{u},{v}," + time)
    assert read(tmp_path, text, period="1D", **options)[0] == BY_DAY


def test_compact_dates_leave_no_snapshot_empty(tmp_path):
    text = "".join(f"{d},{d + 2},{START + timedelta(d):%Y%m%d}\n" for d in range(400))
    edges, notes = read(tmp_path, text)
    assert {len(snapshot) for snapshot in edges} == {13, 14}
    assert "%Y%m%d" in notes


@pytest.mark.parametrize(
    ("times", "period", "sizes"),
    [
        ("202111 202112 202201 202203", "1M", [1, 1, 1, 0, 1]),
        ("2021-11 2021-12 2022-01 2022-03", "1Q", [2, 2]),
        ("2019 2020 2021 2023", "2Y", [2, 1, 1]),
        ("2019 2020 2021 2023", 2, [2, 1, 1]),
        ("01/02/2022 01/03/2022 13/03/2022", "1M", [1, 2]),
    ],
)
def test_months_and_years(tmp_path, times, period, sizes):
    text = "u,v,time\n" + "".join(f"1,2,{time}\n" for time in times.split())
    (tmp_path / "edges.csv").write_text(text)
    graphs = read_timed_edges(tmp_path / "edges.csv", period).graphs
    assert [graph.edges.shape[1] for graph in graphs] == sizes


def test_the_order_of_day_and_month_can_be_named(tmp_path):
    text = "u,v,time\n1,2,01/02/2022\n3,4,02/01/2022\n"
    assert read(tmp_path, text, time_format="day-first")[0] == [{(3, 4)}, {(1, 2)}]
    assert read(tmp_path, text, time_format="month-first")[0] == [{(1, 2)}, {(3, 4)}]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (rows("{u} {v} {step} {rating}"), {}, "Say time="),
        (rows("{u} {v} {t} {t}"), {}, "Say time="),
        (rows("{step} {u} {v}"), {}, "Say time="),
        (rows("{t} user{u} {v}"), {}, "Say time="),
        ("% sym positive\n" + rows("{u} {v} {rating}"), {}, "Say time="),
        ("0,1,2\n" + rows("{u},{v},{t}"), {}, "header=True"),
        (rows("{u},{v},{date:%y-%m-%d}"), {}, "time_format=|month"),
        (rows("{u},{v},{serial}"), {"period": "1D"}, "time_format="),
        (rows("{u},{v},{t}"), {"period": "weekly"}, "such as '14D'"),
        (rows("{u},{v},{t}"), {"time_format": "unix"}, "must be day-first"),
        ("u,v,time\n1,2,01/02/2022\n", {}, "line 2.*time_format='day-first'"),
        ("u,v,time\n1,2,31/01/2022\n1,2,01/31/2022\n", {}, "line 2.*day first"),
        ("u,v,time\n1,2,31 Jan 2022\n1,2,today\n", {}, "line 3.*not a time"),
        ("u,v,time\n1,2,20220131\n1,2,20220231\n", {}, "line 3.*not a time"),
    ],
    ids=range(14),
)
def test_doubtful_times_are_refused_with_the_option(tmp_path, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text, **options)


def test_a_packed_history_keeps_the_readers_notes(tmp_path):
    text = "".join(f"{u} {(u + day) % 9} {day}00 x\n" for day in range(1, 7) for u in range(9))
    (tmp_path / "edges.txt.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    dataset = ga.load_history(tmp_path / "edges.txt.gz", time=3)
    assert dataset.graph.num_edges == 54
    assert "columns of edges.txt.gz not used: 4" in dataset.notes
