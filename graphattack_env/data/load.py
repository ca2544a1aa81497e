"""One door for every kind of data."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from graphattack_env.core.flips import arc_keys
from graphattack_env.core.naming import base_name, build, unknown
from graphattack_env.core.progress import working
from graphattack_env.data import history, planetoid
from graphattack_env.data.arrays import as_array
from graphattack_env.data.assemble import Choices, assemble
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.files import reader_for
from graphattack_env.data.generators import GENERATORS
from graphattack_env.data.objects import from_networkx, from_scipy, side_by_side
from graphattack_env.data.pyg import from_pyg
from graphattack_env.data.series import load as series
from graphattack_env.data.splits import split_from_masks, split_from_names
from graphattack_env.data.supplied import Supplied, check_supplied, largest_component_of
from graphattack_env.data.tables import read_tables
from graphattack_env.data.tu import find_tu, read_tu


@working("Loading the data")
def load_dataset(
    source: Any,
    /,
    *,
    seed: int = 0,
    largest_component: bool = False,
    classes: int | None = None,
    label_kind: str | None = None,
    directed: bool = False,
    simplify: bool = False,
    draw_split: bool = True,
    node_types: Sequence[str] = (),
    edge_types: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Load a data set by name, from a file, or from a PyG, networkx or scipy object.

    Args:
        seed: Draws the split where the source has none.
        largest_component: Keep no other nodes.
        classes: Confirms the number of classes, where the labels look like counts.
        label_kind: "classes", "multi-label" or "values", where the labels do not show it.
        directed: A flip changes one arc, and a file's edges have one direction each.
        simplify: Drop loops, repeats, weights, edge attributes, and unless `directed` directions.
        draw_split: Whether a drawn split also holds for your own model, which you then train on
            it. Otherwise such a model is judged on all cases.
        node_types: For pictures, the names of the features' first one-hot columns, or of the codes
            in the first column.
        edge_types: The same for the edges' attributes.
        options: Go to the source's reader. `split` may also be a dict with a mask or the numbers
            of the cases for "train", "val" and "test", or a list with such a word for each case.
    """
    choices = Choices(classes, label_kind, directed, simplify)  # type: ignore[arg-type]
    if isinstance(source, Dataset):
        if options or largest_component or node_types or edge_types or choices != Choices():
            raise ValueError("this data set is loaded already; give the options with its source")
        return source
    if isinstance(source, str) and base_name(source) in history.NAMES:
        return history.load_history(
            source, seed=seed, simplify=simplify, directed=directed, **options
        )
    if isinstance(source, str) and base_name(source) in series.NAMES:
        return series.load_series(source, seed=seed, **options)
    for columns in ("features", "edge_features"):
        if isinstance(options.get(columns), str):
            options[columns] = [options[columns]]
    split = None if isinstance(options.get("split"), str) else options.pop("split", None)
    lost_directions = False
    if isinstance(source, str) and _is_name(source):
        name, supplied = source, _named(source, options, seed)
    elif isinstance(source, str | os.PathLike):
        name, supplied = Path(source).name, _from_file(Path(source), options, label_kind)
        if not (directed or supplied.both_ways):
            supplied, lost_directions = _as_undirected(supplied)
    else:
        name, supplied = "your data", _from_memory(source, options)
    if split is not None:
        supplied = _with_split(supplied, split)
    if largest_component:
        supplied = largest_component_of(supplied)
    dataset = assemble(name, supplied, seed, choices)
    given = replace(
        dataset.given,
        lost_directions=lost_directions,
        node_types=tuple(map(str, node_types)),
        edge_types=tuple(map(str, edge_types)),
    )
    return replace(dataset, given=given, unsplit=dataset.drawn and not draw_split)


def _from_file(path: Path, options: dict[str, Any], label_kind: str | None) -> Supplied:
    reader = reader_for(path)
    return _call(
        reader, path, options | ({"label_kind": label_kind} if reader is read_tables else {})
    )


def _as_undirected(supplied: Supplied) -> tuple[Supplied, bool]:
    """A file's graph, and whether any of its entries lacks a reverse.

    If all do, the file most likely lists each edge once, which needs no note.
    """
    check_supplied(supplied)
    proper = supplied.edges[:, supplied.edges[0] != supplied.edges[1]]
    one_way = int((~np.isin(arc_keys(proper[::-1].T), arc_keys(proper.T))).sum())
    notes = supplied.notes
    if one_way and (one_way < proper.shape[1] or supplied.says_directed):
        notes += (f"one-way edges made undirected: {one_way:,}; directed=True keeps them",)
    return replace(supplied, both_ways=True, says_directed=False, notes=notes), one_way > 0


def _with_split(supplied: Supplied, given: Any) -> Supplied:
    cases = supplied.num_nodes if supplied.parts is None else len(supplied.parts) - 1
    if not isinstance(given, Mapping):
        if len(given) != cases:
            raise ValueError(f"split lists {len(given):,} words, for {cases:,} cases")
        return replace(supplied, split=split_from_names(list(given)))
    for name in given.keys() - set(SPLITS):
        raise ValueError(unknown("part of a split", name, SPLITS))
    split, notes = split_from_masks({name: as_array(part) for name, part in given.items()}, cases)
    return replace(supplied, split=split, notes=(*supplied.notes, *notes))


def _is_name(text: str) -> bool:
    if base_name(text) in (*GENERATORS, *planetoid.NAMES):
        return True
    return re.fullmatch(r"[\w+-]+", text) is not None and not Path(text).exists()


def _named(name: str, options: dict[str, Any], seed: int) -> Supplied:
    if base_name(name) in GENERATORS:
        makers = {key: functools.partial(maker, seed) for key, maker in GENERATORS.items()}
        return _call(lambda text: build("data set", text, makers), name, options)
    if name.lower() in planetoid.NAMES:
        return _call(planetoid.read_planetoid, name.lower(), options)
    try:
        path = find_tu(name)
    except FileNotFoundError as error:
        known = unknown("data set", name, [*GENERATORS, *planetoid.NAMES, *history.NAMES])
        raise FileNotFoundError(f"{known}, a TU data set or a path ({error})") from error
    return _call(read_tu, path, options)


def _call(
    reader: Callable[..., Supplied], source: Any, options: dict[str, Any], *more: Any
) -> Supplied:
    accepted = list(inspect.signature(reader).parameters)[1 + len(more) :]
    for option in options.keys() - accepted:
        raise TypeError(unknown("option for this kind of data", option, accepted))
    return reader(source, *more, **options)


def _from_memory(source: Any, options: dict[str, Any], among_many: bool = False) -> Supplied:
    if isinstance(source, HeteroData):
        raise TypeError(
            "HeteroData is not supported. Pass data.to_homogeneous(), with a model that takes that "
            "graph: it is given edge_type and node_type, and new_edge={'edge_type': 0} types new "
            "edges"
        )
    if isinstance(source, Data):
        return _call(from_pyg, source, options)
    if isinstance(source, nx.Graph):
        return _call(from_networkx, source, options, among_many)
    if sp.issparse(source):
        return _call(from_scipy, source, options)
    if isinstance(source, tuple) and source and sp.issparse(source[0]):
        return _call(from_scipy, source[0], options, *source[1:])
    if isinstance(source, list | tuple | torch.utils.data.Dataset) and not among_many:
        items: list[Any] = list(source)  # type: ignore[arg-type]
        if not items:
            raise ValueError("the list of graphs is empty")
        graphs = [_from_memory(item, options, len(items) > 1) for item in items]
        return graphs[0] if len(graphs) == 1 else side_by_side(graphs)
    raise TypeError(
        "dataset must be a name, a path, a PyG Data, a networkx graph, a scipy sparse matrix or a "
        f"list of graphs, not {type(source).__name__}"
    )
