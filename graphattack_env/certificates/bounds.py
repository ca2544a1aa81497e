"""Upper bounds on a case's outputs over all graphs of one branch.

A node has a record for each number k of further flips at its own edges. It is the hull over the
ways to split k into removals and additions. Each way fixes the node's degree, so means and a GCN's
normalisation need no relaxing. The sum of the messages is bounded, column by column, by

- the present neighbours' messages, if they have no flip of their own;
- less the smallest that may be removed, plus the largest that may be added;
- plus the largest rises that further flips can give the present ones. A flip has two ends, so
  there are twice as many rises as the budget has flips left for others.

With no flip left to make, each interval is the model's own value and its rounding error.
"""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.certificates.intervals import ABOVE, BELOW, SIZE, Tables
from graphattack_env.certificates.region import FIXED, Region
from graphattack_env.core.jit import helper, inline
from graphattack_env.victims.backends.compiled.program import ELU, MAX, MEAN, RELU, SYMMETRIC

UNSEEN = -1
REMOVED, ADDED, RISES = range(3)  # rows of `Scratch.largest`
TOTAL, OFFER, PEAK, VALUE, SPARE = range(5)  # rows of `Scratch.vectors`
NODE = np.dtype([(name, "i8") for name in ("hops", "degree", "removable", "addable")])


class Model(NamedTuple):
    tables: Tables
    first: np.ndarray  # (nodes, width): the first records, before any effect of the degree
    per_degree: np.ndarray
    pools: bool


class Branch(NamedTuple):
    """All graphs that have the flips made so far, and up to `left` of those from `start` on."""

    is_made: np.ndarray
    start: int
    left: int


class Scratch(NamedTuple):
    nodes: np.ndarray  # NODE: each as the branch has it
    queue: np.ndarray  # the nodes that matter to the branch, nearest first
    records: np.ndarray  # (2, nodes, budget + 1, widest): those read by even and odd layers
    largest: np.ndarray  # (3, 2 * budget + 1, widest)
    vectors: np.ndarray  # (5, widest)
    outputs: np.ndarray  # (widest,)

    @classmethod
    def sized(cls, nodes: int, budget: int, widest: int) -> "Scratch":
        states = np.zeros(nodes, NODE)
        states["hops"] = UNSEEN
        return cls(
            nodes=states,
            queue=np.empty(nodes, np.int64),
            records=np.empty((2, nodes, budget + 1, widest)),
            largest=np.empty((3, 2 * budget + 1, widest)),
            vectors=np.empty((5, widest)),
            outputs=np.empty(widest),
        )


@inline
def _is_open(region: Region, branch: Branch, entry: int) -> bool:
    return branch.left > 0 and region.flips[entry] >= branch.start


@inline
def _is_present(region: Region, branch: Branch, entry: int) -> bool:
    flip = region.flips[entry]
    return region.is_clean[entry] != (flip != FIXED and branch.is_made[flip])


@inline
def _open_flips(scratch: Scratch, v: int) -> int:
    return scratch.nodes[v].removable + scratch.nodes[v].addable


@inline
def _fill(vector: np.ndarray, width: int, value: float) -> None:
    for j in range(width):
        vector[j] = value


@inline
def _explore(region: Region, branch: Branch, scratch: Scratch, depth: int) -> tuple[int, int]:
    """Queue the nodes within `depth` hops. Returns their count, and that of their entries."""
    nodes, queue, count, done, entries = scratch.nodes, scratch.queue, 0, 0, 0
    for root in region.roots:
        nodes[root].hops, queue[count] = 0, root
        count += 1
    while done < count:
        v = queue[done]
        node = nodes[v]
        node.degree, node.removable, node.addable = region.degrees[v], 0, 0
        for entry in range(region.starts[v], region.starts[v + 1]):
            is_present, u = _is_present(region, branch, entry), region.neighbours[entry]
            node.degree += int(is_present) - int(region.is_clean[entry])
            if _is_open(region, branch, entry):
                node.removable += is_present
                node.addable += not is_present
            elif not is_present:
                continue
            if node.hops < depth and nodes[u].hops == UNSEEN:
                nodes[u].hops, queue[count] = node.hops + 1, u
                count += 1
        done, entries = done + 1, entries + region.starts[v + 1] - region.starts[v]
    return count, entries


@inline
def _keep_largest(largest: np.ndarray, count: int, most: int, offer: np.ndarray, width: int) -> int:
    """Rows 1 to `count` hold each column's largest values, in falling order. `offer` is spent."""
    for rank in range(1, count + 1):
        row = largest[rank]
        for j in range(width):
            row[j], offer[j] = max(row[j], offer[j]), min(row[j], offer[j])
    if count == most:
        return count
    for j in range(width):
        largest[count + 1, j] = offer[j]
    return count + 1


@inline
def _accumulate(largest: np.ndarray, count: int, width: int) -> None:
    """Row k becomes the sum of the k largest."""
    _fill(largest[0], width, 0.0)
    for rank in range(count):
        for j in range(width):
            largest[rank + 1, j] += largest[rank, j]


@inline
def _gather(
    region: Region, branch: Branch, scratch: Scratch, records: np.ndarray, v: int, width: int
) -> tuple[int, int]:
    """Fill `largest` and the total for a node. Returns the count of rises, and the work done."""
    largest, vectors, left = scratch.largest, scratch.vectors, branch.left
    total, offer, peak = vectors[TOTAL], vectors[OFFER], vectors[PEAK]
    removed = added = rises = work = 0
    _fill(total, width, 0.0)
    for entry in range(region.starts[v], region.starts[v + 1]):
        u, is_open = region.neighbours[entry], _is_open(region, branch, entry)
        if _is_present(region, branch, entry):
            for j in range(width):
                peak[j], offer[j] = records[u, 0, j], -records[u, 0, j]
                total[j] += peak[j]
            if is_open:
                removed = _keep_largest(largest[REMOVED], removed, left, offer, width)
            for k in range(1, min(left, _open_flips(scratch, u) - is_open) + 1):
                for j in range(width):
                    offer[j] = max(records[u, k, j] - peak[j], 0.0)
                    peak[j] += offer[j]
                rises = _keep_largest(largest[RISES], rises, 2 * left, offer, width)
                work += 1 + rises
            work += 1 + removed
        elif is_open:
            _fill(offer, width, -np.inf)
            for k in range(1, min(left, _open_flips(scratch, u)) + 1):  # this flip is one of them
                for j in range(width):
                    offer[j] = max(offer[j], records[u, k, j])
            added = _keep_largest(largest[ADDED], added, left, offer, width)
            work += 1 + 2 * added
    _accumulate(largest[REMOVED], removed, width)
    _accumulate(largest[ADDED], added, width)
    _accumulate(largest[RISES], rises, width)
    return rises, work * width


@inline
def _activate(vector: np.ndarray, width: int, act: int) -> None:
    """Both functions rise, so they map the ends of an interval to those of its image."""
    for j in range(0, width, 2):
        high, low = vector[j], -vector[j + 1]
        if act == RELU:
            high, low = max(high, 0.0), max(low, 0.0)
        elif act == ELU:
            high, low = high if high > 0 else math.expm1(high), low if low > 0 else math.expm1(low)
        vector[j], vector[j + 1] = high, -low


@inline
def _finish(tables: Tables, depth: int, value: np.ndarray, spare: np.ndarray) -> tuple[int, int]:
    """From a layer's sum to its result, in place. Returns its width, and the work done."""
    layer = tables.layers[depth]
    width = work = layer.width
    for j in range(width):
        value[j] += tables.layer_biases[depth, j]
    _activate(value, width, layer.act)
    for number in range(layer.first_step, layer.last_step):
        step = tables.steps[number]
        width = step.width
        _fill(spare, width, 0.0)
        for i in range(step.inputs):
            above, below, weights = value[2 * i], value[2 * i + 1], tables.weights[number, i]
            if above == 0 and below == 0:
                continue
            size = max(above, below)
            for j in range(width):
                bound = above * weights[ABOVE, j] + below * weights[BELOW, j]
                spare[j] += bound + size * weights[SIZE, j]
        for j in range(width):
            value[j] = spare[j] + tables.biases[number, j]
        _activate(value, width, step.act)
        work += 2 * step.inputs * width
    return width, work


@inline
def _widen(tables: Tables, depth: int, record: np.ndarray, value: np.ndarray, degree: int) -> None:
    """Make a record for the layer at that depth hold the value of a node with this degree."""
    layer = tables.layers[depth]
    scale = 1 / math.sqrt(degree + 1) if layer.kind == SYMMETRIC else 1.0
    for j in range(layer.width):
        record[j] = max(record[j], scale * value[j])
    for j in range(layer.width, 2 * layer.width):
        record[j] = max(record[j], value[j])


@inline
def _start(model: Model, branch: Branch, scratch: Scratch, v: int) -> int:
    """Write a node's first records, and return the work done."""
    node, value, width = scratch.nodes[v], scratch.vectors[VALUE], model.first.shape[1]
    records, work = scratch.records[0, v], 0
    for k in range(min(branch.left, _open_flips(scratch, v)) + 1):
        _fill(records[k], width, -np.inf)
        for removals in range(max(0, k - node.addable), min(k, node.removable) + 1):
            degree = node.degree + k - 2 * removals
            logarithm = math.log1p(degree)
            for j in range(width):
                value[j] = model.first[v, j] + logarithm * model.per_degree[j]
            _widen(model.tables, 0, records[k], value, degree)
            work += 2 * width
    return work


@inline
def _update(
    tables: Tables, region: Region, branch: Branch, scratch: Scratch, depth: int, v: int
) -> int:
    """Run one layer for a node, and return the work done."""
    layer, node, largest = tables.layers[depth], scratch.nodes[v], scratch.largest
    before, after = scratch.records[depth % 2], scratch.records[1 - depth % 2]
    total, value, width = scratch.vectors[TOTAL], scratch.vectors[VALUE], layer.width
    is_last = depth == len(tables.layers) - 1
    rises, work = _gather(region, branch, scratch, before, v, width)
    for k in range(min(branch.left, _open_flips(scratch, v)) + 1):
        rise = largest[RISES, min(rises, 2 * (branch.left - k))]
        _fill(after[v, k], after.shape[2], -np.inf)
        for removals in range(max(0, k - node.addable), min(k, node.removable) + 1):
            degree = node.degree + k - 2 * removals
            share, own_share = 1.0 if degree else 0.0, 1.0
            if layer.kind == MEAN:
                share /= max(degree, 1)
            elif layer.kind == SYMMETRIC:
                share, own_share = share / math.sqrt(degree + 1), 1 / (degree + 1)
            removed, added = largest[REMOVED, removals], largest[ADDED, k - removals]
            for j in range(width):
                messages = total[j] + removed[j] + added[j] + rise[j]
                value[j] = share * messages + own_share * before[v, k, width + j]
            outputs, steps = _finish(tables, depth, value, scratch.vectors[SPARE])
            work += steps + 4 * width
            if not is_last:
                _widen(tables, depth + 1, after[v, k], value, degree)
            for j in range(outputs if is_last else 0):
                scratch.outputs[j] = max(scratch.outputs[j], value[j])
    return work


@inline
def _pool(tables: Tables, branch: Branch, scratch: Scratch, count: int) -> None:
    depth = len(tables.layers) - 1
    layer, records, value = tables.layers[depth], scratch.records[depth % 2], scratch.outputs
    for j in range(layer.width):
        for v in range(count):
            bound = records[v, 0, j]
            for k in range(1, min(branch.left, _open_flips(scratch, v)) + 1):
                bound = max(bound, records[v, k, j])
            if v == 0:
                value[j] = bound
            elif layer.kind != MAX:
                value[j] += bound
            else:  # minus a maximum is the minimum of the negatives
                value[j] = min(value[j], bound) if j % 2 else max(value[j], bound)
        if layer.kind == MEAN:
            value[j] /= count
    _finish(tables, depth, value, scratch.vectors[SPARE])


@helper
def find_bounds(model: Model, region: Region, branch: Branch, scratch: Scratch) -> int:
    """Write `scratch.outputs`, and return the work done, in about as many multiplications."""
    layers = len(model.tables.layers) - model.pools
    count, entries = _explore(region, branch, scratch, layers)
    work = 16 * entries
    _fill(scratch.outputs, len(scratch.outputs), -np.inf)
    for v in scratch.queue[:count]:
        work += _start(model, branch, scratch, v)
    for depth in range(layers):
        for v in scratch.queue[:count]:
            if scratch.nodes[v].hops < layers - depth:
                work += _update(model.tables, region, branch, scratch, depth, v)
    if model.pools:
        _pool(model.tables, branch, scratch, count)
    for v in scratch.queue[:count]:
        scratch.nodes[v].hops = UNSEEN
    return work
