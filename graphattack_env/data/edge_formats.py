"""How edge lists differ: networkx's attributes and KONECT's kinds."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from graphattack_env.data.text import Text

NETWORKX_ATTRIBUTES = re.compile(r"[ \t,;]\{('.*)?\} *$", re.MULTILINE)
NETWORKX_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([-+.\de]+)")
LEFT, RIGHT = "left ", "right "
KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\b")


def without_attributes(file: Text) -> Text:
    """networkx ends each line with a dict of the edge's attributes, whose text is no cell.

    If any has a weight, the weights become a last column.
    """
    last_line = file.content.rstrip().rpartition("\n")[2]
    if not NETWORKX_ATTRIBUTES.search(last_line):
        return file
    notes, has_weights = file.notes, NETWORKX_WEIGHT.search(file.content) is not None
    if re.search(r"'(?!weight')\w+':", file.content):
        notes += (f"edge attributes in {file.path.name} not used",)

    def as_cell(attributes: re.Match[str]) -> str:
        separator, weight = attributes[0][0], NETWORKX_WEIGHT.search(attributes[0])
        return separator + (weight[1] if weight else "1") if has_weights else ""

    content = NETWORKX_ATTRIBUTES.sub(as_cell, file.content)
    return replace(file, content=content, notes=notes)


def konect_kind(comments: list[str]) -> str | None:
    """sym, asym or bip, if the comments above a table are KONECT's."""
    found = KONECT.match("\n".join(comments))
    return found[1] if found else None


def as_two_kinds(ids: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids and edges of a bipartite graph, where left 1 and right 1 are two nodes."""
    sources, targets = ids[edges]
    ends = np.concatenate([LEFT + sources, RIGHT + targets])
    positions, sided_ids = pd.factorize(ends)
    return sided_ids, positions.reshape(2, -1)


def two_kinds(ids: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The left nodes and the right ones, if these are the ids of a bipartite graph."""
    if ids is None or not all(str(name).startswith((LEFT, RIGHT)) for name in ids):
        return None
    is_left = np.array([name.startswith(LEFT) for name in ids])
    return np.flatnonzero(is_left), np.flatnonzero(~is_left)
