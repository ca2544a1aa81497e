"""Kernels that answer whole queries from the clean rows and the flips."""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, intp
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import (
    Adjacency,
    clean_degree,
    clean_neighbour,
    degree,
    flip_count,
    grow,
    has_edge,
    pair,
)
from graphattack_env.victims.backends.compiled.lanes import (
    LANES,
    axpy,
    load,
    maximum,
    plus,
    store,
    zeros,
)
from graphattack_env.victims.backends.compiled.program import MAX, MEAN, SYMMETRIC, Program
from graphattack_env.victims.backends.compiled.update import Rows, finish, update


class Compiled(NamedTuple):
    program: Program
    graph: Adjacency
    parts: np.ndarray
    clean: np.ndarray  # the rows of the clean graph


class Scratch(NamedTuple):
    """Each array has one entry a thread."""

    fresh: np.ndarray
    buffers: np.ndarray
    sets: np.ndarray


@helper
def _touch(
    program: Program,
    graph: Adjacency,
    flips: np.ndarray,
    clean: np.ndarray,
    fresh: np.ndarray,
    changed: NodeSet,
) -> int:
    """Mark the ends of the flips as changed, give them first records, and count them."""
    for i in range(len(flips)):
        for v in pair(flips, i):
            add(changed, v)
    layer = program.layers[0]
    for slot in range(size(changed)):
        v = member(changed, slot)
        before, after = clean_degree(graph, v) + 1, degree(graph, flips, v) + 1
        ratio = math.sqrt(before / after) if layer.kind == SYMMETRIC else 1.0
        for j in range(0, layer.stop, LANES):
            record = axpy(ratio, load(clean[v], j), zeros())
            if len(program.per_degree):
                shift = math.log(after / before)
                shift = shift / math.sqrt(after) if layer.kind == SYMMETRIC else shift
                record = axpy(shift, load(program.per_degree, j), record)
            store(fresh[slot], j, record)
    return size(changed)


@helper
def _spread(graph: Adjacency, changed: NodeSet, needed: NodeSet, count: int) -> None:
    """Mark those of the first `count` needed nodes that have a changed neighbour."""
    for slot in range(size(changed)):
        u = member(changed, slot)
        if clean_degree(graph, u) <= 4 * count:
            for i in range(clean_degree(graph, u)):
                v = clean_neighbour(graph, u, i)
                if 0 <= position(needed, v) < count:
                    add(changed, v)
        else:
            for i in range(count):
                if has_edge(graph, member(needed, i), u):
                    add(changed, member(needed, i))


@helper
def _node_queries(
    thread: int,
    start: int,
    stop: int,
    model: Compiled,
    scratch: Scratch,
    targets: np.ndarray,
    batch: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Recompute a node at a layer only if the flips changed it and the target needs it."""
    program, graph, _, clean = model
    fresh, buffers, sets = scratch.fresh[thread], scratch.buffers[thread], scratch.sets[thread]
    needed, changed, rings = sets[0], sets[1], buffers[2].view(np.int32)
    layers, output = len(program.layers), program.layers[-1].stop
    for query in range(start, stop):
        target, flips = targets[query], batch[query][: flip_count(batch[query])]
        add(needed, target)
        ring, rings[0] = intp(0), 1
        for hops in range(1, layers):
            ring = grow(graph, flips, needed, ring, len(graph.indptr))
            rings[hops] = size(needed)
        touched = _touch(program, graph, flips, clean, fresh, changed)
        for depth in range(layers):
            rows = Rows(clean, fresh, changed, size(changed))
            count = intp(rings[layers - 1 - depth])  # of the nodes that this layer must serve
            if depth > 0 or program.layers[0].kind == SYMMETRIC:
                _spread(graph, changed, needed, count)
            for slot in range(size(changed)):
                v = member(changed, slot)
                if 0 <= position(needed, v) < count:
                    own = flips if slot < touched else flips[:0]
                    update(program, depth, graph, own, rows, v, buffers, fresh[slot])
        slot = position(changed, target)
        for c in range(logits.shape[1]):
            logits[query, c] = clean[target, output + c] if slot < 0 else fresh[slot, output + c]
        clear(needed)
        clear(changed)


@helper
def _graph_queries(
    thread: int,
    start: int,
    stop: int,
    model: Compiled,
    scratch: Scratch,
    targets: np.ndarray,
    batch: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Run each small graph whole from its first records, which are all that `clean` holds."""
    program, graph, parts, clean = model
    fresh, buffers, sets = scratch.fresh[thread], scratch.buffers[thread], scratch.sets[thread]
    changed, readout = sets[0], program.layers[-1]
    for query in range(start, stop):
        flips = batch[query][: flip_count(batch[query])]
        touched = _touch(program, graph, flips, clean, fresh, changed)
        for v in range(parts[targets[query]], parts[targets[query] + 1]):
            add(changed, v)
        count = size(changed)
        for depth in range(len(program.layers) - 1):
            rows = Rows(clean, fresh, changed, count if depth else touched)
            for slot in range(count):
                own = flips if slot < touched else flips[:0]
                update(
                    program, depth, graph, own, rows, member(changed, slot), buffers, fresh[slot]
                )
        for j in range(0, readout.width, LANES):
            pooled = load(fresh[0], readout.start + j)
            for slot in range(1, count):
                value = load(fresh[slot], readout.start + j)
                pooled = maximum(pooled, value) if readout.kind == MAX else plus(pooled, value)
            store(buffers[0], j, axpy(1 / count if readout.kind == MEAN else 1.0, pooled, zeros()))
        finish(program, readout, buffers, np.float64(1), fresh[0])
        for c in range(logits.shape[1]):
            logits[query, c] = fresh[0, readout.stop + c]
        clear(changed)


@helper
def _fill_layer(
    thread: int,
    start: int,
    stop: int,
    model: Compiled,
    scratch: Scratch,
    no_flips: np.ndarray,
    depth: int,
) -> None:
    """Compute one layer of the clean rows."""
    program, graph, _, clean = model
    rows = Rows(clean, clean, scratch.sets[thread, 0], intp(0))
    for v in range(start, stop):
        update(program, depth, graph, no_flips, rows, v, scratch.buffers[thread], clean[v])


node_queries = parallel(_node_queries)
graph_queries = parallel(_graph_queries)
fill_layer = parallel(_fill_layer)
