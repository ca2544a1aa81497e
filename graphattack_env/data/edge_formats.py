"""What is particular to the edge lists of KONECT and of networkx."""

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
    notes = [f"edge attributes in {file.path.name} not used"] if "{'" in file.content else []
    content = NETWORKX_ATTRIBUTES.sub("", file.content)
    return replace(file, content=content, notes=(*file.notes, *notes))


def konect_kind(comments: list[str]) -> str | None:
    """sym, asym or bip, if the comments above a table are KONECT's."""
    found = KONECT.match("\n".join(comments))
    return found[1] if found else None


def as_two_kinds(ids: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids and edges of a bipartite graph, where left 1 and right 1 are two nodes."""
    ends = np.concatenate(["left " + ids[edges[0]], "right " + ids[edges[1]]])
    codes, sided = pd.factorize(ends)
    return sided, codes.reshape(2, -1)
