"""Sequences of snapshots: from a table of timed edges, from Bitcoin-Alpha, and from a generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from graphattack_env.core.settings import Positive, Share, at_least, check
from graphattack_env.data.cells import Column, Table
from graphattack_env.data.files import reader_for
from graphattack_env.data.ids import typed
from graphattack_env.data.locations import download, local_copy
from graphattack_env.data.supplied import Supplied, check_size
from graphattack_env.data.tables import read_tables
from graphattack_env.data.text import read_text
from graphattack_env.data.timed_table import NoTimes, read_timed_table
from graphattack_env.data.times import is_by_calendar, read_seconds, snapshot_numbers

BITCOIN = "https://snap.stanford.edu/data/soc-sign-bitcoinalpha.csv.gz"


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
    check(at_least(2), communities=communities)
    check(Positive, degree=degree, snapshots=snapshots)
    check(at_least(4 * communities), nodes=nodes)
    check(Share, moving=moving)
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
    file = Path(BITCOIN)
    folder = local_copy("bitcoin-alpha")
    path = folder / file.stem if folder else download(BITCOIN, file.name)
    return replace(read_timed_edges(path, period, time=4, header=False), history=10)


def read_timed_edges(
    path: Path,
    period: float | str | None = None,
    time: Column = None,
    source: Column = None,
    target: Column = None,
    header: bool | None = None,
    time_format: str | None = None,
    bipartite: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> Snapshots:
    """A node joins in the snapshot of its first edge, so that no snapshot knows of later ones."""
    if reader_for(path) is not read_tables:
        raise NoTimes(f"{path} is no table of timed edges")
    table = Table(read_text(path, encoding), separator)
    found, clock = read_timed_table(table, header, (source, target), time, bipartite)
    steps = snapshot_numbers(
        read_seconds(table, clock, time_format, is_by_calendar(period)), period
    )

    joins = np.full(len(found.ids), steps.max())
    for ends in found.edges:
        np.minimum.at(joins, ends, steps)
    by_id = found.ids.argsort()
    order = by_id[joins[by_id].argsort(kind="stable")]
    sizes = np.bincount(joins, minlength=steps.max() + 1).cumsum()
    check_size(int(sizes.sum()))
    edges = order.argsort()[found.edges[:, steps.argsort(kind="stable")]]
    by_step = np.split(edges, np.bincount(steps).cumsum()[:-1], axis=1)
    graphs = [Supplied(size, pairs) for size, pairs in zip(sizes.tolist(), by_step, strict=True)]
    graphs[0] = replace(graphs[0], notes=tuple(table.all_notes()))
    return Snapshots(graphs, typed(found.ids[order].tolist()))
