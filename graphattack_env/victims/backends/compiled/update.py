"""Kernels that compute one layer for one node. See `program` for records and rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline
from graphattack_env.core.nodeset import NodeSet, position
from graphattack_env.core.walks import Adjacency, neighbour, span
from graphattack_env.victims.backends.compiled.lanes import (
    LANES,
    axpy,
    load,
    maximum,
    plus,
    store,
    zeros,
)
from graphattack_env.victims.backends.compiled.program import (
    ATTENTION,
    ELU,
    MEAN,
    OWN_TERM,
    RELU,
    STEM_TERM,
    SYMMETRIC,
    Program,
)


class Rows(NamedTuple):
    """Where to read a node's record: the first `known` members of `changed` have fresh ones."""

    clean: np.ndarray  # (nodes, width)
    fresh: np.ndarray  # (changed nodes, width), by position in `changed`
    changed: NodeSet
    known: int


@inline
def read(rows: Rows, v: int, column: int) -> Any:
    slot = position(rows.changed, v)
    if 0 <= slot < rows.known:
        return load(rows.fresh, slot * rows.fresh.shape[1] + column)
    return load(rows.clean, v * rows.clean.shape[1] + column)


@inline
def _score(rows: Rows, v: int, column: int) -> float:
    slot = position(rows.changed, v)
    return rows.fresh[slot, column] if 0 <= slot < rows.known else rows.clean[v, column]


@inline
def _activate(act: int, vector: np.ndarray, width: int) -> None:
    if act == RELU:
        for j in range(0, width, LANES):
            store(vector, j, maximum(load(vector, j), zeros()))
    elif act == ELU:
        for j in range(width):
            if vector[j] < 0:
                vector[j] = math.expm1(vector[j])


@inline
def _dense(step: Any, parameters: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    stride = step.outputs
    for j in range(0, stride, LANES):
        a, b, c, d = load(parameters, step.bias + j), zeros(), zeros(), zeros()
        for i in range(step.inputs >> 2):  # four sums, so that no addition waits for the last
            k = 4 * i
            at = step.weight + k * stride + j
            a = axpy(vector[k], load(parameters, at), a)
            b = axpy(vector[k + 1], load(parameters, at + stride), b)
            c = axpy(vector[k + 2], load(parameters, at + 2 * stride), c)
            d = axpy(vector[k + 3], load(parameters, at + 3 * stride), d)
        store(out, j, plus(plus(a, b), plus(c, d)))
    _activate(step.act, out, stride)


@inline
def finish(
    program: Program, layer: Any, buffers: np.ndarray, scale: float, row: np.ndarray
) -> None:
    """Run the layer's steps on `buffers[0]` and write the result, scaled, after its record."""
    vector, spare, width = buffers[0], buffers[1], layer.width
    _activate(layer.act, vector, width)
    for i in range(layer.first_step, layer.last_step):
        step = program.steps[i]
        _dense(step, program.parameters, vector, spare)
        vector, spare, width = spare, vector, step.outputs
    for j in range(0, width, LANES):
        store(row, layer.stop + j, axpy(scale, load(vector, j), zeros()))


@helper
def _attend(
    program: Program,
    layer: Any,
    graph: Adjacency,
    flips: np.ndarray,
    rows: Rows,
    v: int,
    out: np.ndarray,
) -> None:
    each, entries = layer.width // layer.heads, span(graph, flips, v)
    for head in range(layer.heads):
        column, first = layer.start + layer.width + head, head * each
        own = _score(rows, v, column + layer.heads)
        peak, total = np.float32(-np.inf), np.float32(0)
        for j in range(first, first + each, LANES):
            store(out, j, zeros())
        for summing in range(2):  # find the largest score, then sum with it taken off
            for i in range(entries + 1):
                u = neighbour(graph, flips, v, i) if i < entries else v
                if u < 0:
                    continue
                score = np.float32(_score(rows, u, column) + own)
                score = score if score > 0 else score * layer.slope
                if not summing:
                    peak = max(peak, score)
                    continue
                weight = np.exp(score - peak)
                total += weight
                for j in range(first, first + each, LANES):
                    store(out, j, axpy(weight, read(rows, u, layer.start + j), load(out, j)))
        for j in range(first, first + each, LANES):
            store(out, j, axpy(1 / total, load(out, j), load(program.parameters, layer.bias + j)))


@helper
def update(
    program: Program,
    depth: int,
    graph: Adjacency,
    flips: np.ndarray,
    rows: Rows,
    v: int,
    buffers: np.ndarray,
    row: np.ndarray,
) -> None:
    """Compute layer `depth` for node v into `row`. Only the flips that touch v matter."""
    layer, out = program.layers[depth], buffers[0]
    scale = 1.0
    if layer.kind == ATTENTION:
        _attend(program, layer, graph, flips, rows, v, out)
    for j in range(0, 0 if layer.kind == ATTENTION else layer.width, LANES):
        total, count = axpy(layer.self_weight, read(rows, v, layer.start + j), zeros()), 0
        for i in range(span(graph, flips, v)):
            u = neighbour(graph, flips, v, i)
            if u >= 0:
                total = plus(total, read(rows, u, layer.start + j))
                count += 1
        rest = load(program.parameters, layer.bias + j)
        if layer.term == OWN_TERM:
            rest = plus(rest, read(rows, v, layer.start + layer.width + j))
        elif layer.term == STEM_TERM:
            rest = plus(rest, load(rows.clean[v], layer.width + j))
        if layer.kind == SYMMETRIC:
            scale = 1 / math.sqrt(count + 1)
        store(out, j, axpy(1 / max(count, 1) if layer.kind == MEAN else scale, total, rest))
    # A GCN's message carries its sender's half of the normalisation.
    sends = depth + 1 < len(program.layers) and program.layers[depth + 1].kind == SYMMETRIC
    finish(program, layer, buffers, scale if sends else 1.0, row)
