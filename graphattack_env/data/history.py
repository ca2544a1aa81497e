"""A graph that changes over time, with links of its later snapshots as the cases."""

import functools
import inspect
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

from graphattack_env.core.graph import Graph, are_joined
from graphattack_env.core.naming import base_name, build, unknown
from graphattack_env.core.progress import working
from graphattack_env.core.settings import Positive, check
from graphattack_env.data.arrays import as_ids
from graphattack_env.data.assemble import Choices, assemble
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.objects import side_by_side
from graphattack_env.data.pyg import from_pyg
from graphattack_env.data.snapshots import Snapshots, bitcoin_alpha, drift, read_timed_edges
from graphattack_env.tasks.future_link import FutureLinkTask

NAMES = ("drift", "bitcoin-alpha")
OPTIONS = {*list(inspect.signature(read_timed_edges).parameters)[1:], "simplify", "directed"}
LINKS_A_SNAPSHOT = 100  # and as many pairs that are not linked
SHARES = (0.7, 0.8)  # of the snapshots that are predicted: where validation and test begin


class _Questions(NamedTuple):
    """The cases of one snapshot."""

    time: int
    pairs: np.ndarray
    linked: np.ndarray


@working("Loading the data")
def load_history(
    source: Any,
    /,
    *,
    seed: int = 0,
    history: int | None = None,
    simplify: bool = False,
    directed: bool = False,
    **options: Any,
) -> Dataset:
    """Load snapshots by name, from a table of timed edges, or from a list of PyG `Data`.

    `history` is how many snapshots a prediction sees, and `seed` draws the cases. `simplify` and
    `directed` are as in `load_dataset`. The options of a table are in docs/files.md.
    """
    if isinstance(source, Dataset):
        if options or simplify or directed or history is not None:
            raise ValueError("this data set is loaded already; give the options with its source")
        return source
    name, snapshots = _read(source, options)
    count = len(snapshots.graphs)
    history = max(1, min(snapshots.history, count - 3)) if history is None else history
    check(Positive, history=history)
    if count < history + 3:
        raise ValueError(
            f"{name} has {count} snapshots, and needs {history + 3}: {history} of history, and one "
            "each to train, validate and test on"
        )
    unused = {key for graph in snapshots.graphs for key in graph.edge_values}
    plain = [
        replace(graph, labels=None, ids=None, weights=None, attributes={})
        for graph in snapshots.graphs
    ]
    made_here = plain[0].forms is None  # so no model has seen them in any other form
    supplied = side_by_side(plain)
    if made_here and not directed:
        supplied = replace(supplied, both_ways=True)
    if unused:
        note = f"a model of a history is given no {' or '.join(sorted(unused))}"
        supplied = replace(supplied, notes=(*supplied.notes, note))
    data = assemble(
        name, supplied, seed, Choices(directed=directed, simplify=simplify or made_here)
    )
    sizes = np.diff(data.graph.parts).tolist()
    names = range(max(sizes)) if snapshots.names is None else snapshots.names
    ids = as_ids([(t, names[v]) for t, size in enumerate(sizes) for v in range(size)])

    found = [_questions(data.graph, t, seed) for t in range(history, count)]
    found = [questions for questions in found if len(questions.pairs)]
    if len(found) < 3:
        raise ValueError(
            f"fewer than 3 snapshots of {name} have a link to predict; try a longer period"
        )
    val = min(max(1, round(SHARES[0] * len(found))), len(found) - 2)
    test = min(max(val + 1, round(SHARES[1] * len(found))), len(found) - 1)
    counts = [len(questions.pairs) for questions in found]
    ends = np.cumsum([0, *counts])
    train, valid, held = np.split(np.arange(ends[-1]), ends[[val, test]])
    task = FutureLinkTask(
        replace(data.graph, ids=ids),
        times=np.repeat([questions.time for questions in found], counts),
        pairs=np.vstack([questions.pairs for questions in found]),
        history=history,
    )
    y, classes = np.concatenate([questions.linked for questions in found]), ("no link", "link")
    return replace(
        data, task=task, y=y, classes=classes, train=train, val=valid, test=held, drawn=False
    )


def _read(source: Any, options: dict[str, Any]) -> tuple[str, Snapshots]:
    table = isinstance(source, str | os.PathLike) and base_name(str(source)) != "drift"
    known = list(inspect.signature(read_timed_edges).parameters)[1:] if table else []
    for option in options.keys() - set(known):
        raise TypeError(unknown("option for this kind of history", option, ["history", *known]))
    if isinstance(source, str) and base_name(source) in NAMES:
        makers = {"drift": drift, "bitcoin-alpha": functools.partial(bitcoin_alpha, **options)}
        return source, build("history", source, makers)  # type: ignore[arg-type]
    if table and not Path(source).is_file():
        raise FileNotFoundError(f"{unknown('history', str(source), NAMES)}, or a table's path")
    if table:
        return Path(source).name, read_timed_edges(Path(source), **options)
    if not isinstance(source, list | tuple) or not all(isinstance(g, Data) for g in source):
        raise TypeError("a history is a name, a table of timed edges, or a list of PyG Data")
    return "your data", Snapshots([from_pyg(graph) for graph in source])


def _questions(graph: Graph, t: int, seed: int) -> _Questions:
    """Some links of snapshot t among the nodes of the one before, and as many absent pairs."""
    parts, rng = graph.parts, np.random.default_rng([seed, t])
    known = np.diff(parts[t - 1 : t + 2]).min()
    edges = graph.rows(np.arange(parts[t], parts[t] + known)) - parts[t]
    linked = rng.permutation(edges[:, (edges[0] < edges[1]) & (edges[1] < known)].T)
    linked = linked[:LINKS_A_SNAPSHOT]
    absent = np.unique(np.sort(rng.integers(known, size=(8 * len(linked), 2))), axis=0)
    absent = absent[(absent[:, 0] < absent[:, 1]) & ~are_joined(graph.adjacency, absent + parts[t])]
    linked = np.where(graph.has_edges(linked + parts[t])[:, None], linked, linked[:, ::-1])
    pairs = np.vstack([linked, rng.permutation(absent)[: len(linked)]])
    order = np.lexsort(pairs.T[::-1])  # so that a case's number says nothing of its label
    is_linked = np.arange(len(pairs)) < len(linked)
    return _Questions(t, pairs[order], is_linked[order].astype(np.int64))
