"""The graph that the victim of a series has learnt, as networkx and as a picture."""

from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.figures import save_figure, short_text
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.tasks.series import VariableTask

POSITIVE, NEGATIVE = "#0b5fa5", "#c4161c"
MOST_NAMED, MOST_ARROWS = 60, 60  # sensors and arcs


def learned_graph(env: Any) -> nx.DiGraph:
    """The victim's graph between the sensors, with a `weight` on each arc."""
    return _as_networkx(problem_of(env))


def plot_learned_graph(env: Any, path: str | Path | None = None) -> Figure:
    """Draw that graph, and save the picture if given a path."""
    figure = draw_graph(problem_of(env))
    if path is not None:
        save_figure(figure, path)
    return figure


def _as_networkx(problem: Problem) -> nx.DiGraph:
    if problem.dataset.given.series is None:
        raise Mismatch("only a victim in SeriesEdgeFlip-v0 has a graph of its own; use ga.to_pyg")
    arcs, names = problem.dataset.graph.arcs, problem.task.node_names()
    graph = nx.empty_graph(names, nx.DiGraph)
    for (u, v), weight in zip(arcs.ends.T, arcs.values[WEIGHT].tolist(), strict=True):
        graph.add_edge(names[u], names[v], weight=weight)
    return graph


def draw_graph(problem: Problem) -> Figure:
    """With arrows if the arcs are few, and otherwise as its matrix."""
    graph = _as_networkx(problem)
    figure = Figure(figsize=(8, 6.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    has_few = len(graph) <= MOST_NAMED and graph.number_of_edges() <= MOST_ARROWS
    (_draw_arrows if has_few else _draw_matrix)(axes, graph)
    nodes = "variables" if isinstance(problem.task, VariableTask) else "sensors"
    counts = f"{graph.number_of_edges():,} arcs between {len(graph):,} {nodes}"
    victim, data = map(short_text, (problem.victim.name, problem.dataset.name))
    axes.set_title(f"The graph of {victim} on {data}: {counts}", parse_math=False)
    return figure


def _draw_arrows(axes: Any, graph: nx.DiGraph) -> None:
    places = nx.circular_layout(graph)
    weights = np.array([weight for *_, weight in graph.edges(data="weight")])
    nx.draw_networkx_nodes(graph, places, ax=axes, node_color="#dfe3e8", edgecolors="0.25")
    nx.draw_networkx_edges(
        graph,
        places,
        ax=axes,
        width=(0.5 + 2.5 * np.abs(weights) / np.abs(weights).max(initial=1e-30)).tolist(),
        edge_color=np.where(weights < 0, NEGATIVE, POSITIVE).tolist(),
        connectionstyle="arc3,rad=0.12",
        arrowsize=14,
    )
    for name, place in places.items():
        axes.text(
            *1.15 * place, short_text(name), ha="center", va="center", size=9, parse_math=False
        )
    if (weights < 0).any():
        keys = [Line2D([], [], color=colour) for colour in (POSITIVE, NEGATIVE)]
        axes.figure.legend(keys, ["positive", "negative"], loc="outside lower right", frameon=False)
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.25, 1.25), aspect="equal")
    axes.set_axis_off()


def _draw_matrix(axes: Any, graph: nx.DiGraph) -> None:
    matrix = nx.to_numpy_array(graph)
    largest = np.abs(matrix).max(initial=1e-30)
    image = axes.imshow(matrix, "RdBu", vmin=-largest, vmax=largest, interpolation="nearest")
    axes.figure.colorbar(image, label="weight", shrink=0.7)
    axes.set(xlabel="the arc ends at", ylabel="the arc starts at")
    if len(graph) <= MOST_NAMED:
        names, text = list(map(short_text, graph)), {"size": 7, "parse_math": False}
        axes.set_xticks(range(len(names)), names, rotation=90, **text)
        axes.set_yticks(range(len(names)), names, **text)
