"""Choosing the reader for a file, and the formats that a library reads in one call."""

import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import scipy.sparse as sp

from graphattack_env.data.assemble import Supplied, check_size
from graphattack_env.data.objects import from_networkx, from_scipy
from graphattack_env.data.tables import read_tables
from graphattack_env.data.tu import read_tu

MAX_BYTES = 4 * 10**9  # unpacked
MAX_MARKUP_BYTES = 10**9  # networkx needs many times the file's size in memory


def reader_for(path: Path) -> Callable[..., Supplied]:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if path.is_dir():
        return read_tu
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth", ".pkl", ".pickle", ".gpickle", ".xlsx", ".xls", ".gz", ".json"):
        raise ValueError(
            f"{suffix} files are not read. Use CSV, TSV, GraphML, GML, npz or TU files, or load it "
            "yourself and pass the graph"
        )
    size, limit = (
        path.stat().st_size,
        MAX_MARKUP_BYTES if suffix in (".gml", ".graphml") else MAX_BYTES,
    )
    if suffix in (".zip", ".npz"):
        if not zipfile.is_zipfile(path):
            raise ValueError(f"{path} is damaged, or is not a {suffix} file")
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    if size > limit:
        raise ValueError(f"{path} holds {size:,} bytes; the limit is {limit:,}")
    readers: dict[str, Callable[..., Supplied]] = {
        ".gml": read_gml,
        ".graphml": read_graphml,
        ".npz": read_npz,
        ".zip": read_tu,
    }
    return readers.get(suffix, read_tables)


def read_graphml(
    path: Path,
    label: str | None = None,
    features: Sequence[str] | None = None,
    split: str | None = None,
) -> Supplied:
    try:
        graph = nx.read_graphml(path, force_multigraph=True)
    except (nx.NetworkXError, ParseError, ValueError, KeyError) as error:
        raise ValueError(f"cannot read {path} as GraphML: {error}") from None
    for _, attributes in graph.nodes(data=True):
        attributes.update(graph.graph["node_default"] | attributes)
    return from_networkx(graph, False, label, features, split)


def read_gml(
    path: Path,
    label: str | None = None,
    features: Sequence[str] | None = None,
    split: str | None = None,
) -> Supplied:
    """Nodes are named by their `label` where each has its own, and otherwise by their `id`."""
    try:
        text = path.read_text("utf-8-sig").encode("ascii", "xmlcharrefreplace").decode()
        # Many files repeat edges without declaring it, which networkx would refuse.
        text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1\n", text, count=1)
        graph = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, UnicodeDecodeError) as error:
        raise ValueError(f"cannot read {path} as GML in UTF-8: {error}") from None
    names = dict(graph.nodes(data="label"))
    if label != "label" and len(set(names.values()) - {None}) == len(graph):
        for _, attributes in graph.nodes(data=True):
            del attributes["label"]
        graph = nx.relabel_nodes(graph, names)
    return from_networkx(graph, False, label, features, split)


def read_npz(path: Path) -> Supplied:
    """Nettack's format, or one matrix from `scipy.sparse.save_npz`. Pickled entries stay shut."""
    with np.load(path, allow_pickle=False) as file:

        def matrix(prefix: str) -> Any:
            shape = tuple(file[f"{prefix}_shape"].tolist())
            check_size(shape[0])
            parts = tuple(file[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
            result = sp.csr_array(parts, shape)
            result.check_format(full_check=True)
            return result

        try:
            if "format" in file:
                return from_scipy(sp.load_npz(path))
            x = matrix("attr") if "attr_data" in file else file.get("attr_matrix")
            supplied = from_scipy(matrix("adj"), x, file.get("labels"))
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot read {path} as a Nettack npz file: {error}") from None
    return supplied if supplied.x is None else replace(supplied, x=supplied.x.astype(np.float32))
