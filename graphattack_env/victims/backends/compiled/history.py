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
from graphattack_env.core.walks import Adjacency, degree, flip_count, neighbour, span
from graphattack_env.victims.evolvegcn import WIDTH

SUMMARY, UPDATE, RESET, NEW = range(4)


class Cell(NamedTuple):
    """One layer. `trail[t]` is its clean weights and summaries on the way to snapshot t."""

    trail: np.ndarray
    on_input: np.ndarray
    on_state: np.ndarray
    bias: np.ndarray
    scorer: np.ndarray


class History(NamedTuple):
    graph: Adjacency
    snapshots: np.ndarray  # the first node of each
    x: np.ndarray
    times: np.ndarray  # (cases,): the snapshot that is predicted
    ends: np.ndarray  # (cases, 2): the link's nodes in the snapshot before that


class Scratch(NamedTuple):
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
    scratch: Scratch,
    thread: int,
    layer: int,
    low: int,
    high: int,
) -> int:
    """Write a layer's input for each node of a snapshot that has an edge, and count them."""
    rows, count = scratch.rows[thread], intp(0)
    for v in range(low, high):
        own = degree(graph, flips, v)
        if own and layer:
            _hidden(
                graph,
                x,
                flips,
                scratch.weights[thread, 0],
                v,
                scratch.spare[thread, 0],
                rows[count],
            )
        elif own:
            rows[count] = 0
            _add_input(x, v, own, 1.0, rows[count])
        count += own > 0
    return count


@helper
def _summarise(cell: Cell, scratch: Scratch, thread: int, count: int) -> None:
    rows, scores, best = scratch.rows[thread], scratch.scores[thread], scratch.best[thread]
    gates, inputs = scratch.gates[thread], len(cell.scorer)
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
def _evolve(
    history: History,
    cells: tuple[Cell, Cell],
    scratch: Scratch,
    thread: int,
    time: int,
    flips: np.ndarray,
) -> None:
    """Leave in `scratch.weights` what the model reaches on its way to a snapshot."""
    weights, summary = scratch.weights[thread], scratch.gates[thread, SUMMARY]
    steps = cells[0].trail.shape[1] // 2  # none for a cell that does not read the graph
    for layer in range(2):
        _copy(cells[layer].trail[time, 0], weights[layer])
    moved = 2  # the first layer whose weights have left their clean trail
    for step in range(1, steps + 1):
        snapshot = time - steps + step - 1
        low, high = history.snapshots[snapshot], history.snapshots[snapshot + 1]
        edited = False
        for i in range(len(flips)):
            edited = edited or low <= flips[i, 0] < high
        for layer in range(2):
            cell = cells[layer]
            clean_summary = cell.trail[time, 2 * step - 1]
            clean_weights = cell.trail[time, 2 * step]
            if edited or moved < layer:
                count = _inputs(history.graph, history.x, flips, scratch, thread, layer, low, high)
                _summarise(cell, scratch, thread, count)
                if _differs(summary, clean_summary):
                    moved = min(moved, layer)
            else:
                _copy(clean_summary, summary)
            if moved <= layer:
                _gru(cell, scratch.gates[thread], weights[layer])
            else:
                _copy(clean_weights, weights[layer])


@helper
def _link_queries(
    thread: int,
    start: int,
    stop: int,
    history: History,
    cells: tuple[Cell, Cell],
    scratch: Scratch,
    targets: np.ndarray,
    batch: np.ndarray,
    embeddings: np.ndarray,
) -> None:
    for query in range(start, stop):
        target, flips = targets[query], batch[query][: flip_count(batch[query])]
        _evolve(history, cells, scratch, thread, history.times[target], flips)
        weights, spare = scratch.weights[thread], scratch.spare[thread]
        for end in range(2):
            node, out = history.ends[target, end], embeddings[query, end]
            _embed(history.graph, history.x, flips, weights, node, spare, out)


link_queries = parallel(_link_queries)
