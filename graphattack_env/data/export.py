"""Graphs, clean or attacked, in the forms that other tools read."""

import re
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from graphattack_env.core.flips import no_flips
from graphattack_env.core.storage import atomic
from graphattack_env.data.dataset import SPLITS, Dataset
from graphattack_env.data.tensors import features_as_given, named_matrices
from graphattack_env.tasks.display import Display
from graphattack_env.tasks.task import Task

FORMULA = re.compile(r"(?![+-][\d.]+$)'*[=+\-@\t\r]")


def to_pyg(dataset: Dataset) -> Data | list[Data]:
    """The clean graph as a `Data` with its masks, or graphs or snapshots as a list of them."""
    parts = _to_data(dataset, range(dataset.graph.num_parts), no_flips())
    return parts if dataset.task.display.whole_is_list else parts[0]


def case_to_pyg(dataset: Dataset, target: int, flips: np.ndarray) -> Any:
    parts = _to_data(dataset, dataset.graph.parts_in(dataset.task.nodes_of(target)), flips)
    return parts if dataset.task.display.case_is_list else parts[0]


def _to_data(dataset: Dataset, parts: range, flips: np.ndarray) -> list[Data]:
    graph, given, display = dataset.graph, dataset.given, display_of(dataset.task)
    y = dataset.y if dataset.classes else None
    every_case = np.arange(dataset.task.num_cases)
    masks = {f"{name}_mask": np.isin(every_case, getattr(dataset, name)) for name in SPLITS}
    found = []
    for part in parts:
        nodes = graph.nodes_in(part)
        x = dataset.edited_x(flips, np.arange(nodes.start, nodes.stop))
        data = Data(features_as_given(x, given.forms), torch.tensor(graph.edge_index(nodes, flips)))
        if given.forms is not None:
            ones = torch.ones(data.num_edges)
            data.update(named_matrices(given.forms.matrices, data.edge_index, ones, len(nodes)))
        if given.extras:
            data.update({key: value.clone() for key, value in given.extras[part].items()})
        for key, value in display.attributes(part, y, {} if dataset.unsplit else masks).items():
            data[key] = torch.tensor(value) if isinstance(value, np.ndarray) else value
        found.append(data)
    return found


def case_to_networkx(dataset: Dataset, target: int, flips: np.ndarray) -> nx.Graph:
    task, display, result = dataset.task, display_of(dataset.task), nx.Graph()
    ids, nodes = _ids(task, target), np.array(task.nodes_of(target))
    for name, x in zip(ids, dataset.edited_x(flips, nodes), strict=True):
        result.add_node(name, x=x)
    for v, label in display.node_labels(target, dataset.y).items():
        result.nodes[ids[v]]["y"] = dataset.class_name(label)
    for key, label in display.graph_labels(target, dataset.y).items():
        result.graph[key] = dataset.class_name(label)
    result.add_edges_from(_edges(task, target, flips))
    return result


def edge_table(task: Task, target: int, flips: np.ndarray) -> pd.DataFrame:
    columns, rows = task.display.edge_rows(_edges(task, target, flips))
    return pd.DataFrame(rows, columns=columns, dtype=None if task.graph.ids is None else object)


def display_of(task: Task) -> Display:
    return task.display(task.graph, task.cases)


def _edges(task: Task, target: int, flips: np.ndarray) -> list[tuple[Any, Any]]:
    """Each edge of a case's edited graph once, in the user's ids."""
    ends = task.graph.edge_index(task.nodes_of(target), flips)
    sources, sinks = _ids(task, target)[ends[:, ends[0] < ends[1]]]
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
