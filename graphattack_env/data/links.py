"""Data for link prediction: a history, or one graph with pairs of nodes as its cases."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from graphattack_env.core.flips import arc_keys, pair_keys
from graphattack_env.core.graph import Graph, are_joined
from graphattack_env.core.naming import base_name
from graphattack_env.core.progress import working
from graphattack_env.data import history
from graphattack_env.data.arrays import as_array
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.edge_formats import two_kinds
from graphattack_env.data.labels import Labels, encode_labels
from graphattack_env.data.load import load_dataset
from graphattack_env.data.timed_table import NoTimes
from graphattack_env.tasks.static_link import StaticLinkTask

TIMED_OPTIONS = {"time", "time_format", "period", "history"}
LINK_KEYS = tuple(
    f"{sign}edge_label{index}" for sign in ("", "pos_", "neg_") for index in ("", "_index")
)
HELD_OUT = {"val": 0.05, "test": 0.1}  # shares of the edges
MOST_HELD_OUT = 5000  # links for each of those
PRACTICE_PAIRS = {"train": 20_000, "val": 600}  # without labels, for agents to learn on


@working("Loading the data")
def load_links(
    source: Any, /, *, seed: int = 0, draw_split: bool = True, **options: Any
) -> Dataset:
    """Load one graph for link prediction, with the options of `load_dataset`.

    A `Data` with `edge_label_index` brings its own pairs, and so does the last of the three that
    `RandomLinkSplit` returns. Of any other graph, `seed` draws some edges to hold out.
    """
    if isinstance(source, Dataset) and isinstance(source.task, StaticLinkTask):
        return load_dataset(source, **options)
    if brings_pairs(source):
        return _with_own_pairs(source if _has_pairs(source) else source[-1], seed, options)
    dataset = load_dataset(source, seed=seed, **options)
    if dataset.graph.num_parts > 1:
        raise ValueError(f"links are predicted in one graph, and {dataset.name} has many")
    return replace(_with_held_out_edges(dataset, seed), unsplit=not draw_split)


def load_any_links(source: Any, /, *, seed: int, **options: Any) -> Dataset:
    """For an environment: a history if the source has times, and otherwise one graph."""
    if isinstance(source, Dataset):
        return load_dataset(source, **options) if source.task.labels == "link" else source
    draw_split = options.pop("draw_split", False)
    if _may_be_a_history(source, options):
        try:
            return history.load_history(source, seed=seed, **options)
        except NoTimes:
            if options.keys() & TIMED_OPTIONS:
                raise
    return load_links(source, seed=seed, draw_split=draw_split, **options)


def _may_be_a_history(source: Any, options: dict[str, Any]) -> bool:
    if isinstance(source, list | tuple):
        return not (source and all(map(_has_pairs, source)))
    if options.keys() & TIMED_OPTIONS:
        return True
    if not isinstance(source, str | os.PathLike):
        return False
    is_a_lone_table = Path(source).is_file() and options.keys() <= history.OPTIONS
    return is_a_lone_table or base_name(str(source)) in history.NAMES


def brings_pairs(source: Any) -> bool:
    """Whether it is a `Data` with pairs of nodes to predict, or the three parts of a split."""
    is_a_split = isinstance(source, list | tuple) and len(source) == 3
    return all(map(_has_pairs, source)) if is_a_split else _has_pairs(source)


def _has_pairs(source: Any) -> bool:
    return isinstance(source, Data) and any(key in source for key in LINK_KEYS[1::2])


def _with_own_pairs(data: Data, seed: int, options: dict[str, Any]) -> Dataset:
    if options.get("largest_component"):
        raise ValueError("largest_component would renumber the nodes of edge_label_index")
    left_out = {*LINK_KEYS, "y", *(f"{name}_mask" for name in SPLITS)}
    bare = Data(**{key: value for key, value in data.items() if key not in left_out})
    bare.num_nodes = data.num_nodes
    kind = options.pop("label_kind", None)
    dataset = load_dataset(bare, seed=seed, **options)
    pairs, given = _read_pairs(data, dataset.graph.num_nodes)
    _, firsts, same_as = np.unique(arc_keys(pairs), return_index=True, return_inverse=True)
    if given is not None and (differs := given != given[firsts[same_as]]).any():
        raise ValueError(f"edge_label gives the pair {pairs[differs.nonzero()[0][0]]} two labels")
    labels = encode_labels(None if given is None else given[firsts], len(firsts), True, None, kind)
    if labels.classes == (0,):  # a model scores both classes, even if one has no pair
        labels = labels._replace(classes=(0, 1))

    notes = list(dataset.notes)
    if repeats := len(pairs) - len(firsts):
        notes.append(f"repeated pairs judged once: {repeats:,}")
    if shown := int(np.isin(arc_keys(pairs[firsts]), arc_keys(dataset.graph.arcs.ends.T)).sum()):
        notes.append(f"{shown:,} of the pairs are edges of the graph, and so are not held out")
    splits = np.full(len(firsts), "test", object)
    return _with_cases(replace(dataset, notes=tuple(notes)), pairs[firsts], labels, splits, seed)


def _read_pairs(data: Data, nodes: int) -> tuple[np.ndarray, np.ndarray | None]:
    if "edge_label_index" in data:
        index, labels = data.edge_label_index, data.get("edge_label")
    else:
        none = torch.zeros(2, 0, dtype=torch.long)
        absent, linked = (data.get(f"{sign}_edge_label_index", none) for sign in ("neg", "pos"))
        index = torch.cat([absent, linked], dim=1)
        labels = torch.arange(index.shape[1]) >= absent.shape[1]
    index = as_array(index)
    if index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu" or not index.size:
        raise ValueError(
            f"edge_label_index must be integers of shape (2, pairs), not {index.shape}"
        )
    if not 0 <= index.min() <= index.max() < nodes:
        raise ValueError(f"edge_label_index names a node outside 0 to {nodes - 1:,}")
    if labels is not None and len(labels) != index.shape[1]:
        raise ValueError(f"edge_label has {len(labels):,} rows, for {index.shape[1]:,} pairs")
    return index.T.astype(np.int64), None if labels is None else 1 * as_array(labels)


def _with_held_out_edges(dataset: Dataset, seed: int) -> Dataset:
    """Each held-out link comes with a pair that the whole graph does not join."""
    graph, rng = dataset.graph, np.random.default_rng(seed)
    edges = rng.permutation(graph.pairs().astype(np.int64))
    counts = [min(MOST_HELD_OUT, int(share * len(edges))) for share in HELD_OUT.values()]
    linked, absent = edges[: sum(counts)], absent_pairs(graph, sum(counts), rng)
    if min(counts) == 0 or len(absent) < len(linked):
        raise ValueError(f"{dataset.name} has too few edges, or too few gaps, to hold links out")
    linked = np.where(graph.has_edges(linked)[:, None], linked, linked[:, ::-1])
    arcs = graph.arcs.keeping(~np.isin(pair_keys(graph.arcs.ends.T), pair_keys(linked)))

    splits = np.tile(np.repeat(np.array(list(HELD_OUT), object), counts), 2)
    labels = Labels(np.repeat([1, 0], len(linked)), (0, 1))
    note = f"{len(linked):,} of {len(edges):,} edges are held out, with as many absent pairs"
    notes = (*(n for n in dataset.notes if "label" not in n), note)
    if two_kinds(graph.ids) is not None:
        notes += ("a new edge may join two nodes of one kind, unless allow forbids that",)
    rest = replace(dataset, task=dataset.task.on(graph.with_arcs(arcs)), notes=notes, held_out=True)
    return _with_cases(rest, np.vstack([linked, absent]), labels, splits, seed)


def absent_pairs(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` distinct pairs of nodes with no arc between them, drawn evenly.

    In a bipartite graph, each has a node of either kind.
    """
    tries = 20 * count + 100
    if (kinds := two_kinds(graph.ids)) is None:
        drawn = rng.integers(graph.num_nodes, size=(tries, 2))
    else:
        drawn = np.column_stack([rng.choice(nodes, tries) for nodes in kinds])
    return _distinct_gaps(graph, drawn)[:count]


def _distinct_gaps(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & ~are_joined(graph.adjacency, pairs)]
    pairs = pairs[np.sort(np.unique(pair_keys(pairs), return_index=True)[1])]
    return pairs if graph.directed else np.sort(pairs, axis=1)


def _practice_pairs(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half are the ends of short walks, which look like missing links, and half are any two."""
    indptr, indices = graph.adjacency
    starts = ends = np.zeros(0, np.int64)
    if graph.num_edges:
        starts = ends = rng.choice(np.flatnonzero(graph.degrees), 4 * count)
    lengths = rng.integers(2, 5, len(starts))
    if two_kinds(graph.ids) is not None:
        lengths[:] = 3  # which leads to the other kind
    for step in range(4):
        onward = indices[indptr[ends] + (rng.random(len(ends)) * graph.degrees[ends]).astype(int)]
        ends = np.where(step < lengths, onward, ends)
    near = _distinct_gaps(graph, np.column_stack([starts, ends]))[: count // 2]
    pairs = np.vstack([near, absent_pairs(graph, count - len(near), rng)])
    return rng.permutation(_distinct_gaps(graph, pairs))


def _with_cases(
    dataset: Dataset, pairs: np.ndarray, labels: Labels, splits: np.ndarray, seed: int
) -> Dataset:
    """`splits` names the split of each pair. Pairs for practice fill those that have none."""
    wanted = {name: count for name, count in PRACTICE_PAIRS.items() if name not in splits}
    drawn = _practice_pairs(dataset.graph, sum(wanted.values()), np.random.default_rng([seed, 1]))
    drawn = drawn[~np.isin(pair_keys(drawn), pair_keys(pairs))]
    uses = np.repeat(np.array(list(wanted), object), list(wanted.values()))
    uses = uses[np.linspace(0, len(uses) - 1, len(drawn)).astype(int)]

    pairs, splits = np.vstack([pairs, drawn]), np.append(splits, uses)
    order = np.argsort(arc_keys(pairs))
    y, values = np.append(labels.y, np.full(len(drawn), -1))[order], labels.values
    if values is not None:
        values = np.pad(values, ((0, len(drawn)), (0, 0)), constant_values=np.nan)[order]
    train, val, test = (np.flatnonzero(splits[order] == name) for name in SPLITS)
    return replace(
        dataset,
        task=StaticLinkTask(dataset.graph, pairs[order]),
        y=y,
        classes=labels.classes,
        kind=labels.kind,
        values=values,
        train=train,
        val=val,
        test=test,
        drawn=False,
        unsplit=False,
    )
