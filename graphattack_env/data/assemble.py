"""From a graph as it was supplied to a `Dataset`: one way for every source."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from graphattack_env.core.features import Features, dense, is_sparse
from graphattack_env.core.given import Given
from graphattack_env.core.graph import Graph
from graphattack_env.core.settings import Checked
from graphattack_env.data.as_given import graph_as_given, oddities, simplification_notes
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.labels import encode_labels
from graphattack_env.data.splits import checked_split, stratified_split
from graphattack_env.data.supplied import Supplied, check_size, check_supplied
from graphattack_env.tasks.graph import GraphTask
from graphattack_env.tasks.node import NodeTask

SPARSE_FROM = 2**25  # feature values; fewer are quicker to work with as a dense array
RANDOM_FEATURES = 128


@dataclass(frozen=True)
class Choices(Checked):
    """The options of `load_dataset` that have these names."""

    classes: Any = None
    label_kind: Literal["classes", "multi-label", "values"] | None = None
    directed: bool = False
    simplify: bool = False


def assemble(name: str, supplied: Supplied, seed: int, choices: Choices) -> Dataset:
    check_supplied(supplied)
    graph, about_arcs = _graph(supplied, choices)
    task = NodeTask(graph) if supplied.parts is None else GraphTask(graph)
    labels = encode_labels(
        supplied.labels, task.num_cases, supplied.indexed, choices.classes, choices.label_kind
    )
    y, notes = labels.y, [*supplied.notes, *about_arcs, *labels.notes]
    if labels.classes and (y < 0).any():
        notes.append(f"{(y < 0).sum():,} {task.labels}s have no label and are never scored")

    x = supplied.x
    if x is None:
        x, note = _default_features(supplied)
        notes.append(note)

    split = supplied.split
    drawn = split is None or not (len(split.train) or len(split.test))
    if split is None or drawn:
        split = stratified_split(y, task.labels, seed)
    else:
        split = checked_split(split, y, seed)

    says_directed = supplied.says_directed and not choices.simplify
    return Dataset(
        name,
        task,
        _stored(x, graph),
        y,
        labels.classes if labels.values is None else supplied.label_names or labels.classes,
        *split,
        kind=labels.kind,
        values=labels.values,
        keep_components=supplied.keep_components,
        notes=tuple(notes),
        given=Given(supplied.forms, supplied.extras, says_directed or _has_one_way_arcs(graph)),
        drawn=drawn,
    )


def _graph(supplied: Supplied, choices: Choices) -> tuple[Graph, list[str]]:
    """With notes on what is unusual in it, or on what was changed."""
    graph = replace(graph_as_given(supplied), directed=choices.directed)
    if not choices.simplify:
        return graph, [f"{what}: {count:,}" for what, count in oddities(graph).items()]
    notes = simplification_notes(graph)
    if graph.value_keys:
        notes.append(f"values of edges dropped: {', '.join(graph.value_keys)}")
    return graph.with_keys([]).simplified(), notes


def _has_one_way_arcs(graph: Graph) -> bool:
    return "one-way arcs" in oddities(graph)


def _stored(x: Features, graph: Graph) -> Features:
    """The features of one large graph may stay sparse."""
    if not is_sparse(x) or graph.num_parts > 1 or x.shape[0] * x.shape[1] < SPARSE_FROM:
        return dense(x)
    x = sp.csr_array(x)
    x.sum_duplicates()
    return x


def _default_features(supplied: Supplied) -> tuple[np.ndarray, str]:
    # Features made from the edges would keep a memory of the clean graph and hide an attack.
    nodes = supplied.num_nodes
    if supplied.parts is not None:
        return np.ones((nodes, 1), np.float32), "no features: every node gets a 1"
    check_size(nodes, features=RANDOM_FEATURES)
    x = np.random.default_rng(0).standard_normal((nodes, RANDOM_FEATURES), np.float32)
    return x, f"no features: every node gets {RANDOM_FEATURES} fixed random numbers"
