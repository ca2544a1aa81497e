"""Kernels that answer queries about links from the clean weights and the flips.

Version H makes a summary again only where its input has changed, and steps a GRU only once a
summary has. Then, like the other models, it needs the two hops around the link in the last
snapshot. All is in float64, like the model: rounding could otherwise reorder a summary's nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import Adjacency, centre, degree, flip_count, neighbour, span

WIDTH = 16  # of both layers
SUMMARY, UPDATE, RESET, NEW = range(4)


class Cell(NamedTuple):
    """One layer. `trail[t]` is its clean weights and summaries on the way to snapshot t."""

    trail: np.ndarray
    on_input: np.ndarray
    on_state: np.ndarray
    bias: np.ndarray
    scorer: np.ndarray


class Room(NamedTuple):
    """Each array has one entry a thread."""

    weights: np.ndarray  # (2 layers, inputs, WIDTH)
    gates: np.ndarray  # (4, inputs, WIDTH)
    rows: np.ndarray  # (nodes of a snapshot, inputs): each active node's input to a layer
    scores: np.ndarray  # (WIDTH,), with `best`: the leading rows so far
    best: np.ndarray
    spare: np.ndarray  # (2, inputs)


@inline
def _add_product(out: np.ndarray, row: np.ndarray, matrix: np.ndarray, inputs: int) -> None:
    for k in range(inputs):
        if row[k] != 0:
            value = row[k]
            for j in range(WIDTH):
                out[j] += value * matrix[k, j]


@inline
def _add_input(x: np.ndarray, v: int, count: int, scale: float, out: np.ndarray) -> None:
    for k in range(x.shape[1]):
        out[k] += scale * x[v, k]
    out[min(x.shape[1] + count, len(out) - 1)] += scale


@helper
def _hidden(
    graph: Adjacency,
    x: np.ndarray,
    flips: np.ndarray,
    weight: np.ndarray,
    v: int,
    mixed: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the first layer's output for node v."""
    own, entries = degree(graph, flips, v), span(graph, flips, v)
    mixed[:], out[:WIDTH] = 0, 0
    for i in range(entries + 1):
        u = neighbour(graph, flips, v, i) if i < entries else v
        if u >= 0:
            count = degree(graph, flips, u)
            _add_input(x, u, count, 1 / math.sqrt((own + 1) * (count + 1)), mixed)
    _add_product(out, mixed, weight, len(mixed))
    for j in range(WIDTH):
        out[j] = max(out[j], 0)


@helper
def _embed(
    graph: Adjacency,
    x: np.ndarray,
    flips: np.ndarray,
    weights: np.ndarray,
    v: int,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the second layer's output for node v."""
    own, entries, hidden = degree(graph, flips, v), span(graph, flips, v), spare[1]
    out[:] = 0
    for i in range(entries + 1):
        u = neighbour(graph, flips, v, i) if i < entries else v
        if u >= 0:
            _hidden(graph, x, flips, weights[0], u, spare[0], hidden)
            scale = 1 / math.sqrt((own + 1) * (degree(graph, flips, u) + 1))
            for j in range(WIDTH):
                hidden[j] *= scale
            _add_product(out, hidden, weights[1], intp(WIDTH))


@inline
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(source)):
        for j in range(WIDTH):
            out[k, j] = source[k, j]


@inline
def _differs(found: np.ndarray, clean: np.ndarray) -> bool:
    most = 0.0
    for k in range(len(clean)):
        for j in range(WIDTH):
            most = max(most, abs(found[k, j] - clean[k, j]))
    return most > 1e-12


@helper
def _inputs(
    graph: Adjacency,
    x: np.ndarray,
    flips: np.ndarray,
    room: Room,
    thread: int,
    layer: int,
    low: int,
    high: int,
) -> int:
    """Write a layer's input for each node of a snapshot that has an edge, and count them."""
    rows, count = room.rows[thread], intp(0)
    for v in range(low, high):
        own = degree(graph, flips, v)
        if own and layer:
            _hidden(graph, x, flips, room.weights[thread, 0], v, room.spare[thread, 0], rows[count])
        elif own:
            rows[count] = 0
            _add_input(x, v, own, 1.0, rows[count])
        count += own > 0
    return count


@helper
def _summarise(cell: Cell, room: Room, thread: int, count: int) -> None:
    rows, scores, best = room.rows[thread], room.scores[thread], room.best[thread]
    gates, inputs = room.gates[thread], len(cell.scorer)
    scores[:] = -np.inf
    for r in range(count):
        score, place = 0.0, WIDTH
        for k in range(inputs):
            score += rows[r, k] * cell.scorer[k]
        while place > 0 and score > scores[place - 1]:
            place -= 1
        for j in range(WIDTH - 1, place - 1, -1):
            scores[j], best[j] = (scores[j - 1], best[j - 1]) if j > place else (score, r)
    for j in range(WIDTH):
        squashed = math.tanh(scores[j])
        for k in range(inputs):
            gates[SUMMARY, k, j] = rows[best[j], k] * squashed if j < count else 0


@helper
def _gru(cell: Cell, gates: np.ndarray, weight: np.ndarray) -> None:
    inputs = len(cell.scorer)
    for gate in range(UPDATE, NEW + 1):
        for k in range(inputs):
            out = gates[gate, k]
            for j in range(WIDTH):
                out[j] = cell.bias[gate - 1, k, j]
            _add_product(out, cell.on_input[gate - 1, k], gates[SUMMARY], inputs)
            state = gates[RESET] if gate == NEW else weight
            _add_product(out, cell.on_state[gate - 1, k], state, inputs)
            for j in range(WIDTH):
                value = 1 / (1 + math.exp(-2 * out[j] if gate == NEW else -out[j]))
                out[j] = value * weight[k, j] if gate == RESET else value
    for k in range(inputs):
        for j in range(WIDTH):
            weight[k, j] += gates[UPDATE, k, j] * (2 * gates[NEW, k, j] - 1 - weight[k, j])


@helper
def _link_queries(
    thread: int,
    start: int,
    stop: int,
    graph: Adjacency,
    x: np.ndarray,
    cells: tuple[Cell, Cell],
    room: Room,
    targets: np.ndarray,
    batch: np.ndarray,
    embeddings: np.ndarray,
) -> None:
    weights, steps = room.weights[thread], cells[0].trail.shape[1] // 2
    for query in range(start, stop):
        target, flips = targets[query], batch[query][: flip_count(batch[query])]
        future = np.searchsorted(graph.parts, graph.links[target, 1], "right") - 1
        moved = 2  # the first layer whose weights have left their clean trail
        for step in range(steps + 1):
            low, high = graph.parts[future - steps + step - 1], graph.parts[future - steps + step]
            edited = False
            for i in range(len(flips) if step else 0):
                edited = edited or low <= flips[i, 0] < high
            for layer in range(2):
                cell, summary = cells[layer], room.gates[thread, SUMMARY]
                clean = cell.trail[future, max(2 * step - 1, 0)]
                if edited or moved < layer:
                    count = _inputs(graph, x, flips, room, thread, layer, low, high)
                    _summarise(cell, room, thread, count)
                    moved = min(moved, layer) if _differs(summary, clean) else moved
                else:
                    _copy(clean, summary)
                if moved <= layer:
                    _gru(cell, room.gates[thread], weights[layer])
                else:
                    _copy(cell.trail[future, 2 * step], weights[layer])
        for end in range(2):
            own_end, out = centre(graph, target, end), embeddings[query, end]
            _embed(graph, x, flips, weights, own_end, room.spare[thread], out)


link_queries = parallel(_link_queries)
