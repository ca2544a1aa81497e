"""Sequences of snapshots: from a table of timed edges, from Bitcoin-Alpha, and from a generator."""

import gzip
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.core.naming import unknown
from graphattack_env.core.settings import require_counts, require_numbers
from graphattack_env.data.assemble import Supplied, check_size
from graphattack_env.data.cells import plain_name, read_cells, under_header
from graphattack_env.data.edge_table import END_NAMES, TITLE_ROWS, WEAK_END_NAMES, check_rows
from graphattack_env.data.files import reader_for
from graphattack_env.data.locations import download, local_copy
from graphattack_env.data.tables import PLAIN_INT, check_spelling

BITCOIN = "https://snap.stanford.edu/data/soc-sign-bitcoinalpha.csv.gz"
TIME_NAMES = ("time", "timestamp", "date", "datetime", "ts", "t")
DEFAULT_SNAPSHOTS, MOST_SNAPSHOTS = 30, 10_000


@dataclass(frozen=True)
class Snapshots:
    """Node v of one snapshot is node v of every other that has so many nodes."""

    graphs: list[Supplied]
    names: Sequence[Any] | None = None
    history: int = 5  # unless the user says otherwise


def drift(
    nodes: int = 300,
    snapshots: int = 30,
    communities: int = 8,
    degree: int = 4,
    moving: float = 0.02,
    seed: int = 0,
) -> Snapshots:
    """Communities with noisy features, from which a share of the nodes moves at each step."""
    require_counts(2, communities=communities)
    require_counts(degree=degree, snapshots=snapshots)
    require_counts(4 * communities, nodes=nodes)
    require_numbers(1, moving=moving)
    check_size(nodes * snapshots, nodes * snapshots * degree // 2, communities)
    rng, count, graphs = np.random.default_rng(seed), nodes * degree // 2, []
    group = np.arange(nodes) % communities
    for _ in range(snapshots):
        group = np.where(rng.random(nodes) < moving, rng.integers(communities, size=nodes), group)
        members, sizes, u = group.argsort(), np.bincount(group), rng.integers(nodes, size=count)
        v = members[(sizes.cumsum() - sizes)[group[u]] + rng.integers(sizes[group[u]])]
        v = np.where(rng.random(count) < 0.05, rng.integers(nodes, size=count), v)
        edges = np.unique(np.sort([u, v], axis=0)[:, u != v], axis=1)
        x = np.eye(communities)[group] + 0.5 * rng.standard_normal((nodes, communities))
        graphs.append(Supplied(nodes, edges, x.astype(np.float32), both_ways=True))
    return Snapshots(graphs)


def bitcoin_alpha(period: float | str = 1_200_000) -> Snapshots:
    """Who rated whom (Kumar et al. 2016), in the snapshots of Pareja et al. (2020)."""
    name = Path(BITCOIN).stem
    if folder := local_copy("bitcoin-alpha"):
        return replace(read_timed_edges(folder / name, period), history=10)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(
            gzip.decompress(download(BITCOIN, f"{name}.gz").read_bytes())
        )
        return replace(read_timed_edges(Path(scratch, name), period), history=10)


def read_timed_edges(
    path: Path,
    period: float | str | None = None,
    time: str | None = None,
    source: str | None = None,
    target: str | None = None,
) -> Snapshots:
    """A node joins in the snapshot of its first edge, so that no snapshot knows of later ones."""
    reader_for(path)  # which refuses a file that is too large, or of a kind that is not read
    rows = _columns(path, read_cells(path), time, source, target)
    seconds = _seconds(rows.iloc[:, 2])
    if (bad := ~np.isfinite(seconds)).any():
        line = rows.index[bad.argmax()]
        raise ValueError(
            f"{path}, line {line}: {rows.iloc[:, 2][line]!r} is not a time like the others. Write "
            "seconds since 1970, or dates such as 2024-01-31 or 2024-01-31T18:30:00"
        )
    codes, ids = pd.factorize(rows.iloc[:, :2].to_numpy(object).ravel(), sort=True)
    check_rows(path, rows, ids, codes, rows[:0], ())
    check_spelling(path, list(ids), list(ids))
    steps = _steps(seconds - seconds.min(), period)
    joins = np.full(len(ids), steps.max())
    np.minimum.at(joins, codes, steps.repeat(2))
    order = np.argsort(joins, kind="stable")
    edges, sizes = order.argsort()[codes].reshape(-1, 2), np.bincount(joins, None, steps.max() + 1)
    check_size(int(sizes.cumsum().sum()))
    by_step = np.split(edges[steps.argsort(kind="stable")], np.bincount(steps).cumsum()[:-1])
    parts = zip(sizes.cumsum().tolist(), by_step, strict=True)
    names = list(map(int, ids[order])) if all(map(PLAIN_INT.fullmatch, ids)) else list(ids[order])
    return Snapshots([Supplied(size, pairs.T, both_ways=True) for size, pairs in parts], names)


def _columns(
    path: Path, cells: pd.DataFrame, time: str | None, source: str | None, target: str | None
) -> pd.DataFrame:
    """The two ends and the time. Without a header, they are the first two columns and the last."""
    if (source is None) != (target is None):
        raise ValueError("source and target name two columns of a header: give both, or neither")
    if cells.shape[1] < 3:
        raise ValueError(f"{path} needs three columns: the two ends of an edge, and its time")
    times, top = [plain_name(time)] if time else TIME_NAMES, cells.head(TITLE_ROWS)
    headers = top.index[top.map(plain_name).isin(times).any(axis=1) & ((top != "").sum(axis=1) > 2)]
    rows = cells.loc[((cells != "").sum(axis=1) > 1).idxmax() :]
    if not (time or source) and np.isfinite(_seconds(rows.iloc[:1, -1])).all():
        return rows.iloc[:, [0, 1, -1]]
    if not len(headers):
        raise ValueError(f"{path}: {unknown('column', time or 'time', rows.iloc[0])}. Say time=")
    table = under_header(path, cells, headers[0])
    names = {plain_name(name): name for name in table.columns}
    clock = names.pop(next(name for name in times if name in names))
    pairs = [(plain_name(source), plain_name(target))] if source else END_NAMES + WEAK_END_NAMES
    for a, b in [*pairs, *([tuple(names)] if len(names) == 2 and not source else [])]:
        if a in names and b in names and len(table):
            return table[[names[a], names[b], clock]]
    raise ValueError(f"{path}: no edges, or name their ends with source= and target=")


def _seconds(column: pd.Series) -> np.ndarray:
    """NaN for a cell that is not of the kind that most are."""
    numbers = pd.to_numeric(column.mask(column.str.contains(r"E\+")), errors="coerce")
    if 2 * numbers.count() > len(column):
        return numbers.to_numpy(float)
    dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)


def _steps(seconds: np.ndarray, period: float | str | None) -> np.ndarray:
    """By default each time is a snapshot if there are few, and otherwise there are 30."""
    if period is None:
        times, steps = np.unique(seconds, return_inverse=True)
        if len(times) <= 2 * DEFAULT_SNAPSHOTS:
            return steps
        return np.minimum(seconds * DEFAULT_SNAPSHOTS // times[-1], DEFAULT_SNAPSHOTS - 1).astype(
            int
        )
    length = pd.to_numeric(period, errors="coerce")
    length = pd.Timedelta(period).total_seconds() if np.isnan(length) else length
    if not length > 0 or seconds.max() / length >= MOST_SNAPSHOTS:
        raise ValueError(f"period={period!r} must give from 1 to {MOST_SNAPSHOTS:,} snapshots")
    return (seconds // length).astype(int)
