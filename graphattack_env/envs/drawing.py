"""A picture of a case: its neighbourhood, with classes as colours and the edits marked."""

import textwrap
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from graphattack_env.core.features import dense
from graphattack_env.core.flips import flipped_features, is_injection, is_value, touched_nodes
from graphattack_env.core.graph import Graph
from graphattack_env.core.injections import NO_SOURCE
from graphattack_env.core.traits import Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.envs.edge_looks import EDGE_STYLES, Line, draw_line, lines_among, type_names
from graphattack_env.envs.edited_view import EditedView
from graphattack_env.envs.figures import short_text
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.series_drawing import PANELS, draw_outputs
from graphattack_env.tasks.display import Focus

MAX_NODES = 40
NEW_NODE: dict[str, Any] = {"marker": "D", "markersize": 13, "markeredgewidth": 2}
NEUTRAL = "#dfe3e8"
PALETTE = [*colormaps["Set2"](range(8)), *colormaps["Set3"](range(12))]


def draw_case(problem: Problem, target: int, flips: np.ndarray) -> Figure:
    view = EditedView.of(problem, target, flips)
    title = view.display.title(partial(_story, problem, target, flips), view.flips)
    dataset, graph, flips = view.dataset, view.dataset.graph, view.flips
    focus = view.display.focus(target, flips)
    flipped = np.bincount(flipped_features(flips)[:, 0], minlength=graph.num_nodes)
    nodes = neighbourhood(graph, focus, view.display.most_nodes)
    lines, usual_type = lines_among(dataset, nodes, flips)
    places = layout(nodes, lines)

    figure, axes = _figure_for(problem, target, flips)
    axes.set_axis_off()
    axes.margins(0.08)
    types = node_types(dataset, nodes)
    size = 13 if types is None else 17
    for line in lines:
        draw_line(axes, line, places, {v: 11 if v in focus.starred else size / 2 for v in nodes})

    groups = node_groups(view, nodes, types)
    edits = np.array([line[:2] for line in lines if line.style != "kept"], int).reshape(-1, 2)
    for place, v in enumerate(nodes):
        starred, colour = v in focus.starred, groups[place].colour
        look = {"marker": "*", "markersize": 28} if starred else {"marker": "o", "markersize": size}
        look |= NEW_NODE if v in view.sources else {}
        axes.plot(*places[v], color=colour, markeredgecolor="0.25", zorder=3, **look)
        if types is not None:
            text = axes.text(
                *places[v], types[place][:3], size=8, ha="center", va="center_baseline"
            )
            text.set(parse_math=False, zorder=3.5)
        if starred or v in edits or flipped[v]:
            name = short_text(view.name(v))
            name += f" ({short_text(view.remark(v))})" if v in view.sources else ""
            name += f" (features flipped: {flipped[v]})" if flipped[v] else ""
            rise = sum(places[w][1] - places[v][1] for w in edits[(edits == v).any(1)].ravel())
            offset = (0, (-1 if rise > 0 else 1) * (21 if starred else 16))  # away from its edits
            text = axes.annotate(name, places[v], offset, "data", "offset points")
            text.set(
                parse_math=False,
                ha="center",
                va="center",
                zorder=4,
                bbox={"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1},
            )

    keys = {f"{name} edge": Line2D([], [], **EDGE_STYLES[name]) for name in ("added", "removed")}
    if view.sources:
        del keys["removed edge"]
        keys["new node"] = Line2D([], [], color=NEUTRAL, linestyle="", mec="0.25", **NEW_NODE)
    if usual_type:
        keys[f"{short_text(usual_type)}, unless named"] = Line2D([], [], **EDGE_STYLES["kept"])
    for group in sorted(set(groups)):
        if group.name:
            dot = {"marker": "o", "linestyle": "", "markersize": 10, "mec": "0.25"}
            keys[group.name] = Line2D([], [], color=group.colour, **dot)  # type: ignore[arg-type]
    legend = axes.figure.legend(keys.values(), keys, loc="outside right center", frameon=False)
    for entry in legend.get_texts():
        entry.set_parse_math(False)
    title += f" (nearest {len(nodes)} nodes)" if len(nodes) >= view.display.most_nodes else ""
    axes.set_title(textwrap.fill(title, 72), parse_math=False)
    return figure


def _figure_for(problem: Problem, target: int, flips: np.ndarray) -> tuple[Figure, Any]:
    """With the axes for the graph. Below them, a series has the model's outputs over time."""
    if problem.task.name not in PANELS:
        figure = Figure(figsize=(8, 5.6), dpi=100, layout="constrained")
        return figure, figure.subplots()
    figure = Figure(figsize=(8, 7.6), dpi=100, layout="constrained")
    places = figure.add_gridspec(2, height_ratios=(4, 3))
    above, below = (figure.add_subfigure(places[row]) for row in range(2))
    draw_outputs(below.subplots(), problem, target, flips)
    return figure, above.subplots()


def node_types(dataset: Dataset, nodes: list[int]) -> list[str] | None:
    names = dataset.given.node_types
    return type_names(dense(dataset.x[nodes]), names) if names else None


class _Group(NamedTuple):
    number: int
    name: str  # in the legend

    @property
    def colour(self) -> str:
        return to_hex(PALETTE[self.number % len(PALETTE)]) if self.name else NEUTRAL


def node_groups(view: EditedView, nodes: list[int], types: list[str] | None) -> list[_Group]:
    """Nodes are coloured by their predicted class where they have one, and otherwise by type.

    A new node has the colour of the one that it copies.
    """
    problem, display, origins = view.problem, view.display, list(map(view.origin, nodes))
    has_classes = Trait.CLASSES in problem.threat.traits
    if types is not None and not (has_classes and Trait.NODE_LABELS in problem.task.traits):
        order = sorted(set(types))
        return [_Group(order.index(name), short_text(name)) for name in types]
    numbers = display.colours(view.target, origins, problem.predictions) if has_classes else None
    if numbers is None:
        return [_Group(0, "")] * len(nodes)

    def class_name(index: int) -> str:
        return short_text(problem.goal.named(index))

    groups = [
        _Group(number, display.colour_name(number, class_name)) for number in numbers.tolist()
    ]
    return [
        _Group(0, "") if v == NO_SOURCE else one for v, one in zip(origins, groups, strict=True)
    ]


def layout(nodes: list[int], lines: list[Line]) -> dict[int, np.ndarray]:
    picture = nx.Graph()
    picture.add_nodes_from(nodes)
    for line in lines:
        if line.source != line.sink:
            picture.add_edge(line.source, line.sink, length=1 if line.style == "kept" else 1.3)
    start = nx.spring_layout(picture, seed=0)
    distances = dict(nx.shortest_path_length(picture, weight="length"))
    apart = 1 + max(max(row.values()) for row in distances.values())  # for two components
    distances = {u: {v: distances[u].get(v, apart) for v in nodes} for u in nodes}
    return nx.kamada_kawai_layout(picture, dist=distances, pos=start) if len(nodes) > 2 else start


def neighbourhood(graph: Graph, focus: Focus, most: int) -> list[int]:
    """The nodes in focus and those of its edits, then the nodes nearest to them."""
    edited = touched_nodes(focus.flips).ravel().tolist()
    shown = dict.fromkeys([*focus.others, *focus.starred, *edited[: 2 * MAX_NODES]])
    for _ in range(focus.hops):
        rows = [graph.neighbours(v)[:MAX_NODES].tolist() for v in shown]
        # In turns, so that one hub does not fill the picture.
        for _, v in sorted((rank, v) for row in rows for rank, v in enumerate(row)):
            if len(shown) < most:
                shown[v] = None
    return list(shown)


def _story(problem: Problem, target: int, flips: np.ndarray) -> str:
    task, goal = problem.task, problem.goal
    story = f"{task.display.case_title(task.labels, task.case_id(target), short_text)}: "
    story += f"predicted {short_text(goal.named(problem.predictions[target]))}"
    if len(flips):
        after = short_text(goal.named(goal.predict(problem.scorer.plain(target, flips))))
        count = np.count_nonzero(~is_value(flips))
        noun = "injected edge" if is_injection(flips).any() else "edit"
        story += f" before, {after} after {count} {noun}{'s' * int(count > 1)}"
    return story
