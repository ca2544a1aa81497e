"""GraphML and GML, which networkx reads."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx

from graphattack_env.data.objects import from_networkx
from graphattack_env.data.supplied import Supplied
from graphattack_env.data.text import read_bytes, read_text, shortened

MAX_MARKUP_BYTES = 10**9  # networkx needs many times the file's size in memory


def read_graphml(
    path: Path,
    label: str | None = None,
    features: Sequence[str] | None = None,
    split: str | None = None,
    weight: str | None = None,
    edge_features: Sequence[str] | None = None,
) -> Supplied:
    data = read_bytes(path, MAX_MARKUP_BYTES)  # XML declares its own encoding
    try:
        graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    except (nx.NetworkXError, ParseError, ValueError, LookupError) as error:
        raise ValueError(f"cannot read {path} as GraphML: {shortened(error)}") from None
    for _, attributes in graph.nodes(data=True):
        for name, default in graph.graph["node_default"].items():
            attributes.setdefault(name, default)
    for *_, attributes in graph.edges(data=True):
        for name, default in graph.graph["edge_default"].items():
            attributes.setdefault(name, default)
    return from_networkx(
        graph, False, label, features, split, weight=weight, edge_features=edge_features
    )


def read_gml(
    path: Path,
    label: str | None = None,
    features: Sequence[str] | None = None,
    split: str | None = None,
    weight: str | None = None,
    edge_features: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Supplied:
    """Nodes are named by their `label` where each has its own, and otherwise by their `id`."""
    file = read_text(path, encoding, MAX_MARKUP_BYTES)
    text = file.content.encode("ascii", "xmlcharrefreplace").decode()  # GML is ASCII
    # Many files repeat edges without declaring it, which networkx would refuse.
    text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1\n", text, count=1)
    try:
        graph = nx.parse_gml(text, label=None)
    except nx.NetworkXError as error:
        raise ValueError(f"cannot read {path} as GML: {shortened(error)}") from None
    names = dict(graph.nodes(data="label"))
    each_has_own_name = len(set(names.values()) - {None}) == len(graph)
    if each_has_own_name and label != "label":
        for _, attributes in graph.nodes(data=True):
            del attributes["label"]
        graph = nx.relabel_nodes(graph, names)
    supplied = from_networkx(
        graph, False, label, features, split, weight=weight, edge_features=edge_features
    )
    return replace(supplied, notes=(*file.notes, *supplied.notes))
