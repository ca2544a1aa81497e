"""Reading a series: tables as people save them, gaps, splits and the graph that comes with one."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphattack_env as ga
from graphattack_env.core.series import NO_LABEL, TEST, TRAIN, VAL

ROWS = 300
NAMES = ["pump", "tank é", "valve"]


def table():
    values = np.random.default_rng(0).normal(50, 5, (ROWS, 3)).round(2)
    frame = pd.DataFrame(values, columns=NAMES)
    frame.insert(0, "timestamp", pd.date_range("2024-01-13", periods=ROWS, freq="h"))
    return frame.assign(label=(np.arange(ROWS) % 40 > 35).astype(int))


def series_of(*source, **options):
    return ga.load_series(*source, **options).given.series


def saved(tmp_path, frame, name="plant.csv", **options):
    frame.to_csv(tmp_path / name, **{"index": False} | options)
    return tmp_path / name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": True},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
        {"sep": "\t", "encoding": "utf-16", "lineterminator": "\r\n"},
        {"name": "plant.csv.gz"},
        {"date_format": "%d.%m.%Y %H:%M"},
    ],
    ids=str,
)
def test_a_table_loads_however_it_was_saved(tmp_path, options):
    frame = table()
    shuffled = frame.sample(frac=1, random_state=0)
    for series in (series_of(saved(tmp_path, shuffled, **options)), series_of(shuffled)):
        assert series.sensors.tolist() == NAMES
        assert np.array_equal(series.observed, frame[NAMES].to_numpy(np.float32))
        assert series.labels.tolist() == frame.label.tolist()


def test_a_header_of_numbers_is_told_from_readings(tmp_path):
    frame = table()[NAMES].set_axis([773869, 767541, 767542], axis=1)
    assert series_of(saved(tmp_path, frame)).sensors.tolist() == [773869, 767541, 767542]
    assert len(series_of(saved(tmp_path, frame, header=False)).observed) == ROWS
    counts = saved(tmp_path, frame.round().astype(int))
    for unclear in (counts, saved(tmp_path, frame.rename(columns=float), "points.csv")):
        with pytest.raises(ValueError, match="readings or ids"):
            ga.load_series(unclear)
    with pytest.raises(ValueError, match=r"first column .* has no name"):
        ga.load_series(saved(tmp_path, frame.rename(columns={773869: ""}), "blank.csv"))
    assert len(series_of(counts, header=True).observed) == ROWS


def test_a_gap_holds_the_last_value_and_is_never_a_case(tmp_path):
    frame = table().drop(columns="label").assign(still=7.0)
    frame.loc[275:284, "pump"] = np.nan
    dataset = ga.load_series(saved(tmp_path, frame.drop(index=[100, 101])), horizon=1, cases=999)
    series, task = dataset.given.series, dataset.task
    assert len(series.values) == ROWS
    assert (series.values[275:285, 0] == np.float32(frame.pump[274])).all()
    assert (series.values[101] == series.values[99]).all()
    assert np.isfinite(dataset.values).all()
    assert set(task.sensors.ravel()) == {0, 1, 2}
    assert series.scale[3] == 1
    assert [word in " ".join(dataset.notes) for word in ("18 missing", "still", "row: 2")] == [
        1
    ] * 3


@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 9))
@settings(max_examples=20)
def test_a_case_lies_within_its_part_and_the_scale_is_of_training(window, horizon, seed):
    values = np.random.default_rng(seed).normal(size=(200, 3))
    dataset = ga.load_series(values, window=window, horizon=horizon, split=(0.5, 0.25, 0.25))
    task = dataset.task
    for cases, start, stop in [
        (dataset.train, 0, 100),
        (dataset.val, 100, 150),
        (dataset.test, 150, 200),
    ]:
        assert (task.ends[cases].min() - window + 1, task.ends[cases].max() + horizon) == (
            start,
            stop - 1,
        )
    case = dataset.test[seed]
    end, sensor = task.ends[case], task.sensors[case, 0]
    assert np.allclose(task.windows[case], values[end - window + 1 : end + 1])
    assert np.isclose(dataset.values[case, 0], values[end + horizon, sensor])
    assert np.allclose(
        dataset.x, np.column_stack([values[:100].mean(0), values[:100].std(0)]), atol=1e-6
    )


def test_blank_labels_are_unknown(tmp_path):
    frame = table().astype({"label": "Int64"})
    frame.loc[290, "label"] = None
    assert series_of(frame).labels[290] == series_of(saved(tmp_path, frame)).labels[290] == NO_LABEL


def test_a_graph_is_matched_to_the_sensors_by_name(tmp_path):
    matrix = np.array([[0, 0.5, 0], [0, 1, -2], [0, 0, 0]])
    named = pd.DataFrame(matrix, NAMES, NAMES)
    reordered = named.iloc[::-1, ::-1]
    np.savetxt(tmp_path / "bare.csv", matrix, delimiter=",")
    files = [tmp_path / "bare.csv", saved(tmp_path, reordered, "named.csv", index=True)]
    for graph in (matrix, reordered, nx.from_pandas_adjacency(reordered, nx.DiGraph), *files):
        assert np.array_equal(series_of(table(), graph=graph).adjacency, matrix)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda frame: frame.assign(valve="open"), {}, "valve"),
        (lambda frame: frame.assign(label=2), {}, "label"),
        (lambda frame: frame.assign(valve=np.inf), {}, "valve"),
        (lambda frame: pd.concat([frame, frame[:1]]), {}, "two rows"),
        (lambda frame: frame[:20], {}, "fewer than two cases"),
        (lambda frame: frame[["timestamp", "pump"]], {}, "from 2 to 2,000"),
        (lambda frame: frame, {"split": (0.5, 0.4, 0.3)}, "add up to 1"),
        (lambda frame: frame, {"graph": np.eye(4)}, "3 by 3"),
        (lambda frame: frame, {"graph": 1 - np.eye(3), "acyclic": True}, "without cycles"),
        (lambda frame: frame, {"graph": nx.DiGraph([("pump", "pipe")])}, "pipe"),
    ],
)
def test_bad_input_says_why(tmp_path, change, options, cause):
    for source in (change(table()), saved(tmp_path, change(table()))):
        with pytest.raises(ValueError, match=cause):
            ga.load_series(source, **options)


def test_the_public_series(data_folder):
    los, water, cells = (series_of(name) for name in ("los-loop", "batadal", "sachs"))
    assert (los.observed.shape, los.adjacency.shape) == ((2016, 207), (207, 207))
    ends = los.ends(TEST, 12)
    assert np.abs(los.values[ends + 12] - los.values[ends]).mean() == pytest.approx(5.80, abs=0.03)
    assert [water.labels[water.part(part)].sum() for part in (TRAIN, VAL, TEST)] == [0, 492, 407]
    assert (cells.width, cells.adjacency.sum(), cells.are_samples) == (11, 20, True)
