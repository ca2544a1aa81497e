"""A picture of a case: its neighbourhood, with classes as colours and the edits marked."""

from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from graphattack_env.core.flips import flipped_features, flipped_pairs, touched_nodes
from graphattack_env.core.graph import Graph
from graphattack_env.core.storage import atomic
from graphattack_env.envs.problem import Problem
from graphattack_env.tasks.display import Focus

MAX_NODES = 40
EDGE_STYLES = {
    "kept": {"color": "0.78", "linewidth": 1.0, "zorder": 1},
    "added": {"color": "#0b7a3b", "linewidth": 3.0, "zorder": 2},
    "removed": {"color": "#c4161c", "linewidth": 3.0, "linestyle": (0, (1.5, 1)), "zorder": 2},
}
PALETTE = [*colormaps["Set2"](range(8)), *colormaps["Set3"](range(12))]


def draw_case(problem: Problem, target: int, flips: np.ndarray) -> Figure:
    dataset, task, graph = problem.dataset, problem.task, problem.dataset.graph
    display = task.display(graph, task.cases)
    title = display.title(lambda: _story(problem, target, flips), flips)
    focus = display.focus(target, flips)
    flipped = np.bincount(flipped_features(flips)[:, 0], minlength=graph.num_nodes)
    nodes = _neighbourhood(graph, focus)
    flips = flipped_pairs(flips)
    flips = flips[np.isin(flips, nodes).all(axis=1)]
    picture = nx.Graph()
    picture.add_nodes_from(nodes)
    edges = graph.rows(np.array(nodes))
    picture.add_edges_from(edges[:, np.isin(edges[1], nodes)].T.tolist(), style="kept")
    for u, v in flips.tolist():
        picture.add_edge(u, v, style="removed" if graph.has_edge(u, v) else "added", length=1.3)
    start = nx.spring_layout(picture, seed=0)
    joined = nx.is_connected(picture)
    places = nx.kamada_kawai_layout(picture, pos=start, weight="length") if joined else start

    figure = Figure(figsize=(8, 5.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    axes.margins(0.08)
    for u, v, style in picture.edges(data="style"):
        along = np.linspace(0, 1, 20)[:, None]  # a new edge bends, so that it hides no other
        bend = (style == "added") * along * (1 - along) * (places[v] - places[u])[::-1] * [-1, 1]
        line = places[u] + along * (places[v] - places[u]) + bend
        axes.plot(*line.T, **EDGE_STYLES[style])  # type: ignore[arg-type]
    groups = display.colours(target, nodes, problem.predictions)
    edited = set(flips.ravel().tolist())
    for v, label in zip(nodes, groups, strict=True):
        starred = v in focus.starred
        look = {"marker": "*", "markersize": 28} if starred else {"marker": "o", "markersize": 13}
        axes.plot(*places[v], color=_colour(label), markeredgecolor="0.25", zorder=3, **look)  # type: ignore[arg-type]
        if starred or v in edited or flipped[v]:
            name = _short(display.node_name(task.node_id(target, v)))
            name += f" (features flipped: {flipped[v]})" if flipped[v] else ""
            rise = sum(places[w][1] - places[v][1] for w in flips[(flips == v).any(1)].ravel())
            offset = (0, (-1 if rise > 0 else 1) * (21 if starred else 16))  # away from its edits
            text = axes.annotate(name, places[v], offset, "data", "offset points")
            text.set(
                parse_math=False,
                ha="center",
                va="center",
                zorder=4,
                bbox={"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1},
            )

    keys = {f"{name} edge": Line2D([], [], **EDGE_STYLES[name]) for name in ("added", "removed")}  # type: ignore[arg-type]
    for label in np.unique(groups):
        dot = Line2D(
            [], [], marker="o", linestyle="", color=_colour(label), markersize=10, mec="0.25"
        )
        keys[display.colour_name(label, lambda index: _short(dataset.class_name(index)))] = dot
    legend = figure.legend(keys.values(), keys, loc="outside right center", frameon=False)
    for entry in legend.get_texts():
        entry.set_parse_math(False)
    title += f" (nearest {len(nodes)} nodes)" if len(nodes) >= MAX_NODES else ""
    axes.set_title(title, parse_math=False)
    return figure


def to_rgb(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def save_figure(figure: Figure, path: str | Path) -> None:
    with atomic(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:] or "png")


def _neighbourhood(graph: Graph, focus: Focus) -> list[int]:
    """The nodes in focus and those of its edits, then the nodes nearest to them."""
    edited = touched_nodes(focus.flips).ravel().tolist()
    shown = dict.fromkeys([*focus.others, *focus.starred, *edited[: 2 * MAX_NODES]])
    for _ in range(focus.hops):
        rows = [graph.neighbours(v)[:MAX_NODES].tolist() for v in shown]
        # In turns, so that one hub does not fill the picture.
        for _, v in sorted((rank, v) for row in rows for rank, v in enumerate(row)):
            if len(shown) < MAX_NODES:
                shown[v] = None
    return list(shown)


def _story(problem: Problem, target: int, flips: np.ndarray) -> str:
    task, class_name = problem.task, problem.dataset.class_name
    story = f"{task.labels.title()} {_short(task.case_id(target))}: "
    story += f"predicted {_short(class_name(problem.predictions[target]))}"
    if len(flips):
        after = _short(class_name(problem.goal.predict(problem.scorer.plain(target, flips))))
        story += f" before, {after} after {len(flips)} edit{'s' * (len(flips) > 1)}"
    return story


def _colour(label: int) -> str:
    return to_hex(PALETTE[label % len(PALETTE)])


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= 24 else f"{text[:23]}…"
