"""One door for every kind of data."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from graphattack_env.core.naming import base_name, build, unknown
from graphattack_env.core.progress import working
from graphattack_env.data import assemble as cleanup
from graphattack_env.data import history, planetoid
from graphattack_env.data.arrays import as_array
from graphattack_env.data.assemble import Supplied
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.files import reader_for
from graphattack_env.data.generators import GENERATORS
from graphattack_env.data.objects import from_networkx, from_scipy, side_by_side
from graphattack_env.data.pyg import from_pyg
from graphattack_env.data.splits import split_from_masks, split_from_names
from graphattack_env.data.tu import find_tu, read_tu
from graphattack_env.tasks.task import Task


@working("Loading the data")
def load_dataset(
    source: Any,
    /,
    *,
    seed: int = 0,
    largest_component: bool = False,
    classes: int | None = None,
    simplify: bool = False,
    draw_split: bool = True,
    **options: Any,
) -> Dataset:
    """Load a data set by name, from a file, or from a PyG, networkx or scipy object.

    Args:
        seed: Draws the split where the source has none.
        largest_component: Keep no other nodes.
        classes: Confirms the number of classes, where the labels look like counts.
        simplify: Judge your own model on the simple, undirected, bare graph, even if its outputs
            differ there.
        draw_split: Whether a drawn split also holds for your own model, which you then train on
            it. Otherwise such a model is judged on all cases.
        options: Go to the source's reader. `split` may also be a dict with a mask or the numbers
            of the cases for "train", "val" and "test", or a list with such a word for each case.
    """
    if isinstance(source, Dataset):
        if options or largest_component or classes or simplify:
            raise ValueError("this data set is loaded already; give the options with its source")
        return source
    if isinstance(source, str) and base_name(source) in history.NAMES:
        return history.load_history(source, seed=seed, simplify=simplify, **options)
    if isinstance(options.get("features"), str):
        options["features"] = [options["features"]]
    split = None if isinstance(options.get("split"), str) else options.pop("split", None)
    if isinstance(source, str) and _is_name(source):
        name, supplied = source, _named(source, options, seed)
    elif isinstance(source, str | os.PathLike):
        name, supplied = Path(source).name, _call(reader_for(Path(source)), Path(source), options)
    else:
        name, supplied = "your data", _from_memory(source, options)
    if split is not None:
        supplied = _with_split(supplied, split)
    if largest_component:
        supplied = cleanup.largest_component(supplied)
    dataset = cleanup.assemble(name, supplied, seed, classes, simplify)
    return replace(dataset, unsplit=dataset.drawn and not draw_split)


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


def load_for(task: type[Task], source: Any, seed: int, **options: Any) -> Dataset:
    """Load a source for an environment, where a drawn split is unknown to the user's model."""
    loaders: dict[str, Callable[..., Dataset]] = {
        "dataset": functools.partial(load_dataset, draw_split=False),
        "history": history.load_history,
    }
    return loaders[task.loader](source, seed=seed, **options)
