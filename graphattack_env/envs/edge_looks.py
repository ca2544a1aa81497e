"""The edges of a picture: which are edited, and what direction, weight and type each has."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.patches import FancyArrowPatch
from matplotlib.transforms import ScaledTranslation

from graphattack_env.core.arcs import NEW, WEIGHT, EditedArcs, Values
from graphattack_env.core.flips import no_flips
from graphattack_env.data.dataset import Dataset

EDGE_STYLES: dict[str, dict[str, Any]] = {
    "kept": {"color": "0.7", "linewidth": 1.0, "zorder": 1},
    "added": {"color": "#0b7a3b", "linewidth": 3.0, "zorder": 2},
    "removed": {"color": "#c4161c", "linewidth": 3.0, "linestyle": (0, (1.5, 1)), "zorder": 2},
}
TYPE_KEYS = ("edge_type", "edge_attr")


class Line(NamedTuple):
    source: int
    sink: int
    style: str
    has_head: bool
    thickness: float  # a multiple of its style's
    text: str


def type_names(rows: np.ndarray, names: tuple[str, ...]) -> list[str] | None:
    """The type of each row of features, from its first one-hot columns or a code in its first."""
    table = rows.reshape(len(rows), -1)
    block = table[:, : len(names)] if names else table
    if block.shape[1] > 1 and np.isin(block, (0, 1)).all() and (block.sum(axis=1) == 1).all():
        codes = block.argmax(axis=1)
    elif (names or table.shape[1] == 1) and not (table[:, 0] % 1).any():
        codes = table[:, 0].astype(int)
    else:
        return None
    return [names[code] if 0 <= code < len(names) else f"type {code}" for code in codes.tolist()]


def lines_among(dataset: Dataset, nodes: list[int], flips: np.ndarray) -> tuple[list[Line], str]:
    """Those of the clean graph and the new ones, and the type of edge that goes without a text."""
    graph = dataset.graph
    parts = graph.part_of([min(nodes), max(nodes)])
    case = range(graph.parts[parts[0]], graph.parts[parts[1] + 1])
    clean, edited = (
        arcs.taking(np.isin(arcs.ends, nodes).all(axis=0))
        for arcs in (graph.edited_arcs(case, no_flips()), graph.edited_arcs(case, flips))
    )
    new = edited.taking(edited.ids == NEW)
    arcs = EditedArcs(np.hstack([clean.ends, new.ends]), np.append(clean.ids, new.ids))
    if not len(arcs.ids):
        return [], ""
    styles = np.where(np.isin(arcs.ids, edited.ids), "kept", "removed")
    table = pd.DataFrame({"source": arcs.ends[0], "sink": arcs.ends[1]})
    table["style"] = np.where(arcs.ids == NEW, "added", styles)
    table = table.assign(**_looks(dataset, graph.values_of(arcs), arcs.ids == NEW))
    usual = table.type.mode()[0]
    merged = table.groupby(["source", "sink", "style"], sort=False).agg(
        copies=("type", "size"), weight=("weight", "sum"), type=("type", "first")
    )
    heaviest, lines = merged.weight.abs().max() or 1, []
    weights_vary = WEIGHT in graph.value_keys and merged.weight.nunique() > 1
    for (source, sink, style), (copies, weight, kind) in merged.iterrows():
        reverse = (sink, source, style)
        is_mutual = reverse in merged.index and tuple(merged.loc[reverse]) == (copies, weight, kind)
        if is_mutual and source > sink and not graph.directed:
            continue
        words = [kind] if kind != usual or style != "kept" else []
        words += [f"weight {weight:.3g}"] * (WEIGHT in graph.value_keys and style != "kept")
        words += [f"×{copies}"] * (copies > 1)  # noqa: RUF001
        is_weighed = weights_vary and style == "kept"
        thickness = 0.4 + 3 * abs(weight) / heaviest if is_weighed else 1.0
        has_head = graph.directed or not is_mutual
        lines.append(Line(source, sink, style, has_head, thickness, " ".join(filter(None, words))))
    return lines, usual


def _looks(dataset: Dataset, values: Values, is_new: np.ndarray) -> dict[str, Any]:
    key = next((key for key in TYPE_KEYS if key in values), None)
    types = None if key is None else type_names(values[key], dataset.given.edge_types)
    if types is not None and key in dataset.graph.unknown_keys:
        types = np.where(is_new, "", types).tolist()
    weights = values[WEIGHT].reshape(len(is_new), -1)[:, 0] if WEIGHT in values else 1.0
    return {"type": types or "", "weight": weights}


def draw_line(axes: Any, line: Line, places: dict[int, np.ndarray], rims: dict[int, float]) -> None:
    """`rims` has the radius of each node's marker, in points."""
    style, start, end = EDGE_STYLES[line.style], places[line.source], places[line.sink]
    style = style | {"linewidth": style["linewidth"] * line.thickness}
    # A new edge bends, so that it hides no other. So does an arc, to stand apart from its reverse.
    bend = 0.25 if line.style == "added" else 0.1 * line.has_head
    if line.source == line.sink:
        ring = {"marker": "o", "markerfacecolor": "none", "markersize": 13}
        offset = axes.transData + _points(axes, rims[line.source])
        axes.plot(*start, **style, **ring, transform=offset)
    else:
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>" if line.has_head else "-",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=11 if line.style == "kept" else 18,
            shrinkA=0,
            shrinkB=rims[line.sink] if line.has_head else 0,
            **style,
        )
        axes.add_patch(arrow)
    if line.text:
        middle = (start + end) / 2 + bend / 2 * (end - start)[::-1] * [1, -1]
        box = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 0.5}
        colour = "0.35" if line.style == "kept" else style["color"]
        text = axes.text(*middle, line.text, color=colour, size=8, bbox=box, zorder=2.5)
        text.set(ha="center", va="center", parse_math=False)


def _points(axes: Any, distance: float) -> ScaledTranslation:
    """A shift up and to the right."""
    return ScaledTranslation(distance / 72, distance / 72, axes.figure.dpi_scale_trans)
