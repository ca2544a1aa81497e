"""Graphs, clean or attacked, in the forms that other tools read."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphattack_env.core.arcs import NEW, WEIGHT, Values
from graphattack_env.core.flips import no_flips
from graphattack_env.core.graph import Graph
from graphattack_env.core.pairing import Paired, copy_numbers
from graphattack_env.core.storage import atomic
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.tensors import features_as_given, named_matrices, values_as_given
from graphattack_env.tasks.display import Display
from graphattack_env.tasks.task import Task

FORMULA = re.compile(r"(?![+-][\d.]+$)'*[=+\-@\t\r]")


def to_pyg(dataset: Dataset) -> Data | list[Data]:
    """The clean graph as a `Data` with its masks, or graphs or snapshots as a list of them."""
    parts = _to_data(dataset, range(dataset.graph.num_parts), no_flips(), None)
    return parts if dataset.task.display.whole_is_list else parts[0]


def case_to_pyg(dataset: Dataset, target: int, flips: np.ndarray) -> Any:
    dataset, flips = dataset.with_new_nodes(flips)
    shown = dataset.graph.parts_in(dataset.task.nodes_of(target))
    parts = _to_data(dataset, shown, flips, target)
    return parts if dataset.task.display.case_is_list else parts[0]


def training_graphs(dataset: Dataset) -> list[Data]:
    """The one graph without its test labels, or the training graphs."""
    known = np.append(dataset.train, dataset.val)
    shown = dataset.without_labels().with_truth(known, dataset.truth[known])
    return [case_to_pyg(shown, some[0], no_flips()) for some in dataset.task.passes(dataset.train)]


def bare_graph(dataset: Dataset, part: int, flips: np.ndarray | None = None) -> Data:
    """One part with all that a model may be given of it, and no label."""
    graph, given = dataset.graph, dataset.given
    flips, nodes = no_flips() if flips is None else flips, graph.nodes_in(part)
    x = dataset.edited_x(flips, np.arange(nodes.start, nodes.stop))
    data = Data(features_as_given(x, given.forms), **edge_tensors(dataset, nodes, flips))
    if given.extras:
        data.update({key: value.clone() for key, value in given.extras[part].items()})
    return data


def edge_tensors(dataset: Dataset, nodes: range, flips: np.ndarray) -> dict[str, Tensor]:
    """What a `Data` of some whole parts holds of their arcs after the flips, by its keys."""
    (ends, values), forms = edited_arcs(dataset.graph, nodes, flips), dataset.given.forms
    tensors = {"edge_index": torch.from_numpy(ends)} | values_as_given(values, forms)
    if forms is not None and forms.matrices:
        weights = tensors.get(WEIGHT, torch.ones(ends.shape[1])).flatten()
        tensors |= named_matrices(forms.matrices, tensors["edge_index"], weights, len(nodes))
    return tensors


def edited_arcs(graph: Graph, nodes: range, flips: np.ndarray) -> tuple[np.ndarray, Values]:
    """Their ends, numbered from 0, and the values that are known for all of them."""
    arcs = graph.edited_arcs(nodes, flips)
    values = graph.values_of(arcs)
    if graph.unknown_keys and (arcs.ids == NEW).any():
        values = {key: rows for key, rows in values.items() if key not in graph.unknown_keys}
    return arcs.ends - nodes.start, values


def _to_data(dataset: Dataset, parts: range, flips: np.ndarray, target: int | None) -> list[Data]:
    display, y = display_of(dataset.task), None
    if dataset.classes and (dataset.y >= 0).any():
        y = dataset.y if dataset.values is None else dataset.values.astype(np.float32)
    every_case = np.arange(dataset.task.num_cases)
    masks = {f"{name}_mask": np.isin(every_case, getattr(dataset, name)) for name in SPLITS}
    found = []
    for part in parts:
        data = bare_graph(dataset, part, flips)
        if target is not None and (own := dataset.task.features_of(target)) is not None:
            data.x = torch.tensor(own)
        attributes = display.attributes(part, y, {} if dataset.unsplit else masks, target)
        for key, value in attributes.items():
            data[key] = torch.tensor(value) if isinstance(value, np.ndarray) else value
        found.append(data)
    return found


def case_to_networkx(
    dataset: Dataset, target: int, flips: np.ndarray, named: Callable[[Any], Any]
) -> nx.Graph:
    """It is directed, or has parallel edges, where the graph does. `named` spells a label."""
    dataset, flips = dataset.with_new_nodes(flips)
    task, display, edges = dataset.task, display_of(dataset.task), Edges.of(dataset, target, flips)
    kinds = (nx.DiGraph, nx.MultiDiGraph) if edges.are_arcs else (nx.Graph, nx.MultiGraph)
    result = kinds[bool(copy_numbers(edges.ends).any())]()
    ids, nodes = _ids(task, target), np.array(task.nodes_of(target))
    own = task.features_of(target)
    for name, x in zip(
        ids, dataset.edited_x(flips, nodes) if own is None else own.copy(), strict=True
    ):
        result.add_node(name, x=x)
    for v, case in display.node_labels(target, dataset.y >= 0).items():
        result.nodes[ids[v]]["y"] = named(dataset.truth[case])
    for key, case in display.graph_labels(target, dataset.y >= 0).items():
        result.graph[key] = named(dataset.truth[case])
    columns = {_column_name(key): rows.tolist() for key, rows in edges.values.items()}
    for row, (u, v) in enumerate(_named_ends(task, target, edges)):
        result.add_edge(u, v, **{name: column[row] for name, column in columns.items()})
    return result


def edge_table(dataset: Dataset, target: int, flips: np.ndarray) -> pd.DataFrame:
    dataset, flips = dataset.with_new_nodes(flips)
    task, edges = dataset.task, Edges.of(dataset, target, flips)
    columns, rows = task.display.edge_rows(_named_ends(task, target, edges))
    table = pd.DataFrame(rows, columns=columns, dtype=None if task.graph.ids is None else object)
    values = {}
    for key, given in edges.values.items():
        name, flat = _column_name(key), given.reshape(len(given), math.prod(given.shape[1:]))
        for place, column in enumerate(flat.T):
            values[name if flat.shape[1] == 1 else f"{name}_{place}"] = column
    return table.join(pd.DataFrame(values)) if values else table


class Edges(NamedTuple):
    """A case's edited graph: each edge once, or each arc where the two directions can differ."""

    ends: np.ndarray  # numbered from 0
    values: Values
    are_arcs: bool

    @classmethod
    def of(cls, dataset: Dataset, target: int, flips: np.ndarray) -> "Edges":
        graph, nodes = dataset.graph, dataset.task.nodes_of(target)
        ends, values = edited_arcs(graph, nodes, flips)
        is_undirected = graph.is_simple or (
            not graph.directed and Paired.of(ends, len(nodes)).is_symmetric(values)
        )
        kept = ends[0] <= ends[1] if is_undirected else slice(None)
        return cls(ends[:, kept], {k: rows[kept] for k, rows in values.items()}, not is_undirected)


def display_of(task: Task) -> Display:
    return task.display(task.graph, task.cases)


def _column_name(key: str) -> str:
    return "weight" if key == WEIGHT else key


def _named_ends(task: Task, target: int, edges: Edges) -> list[tuple[Any, Any]]:
    sources, sinks = _ids(task, target)[edges.ends]
    return list(zip(sources.tolist(), sinks.tolist(), strict=True))


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    with atomic(path) as draft:
        table.map(as_text).to_csv(draft, index=False)


def _ids(task: Task, target: int) -> np.ndarray:
    ids, nodes = task.graph.ids, task.nodes_of(target)
    return np.arange(len(nodes)) if ids is None else ids[nodes.start : nodes.stop]
