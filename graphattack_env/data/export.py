"""Graphs, clean or attacked, in the forms that other tools read."""

import re
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from graphattack_env.core.dataset import SPLITS, Dataset
from graphattack_env.core.graph import Graph, as_flips
from graphattack_env.core.storage import atomic
from graphattack_env.data.tensors import features_as_given, named_matrices

FORMULA = re.compile(r"(?![+-][\d.]+$)'*[=+\-@\t\r]")


def to_pyg(dataset: Dataset) -> Data | list[Data]:
    """The clean graph as a `Data` with its masks, or graphs or snapshots as a list of them."""
    if dataset.graph.task == "link":
        return _snapshots(dataset, range(dataset.graph.num_nodes), as_flips())
    if dataset.graph.task == "node":
        return case_to_pyg(dataset, 0, as_flips())
    return [case_to_pyg(dataset, case, as_flips()) for case in range(dataset.graph.num_cases)]


def _snapshots(dataset: Dataset, span: range, flips: np.ndarray) -> list[Data]:
    graph, found = dataset.graph, []
    for part in range(graph.part_of(span.start), graph.part_of(span.stop)):
        start, stop = graph.adjacency.parts[part : part + 2]
        edges = torch.tensor(dataset.snapshot(part, flips))
        names = [graph.node_id(0, v)[1] for v in range(start, stop)]
        x = features_as_given(dataset.x[start:stop], dataset.given.forms)
        found.append(Data(x, edges, node_ids=names, snapshot=part))
    return found


def case_to_pyg(dataset: Dataset, target: int, flips: np.ndarray) -> Any:
    graph, nodes = dataset.graph, dataset.graph.nodes_of(target)
    if graph.task == "link":
        return _snapshots(dataset, nodes, flips)
    given = dataset.given
    data = Data(
        x=features_as_given(dataset.edited_x(flips, np.array(nodes)), given.forms),
        edge_index=torch.tensor(dataset.edge_index(target, flips)),
    )
    if given.forms is not None:
        ones = torch.ones(data.num_edges)
        data.update(named_matrices(given.forms.matrices, data.edge_index, ones, len(nodes)))
    if given.extras:
        extras = given.extras[target if graph.task == "graph" else 0]
        data.update({key: value.clone() for key, value in extras.items()})
    if dataset.classes:
        data.y = torch.tensor(dataset.y if graph.task == "node" else dataset.y[[target]])
    if graph.ids is not None:
        data.node_ids = _ids(graph, target).tolist()
    for split in SPLITS if graph.task == "node" and not dataset.unsplit else ():
        data[f"{split}_mask"] = torch.tensor(np.isin(nodes, getattr(dataset, split)))
    return data


def case_to_networkx(dataset: Dataset, target: int, flips: np.ndarray) -> nx.Graph:
    graph, result = dataset.graph, nx.Graph()
    nodes = np.array(graph.nodes_of(target))
    features = dataset.edited_x(flips, nodes)
    for v, name, x in zip(nodes, _ids(graph, target), features, strict=True):
        result.add_node(name, x=x)
        if graph.task == "node" and dataset.y[v] >= 0:
            result.nodes[name]["y"] = dataset.class_name(dataset.y[v])
    if graph.task == "graph":
        result.graph["y"] = dataset.class_name(dataset.y[target])
    result.add_edges_from(zip(*_ends(graph, target, flips), strict=True))
    return result


def edge_table(graph: Graph, target: int, flips: np.ndarray) -> pd.DataFrame:
    sources, targets = _ends(graph, target, flips)
    if graph.task != "link":
        return pd.DataFrame({"source": sources, "target": targets})
    rows = [(*u, v[1]) for u, v in zip(sources, targets, strict=True)]
    return pd.DataFrame(rows, columns=["snapshot", "source", "target"], dtype=object)


def _ends(graph: Graph, target: int, flips: np.ndarray) -> np.ndarray:
    edges = graph.edge_index(target, flips)
    return _ids(graph, target)[edges[:, edges[0] < edges[1]]]


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    with atomic(path) as draft:
        table.map(as_text).to_csv(draft, index=False)


def _ids(graph: Graph, target: int) -> np.ndarray:
    nodes = graph.nodes_of(target)
    return np.arange(len(nodes)) if graph.ids is None else graph.ids[nodes.start : nodes.stop]
