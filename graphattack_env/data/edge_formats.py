"""How edge lists differ: networkx's attributes, KONECT's kinds, one direction or both."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from graphattack_env.data.text import Text

NETWORKX_ATTRIBUTES = re.compile(r"[ \t,;]\{('.*)?\} *$", re.MULTILINE)
KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\b")


def without_attributes(file: Text) -> Text:
    """networkx ends each line with a dict of the edge's attributes, whose text is no cell."""
    last_line = file.content.rstrip().rpartition("\n")[2]
    if not NETWORKX_ATTRIBUTES.search(last_line):
        return file
    notes = file.notes
    if "{'" in file.content:  # some dict is not empty
        notes += (f"edge attributes in {file.path.name} not used",)
    return replace(file, content=NETWORKX_ATTRIBUTES.sub("", file.content), notes=notes)


def konect_kind(comments: list[str]) -> str | None:
    """sym, asym or bip, if the comments above a table are KONECT's."""
    found = KONECT.match("\n".join(comments))
    return found[1] if found else None


def as_two_kinds(ids: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids and edges of a bipartite graph, where left 1 and right 1 are two nodes."""
    sources, targets = ids[edges]
    ends = np.concatenate(["left " + sources, "right " + targets])
    positions, sided_ids = pd.factorize(ends)
    return sided_ids, positions.reshape(2, -1)


def has_reverse(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """For each entry (u, v), whether (v, u) is an entry too."""
    u, v = edges
    return np.isin(v * num_nodes + u, u * num_nodes + v)
