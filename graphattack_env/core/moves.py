"""Kernels that list the legal moves, pick by pick.

A flip is picked as (a, b), where a is within the radius. A rewiring is picked as (a, b, c): it
removes (a, b) and adds (a, c). The kernels use the workspace's sets under the names below.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp, kernel
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.rules import ANYWHERE, Rules
from graphattack_env.core.walks import (
    Adjacency,
    ball,
    clean_degree,
    clean_neighbour,
    grow,
    is_flipped,
    is_target_pair,
    neighbour,
    other_end,
    part_range,
    span,
    within,
)

SHOWN, PICKS, THIRDS, TAKEN, SEEN, SPARE = range(6)


class Scene(NamedTuple):
    """One case part of the way through an attack. `sets[SHOWN]` starts with the near nodes."""

    rules: Rules
    target: int
    flips: np.ndarray
    sets: np.ndarray
    near: int  # how many members of `sets[SHOWN]` are within the radius
    windowed: bool  # whether moves must stay among the members of `sets[SHOWN]`


@inline
def is_near(scene: Scene, v: int) -> bool:
    return scene.rules.radius == ANYWHERE or 0 <= position(scene.sets[SHOWN], v) < scene.near


@inline
def _in_reach(scene: Scene, a: int, v: int) -> bool:
    if scene.windowed and position(scene.sets[SHOWN], v) < 0:
        return False
    if is_target_pair(scene.rules.graph, scene.target, a, v):
        return False
    return is_near(scene, a) or is_near(scene, v)


@helper
def _stays_joined(
    graph: Adjacency, flips: np.ndarray, a: int, b: int, c: int, spare: NodeSet
) -> bool:
    """Whether b still reaches a or c once it has lost its edge to a."""
    add(spare, b)
    index = 0
    while index < size(spare) and position(spare, a) < 0 and position(spare, c) < 0:
        v = member(spare, index)
        for i in range(span(graph, flips, v)):
            u = neighbour(graph, flips, v, i)
            if u >= 0 and (v != b or u != a):
                add(spare, u)
        index += 1
    joined = position(spare, a) >= 0 or position(spare, c) >= 0
    clear(spare)
    return joined


@inline
def _mark_taken(scene: Scene, a: int) -> None:
    """Mark the nodes to which a cannot get a new edge."""
    graph, taken = scene.rules.graph, scene.sets[TAKEN]
    add(taken, a)
    for i in range(clean_degree(graph, a)):
        add(taken, clean_neighbour(graph, a, i))
    for i in range(len(scene.flips)):
        v = other_end(scene.flips, i, a)
        if v >= 0:
            add(taken, v)


@inline
def _offer_new(scene: Scene, a: int, b: int, out: NodeSet) -> int:
    """Add b to `out` if a may get an edge to it, and return the size of `out`."""
    if position(scene.sets[TAKEN], b) < 0 and _in_reach(scene, a, b):
        add(out, b)
    return size(out)


@helper
def _offer_within_hops(scene: Scene, a: int, out: NodeSet, limit: int) -> None:
    """Search outwards from a, no further than it takes to fill `out`."""
    graph, seen = scene.rules.graph, scene.sets[SEEN]
    add(seen, a)
    index = 0
    for _ in range(scene.rules.hops):
        ring = size(seen)
        while index < ring and size(out) < limit:
            v = member(seen, index)
            for i in range(clean_degree(graph, v)):
                b = clean_neighbour(graph, v, i)
                if add(seen, b) and _offer_new(scene, a, b, out) >= limit:
                    break
            index += 1
        if ring == size(seen) or size(out) >= limit:
            break
    clear(seen)


@helper
def _flip_partners(scene: Scene, a: int, out: NodeSet, limit: int) -> None:
    rules, flips, sets = scene.rules, scene.flips, scene.sets
    graph = rules.graph
    for i in range(clean_degree(graph, a) if rules.remove else 0):
        b = clean_neighbour(graph, a, i)
        if not _in_reach(scene, a, b) or is_flipped(flips, a, b):
            continue
        if not rules.keep_components or _stays_joined(graph, flips, a, b, a, sets[SPARE]):
            add(out, b)
            if size(out) >= limit:
                return
    if not rules.add:
        return
    _mark_taken(scene, a)
    low, high = part_range(graph, scene.target, a)
    if rules.hops == ANYWHERE:
        for i in range(size(sets[SHOWN]) if scene.windowed else high - low):
            b = member(sets[SHOWN], i) if scene.windowed else low + i
            if low <= b < high and _offer_new(scene, a, b, out) >= limit:
                break
    else:
        _offer_within_hops(scene, a, out, limit)
    clear(sets[TAKEN])


@helper
def _may_be_third(scene: Scene, a: int, b: int, c: int) -> bool:
    rules, flips, spare = scene.rules, scene.flips, scene.sets[SPARE]
    if not _in_reach(scene, a, c):
        return False
    surely_close = rules.hops == ANYWHERE or (rules.hops >= 2 and len(flips) == 0)
    if not surely_close and not within(rules.graph, flips[:0], a, c, rules.hops, spare):
        return False
    return not rules.keep_components or _stays_joined(rules.graph, flips, a, b, c, spare)


@helper
def _thirds(scene: Scene, a: int, b: int, out: NodeSet, limit: int) -> None:
    graph, flips, taken = scene.rules.graph, scene.flips, scene.sets[TAKEN]
    _mark_taken(scene, a)
    for i in range(span(graph, flips, a)):
        via = neighbour(graph, flips, a, i)
        for j in range(span(graph, flips, via) if via >= 0 else 0):
            c = neighbour(graph, flips, via, j)
            if c >= 0 and add(taken, c) and _may_be_third(scene, a, b, c):
                add(out, c)
                if size(out) >= limit:
                    clear(taken)
                    return
    clear(taken)


@helper
def _seconds(scene: Scene, a: int, out: NodeSet, limit: int) -> None:
    graph, thirds = scene.rules.graph, scene.sets[THIRDS]
    for i in range(clean_degree(graph, a)):
        b = clean_neighbour(graph, a, i)
        if not _in_reach(scene, a, b) or is_flipped(scene.flips, a, b):
            continue
        # Only the rule on components makes the third node depend on the second.
        if scene.rules.keep_components or size(out) == 0:
            _thirds(scene, a, b, thirds, size(thirds) + 1)
            possible = size(thirds) > 0
            clear(thirds)
            if not possible and scene.rules.keep_components:
                continue
            if not possible:
                return
        add(out, b)
        if size(out) >= limit:
            return


@inline
def next_picks(scene: Scene, a: int, b: int, out: NodeSet, limit: int) -> None:
    """Fill `out` with up to `limit` nodes that can follow pick a, or picks a and b if b >= 0."""
    if b >= 0:
        _thirds(scene, a, b, out, limit)
    elif scene.rules.rewire:
        _seconds(scene, a, out, limit)
    elif is_near(scene, a):
        _flip_partners(scene, a, out, limit)


@helper
def moves_from(scene: Scene, a: int, out: np.ndarray) -> int:
    """Count the moves that start at a, and write them to `out` unless it is empty."""
    picks, thirds = scene.sets[PICKS], scene.sets[THIRDS]
    unlimited, nobody = len(scene.rules.graph.indptr), intp(-1)
    next_picks(scene, a, nobody, picks, unlimited)
    count = 0
    for i in range(size(picks)):
        b = member(picks, i)
        if not scene.rules.rewire:
            if a < b or not is_near(scene, b):  # between two near nodes, list one direction
                if len(out):
                    out[count, 0, 0], out[count, 0, 1] = a, b
                count += 1
            continue
        if i == 0 or scene.rules.keep_components:
            clear(thirds)
            next_picks(scene, a, b, thirds, unlimited)
        for j in range(size(thirds) if len(out) else 0):
            out[count + j, 0, 0], out[count + j, 0, 1] = a, b
            out[count + j, 1, 0], out[count + j, 1, 1] = a, member(thirds, j)
        count += size(thirds)
    clear(picks)
    clear(thirds)
    return count


@helper
def _show_near(rules: Rules, target: int, clean: np.ndarray, shown: NodeSet) -> int:
    if rules.radius != ANYWHERE:
        ball(rules.graph, clean, shown, target, rules.radius)
    return size(shown)


@kernel
def first_picks(
    rules: Rules, target: int, flips: np.ndarray, sets: np.ndarray, out: np.ndarray
) -> int:
    """Write the nodes at which a move might start, for a threat with a radius, and count them."""
    shown = sets[SHOWN]
    _show_near(rules, target, flips[:0], shown)
    if rules.rewire:  # a node just outside may move its edge from one near node to another
        grow(rules.graph, flips[:0], shown, intp(0), len(out))
    count = size(shown)
    for i in range(count):
        out[i] = member(shown, i)
    clear(shown)
    return count


@kernel
def list_moves(
    rules: Rules,
    target: int,
    flips: np.ndarray,
    sets: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count the moves from each of `firsts`, and write them to `out` unless it is empty."""
    near = _show_near(rules, target, flips[:0], sets[SHOWN])
    scene = Scene(rules, target, flips, sets, near, False)
    written = 0
    for i in range(len(firsts)):
        counts[i] = moves_from(scene, firsts[i], out[written:])
        written += counts[i]
    clear(sets[SHOWN])
