"""A picture of a case: its neighbourhood, with classes as colours and the edits marked."""

from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from graphattack_env.core.graph import Graph
from graphattack_env.core.storage import atomic
from graphattack_env.envs.problem import Problem

MAX_NODES = 40
EDGE_STYLES = {
    "kept": {"color": "0.78", "linewidth": 1.0, "zorder": 1},
    "added": {"color": "#0b7a3b", "linewidth": 3.0, "zorder": 2},
    "removed": {"color": "#c4161c", "linewidth": 3.0, "linestyle": (0, (1.5, 1)), "zorder": 2},
}
PALETTE = [*colormaps["Set2"](range(8)), *colormaps["Set3"](range(12))]


def draw_case(problem: Problem, target: int, flips: np.ndarray) -> Figure:
    dataset, graph = problem.dataset, problem.dataset.graph
    of_nodes = graph.task == "node"
    title = _title(problem, target, flips)
    if problem.threat.whole and len(flips):  # show the node with the most edits, and those edits
        target = int(np.bincount(flips[flips < graph.num_nodes]).argmax())
    flipped = np.bincount(graph.featural(flips)[:, 0], minlength=graph.num_nodes)
    flips = graph.structural(flips)
    own = flips[(flips == target).any(axis=1)] if problem.threat.whole else flips
    nodes = _neighbourhood(graph, target, [*own.ravel().tolist(), *flipped.nonzero()[0].tolist()])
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
    groups = problem.victim.clean[nodes if of_nodes else [target] * len(nodes)].argmax(axis=1)
    groups = graph.part_of(nodes) if graph.task == "link" else groups
    edited = set(flips.ravel().tolist())
    for v, label in zip(nodes, groups, strict=True):
        starred = v in graph.centres(target)
        look = {"marker": "*", "markersize": 28} if starred else {"marker": "o", "markersize": 13}
        axes.plot(*places[v], color=_colour(label), markeredgecolor="0.25", zorder=3, **look)  # type: ignore[arg-type]
        if starred or v in edited or flipped[v]:
            name = graph.node_id(target, v)
            name = _short(name[1] if graph.task == "link" else name)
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
        name = f"predicted {_short(dataset.class_name(label))}"
        keys[f"snapshot {label}" if graph.task == "link" else name] = dot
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


def _neighbourhood(graph: Graph, target: int, ends: list[int]) -> list[int]:
    """The target and the ends of the edits, then the nodes nearest to them."""
    everything = graph.nodes_of(target)
    if graph.task == "graph" and len(everything) <= MAX_NODES:
        return list(everything)
    centres = graph.centres(target)
    if graph.task == "link":  # in the latest snapshot, and in those with edits
        centres = centres[np.isin(graph.part_of(centres), graph.part_of([centres[-1], *ends]))]
    centre = centres.tolist() or ([] if ends else [everything.start])
    shown = dict.fromkeys([*centre, *ends[: 2 * MAX_NODES]])
    for _ in range(MAX_NODES if graph.task == "graph" else 2):
        rows = [graph.neighbours(v)[:MAX_NODES].tolist() for v in shown]
        # In turns, so that one hub does not fill the picture.
        for _, v in sorted((rank, v) for row in rows for rank, v in enumerate(row)):
            if len(shown) < MAX_NODES:
                shown[v] = None
    return list(shown)


def _title(problem: Problem, target: int, flips: np.ndarray) -> str:
    dataset, graph, victim = problem.dataset, problem.dataset.graph, problem.scorer
    if problem.threat.whole:
        return f"{len(flips):,} edits: around the node with the most"
    title = f"{graph.task.title()} {_short(graph.case_id(target))}: "
    title += f"predicted {_short(dataset.class_name(victim.clean[target].argmax()))}"
    if len(flips):
        after = _short(dataset.class_name(victim.plain(target, flips).argmax()))
        title += f" before, {after} after {len(flips)} edit{'s' * (len(flips) > 1)}"
    return title


def _colour(label: int) -> str:
    return to_hex(PALETTE[label % len(PALETTE)])


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= 24 else f"{text[:23]}…"
