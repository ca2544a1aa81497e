"""A small picture of a case as plain numbers, which a page draws. A thousand take seconds."""

import itertools
from typing import NamedTuple

import numpy as np

from graphattack_env.core.flips import flipped_pairs
from graphattack_env.core.graph import Graph
from graphattack_env.envs.drawing import layout, neighbourhood, node_groups, node_types
from graphattack_env.envs.edge_looks import Line
from graphattack_env.envs.edited_view import EditedView
from graphattack_env.envs.figures import short_text
from graphattack_env.envs.problem import Problem

MOST_NODES = 16
SIZE, BORDER = np.array([440, 320]), 34
RADIUS = 9


class Dot(NamedTuple):
    x: int
    y: int
    colour: str
    is_target: bool
    is_new: bool
    inside: str  # its type
    name: str  # of a target, or of an end of an edit


class Stroke(NamedTuple):
    path: str
    style: str
    has_head: bool


class Sketch(NamedTuple):
    dots: list[Dot]
    strokes: list[Stroke]
    legend: dict[str, str]  # each group's colour


def sketch(problem: Problem, target: int, flips: np.ndarray) -> Sketch:
    view = EditedView.of(problem, target, flips)
    graph, flips = view.dataset.graph, view.flips
    focus = view.display.focus(target, flips)
    nodes = neighbourhood(graph, focus, MOST_NODES)
    lines = _lines(graph, nodes, flips)
    places = _on_the_page(layout(nodes, lines))
    types = node_types(view.dataset, nodes)
    groups = node_groups(view, nodes, types)
    named = {*focus.starred, *flipped_pairs(flips).ravel().tolist(), *flips[:, 0].tolist()}
    dots = [
        Dot(
            x=round(places[v][0]),
            y=round(places[v][1]),
            colour=groups[place].colour,
            is_target=v in focus.starred,
            is_new=v in view.sources,
            inside=types[place][:2] if types else "",
            name=short_text(view.remark(v) or view.name(v)) if v in named else "",
        )
        for place, v in enumerate(nodes)
    ]
    strokes = [_stroke(line, places) for line in lines]
    return Sketch(dots, strokes, {g.name: g.colour for g in sorted(set(groups)) if g.name})


def _lines(graph: Graph, nodes: list[int], flips: np.ndarray) -> list[Line]:
    ways = itertools.permutations if graph.directed else itertools.combinations
    pairs = np.array(list(ways(sorted(nodes), 2)), np.int32).reshape(-1, 2)
    flipped = flipped_pairs(flips) if graph.directed else np.sort(flipped_pairs(flips))
    edited = set(map(tuple, flipped.tolist()))
    lines = []
    for (u, v), is_clean in zip(pairs.tolist(), graph.has_edges(pairs), strict=True):
        if (u, v) in edited:
            lines.append(Line(u, v, "removed" if is_clean else "added", graph.directed, 1.0, ""))
        elif is_clean:
            lines.append(Line(u, v, "kept", graph.directed, 1.0, ""))
    return lines


def _on_the_page(places: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    points = np.array(list(places.values()))
    low, high = points.min(axis=0), points.max(axis=0)
    scale = (SIZE - 2 * BORDER) / np.maximum(high - low, 1)
    return dict(zip(places, SIZE / 2 + (points - (low + high) / 2) * scale, strict=True))


def _stroke(line: Line, places: dict[int, np.ndarray]) -> Stroke:
    """A new edge bends, so that it hides no other. So does an arc, apart from its reverse."""
    start, end = places[line.source], places[line.sink]
    bend = 0.2 if line.style == "added" else 0.1 * line.has_head
    middle = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
    if line.has_head:
        end = end - (RADIUS + 3) * (end - middle) / max(np.linalg.norm(end - middle), 1)
    path = "M{:.0f} {:.0f}Q{:.0f} {:.0f} {:.0f} {:.0f}".format(*start, *middle, *end)
    return Stroke(path, line.style, line.has_head)
