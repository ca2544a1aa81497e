"""Kernels that list moves of edges pick by pick. Each kind of move gives its own bodies.

A move is picked as nodes a, b and perhaps c. Each pick after the first flips its edge to a, or
the arc to it from a. The kernels use the workspace's sets under the names below.
"""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.cases import add_ball, is_protected
from graphattack_env.core.jit import ByType, helper, inline, intp, kernel
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.walks import (
    Adjacency,
    clean_degree,
    clean_neighbour,
    grow,
    neighbour,
    other_end,
    span,
)
from graphattack_env.moves.rules import ANYWHERE, Rules, may_edit

SHOWN, PICKS, THIRDS, TAKEN, SEEN, SPARE = range(6)
NO_PICK = -1


class Position(NamedTuple):
    """One case part of the way through an attack. `sets[SHOWN]` starts with the near nodes."""

    rules: Rules
    target: int
    flips: np.ndarray
    sets: np.ndarray
    near: int  # how many members of `sets[SHOWN]` are within the radius
    windowed: bool  # whether moves must stay among the members of `sets[SHOWN]`


def next_picks(move: Any, at: Position, a: int, b: int, out: NodeSet, limit: int) -> None:
    """Fill `out` with up to `limit` nodes that can follow the picks a and b (or NO_PICK)."""


def moves_from(move: Any, at: Position, a: int, out: np.ndarray) -> int:
    """Count the moves that start at a, and write them to `out` unless it is empty."""
    raise NotImplementedError


NEXT_PICKS, MOVES_FROM = ByType(next_picks), ByType(moves_from)


@inline
def is_near(at: Position, v: int) -> bool:
    return at.rules.radius == ANYWHERE or 0 <= position(at.sets[SHOWN], v) < at.near


@inline
def in_reach(at: Position, a: int, v: int) -> bool:
    """Whether the window, the protected pairs, the control and the radius allow a flip (a, v)."""
    if at.windowed and position(at.sets[SHOWN], v) < 0:
        return False
    if is_protected(at.rules.cases, at.target, a, v) or not may_edit(at.rules, a, v):
        return False
    return is_near(at, a) or is_near(at, v)


@helper
def stays_joined(
    graph: Adjacency, flips: np.ndarray, a: int, b: int, c: int, spare: NodeSet
) -> bool:
    """Whether b still reaches a or c once it has lost its edge to a."""
    add(spare, b)
    index = 0
    while index < size(spare) and position(spare, a) < 0 and position(spare, c) < 0:
        v = member(spare, index)
        for i in range(span(graph, flips, v)):
            u = neighbour(graph, flips, v, i)
            is_the_lost_edge = v == b and u == a
            if u >= 0 and not is_the_lost_edge:
                add(spare, u)
        index += 1
    joined = position(spare, a) >= 0 or position(spare, c) >= 0
    clear(spare)
    return joined


@inline
def mark_taken(at: Position, a: int) -> None:
    """Mark the nodes to which a cannot get a new edge."""
    graph, taken = at.rules.edges, at.sets[TAKEN]
    add(taken, a)
    for i in range(clean_degree(graph, a)):
        add(taken, clean_neighbour(graph, a, i))
    for i in range(len(at.flips)):
        v = other_end(at.flips, i, a)
        if v >= 0:
            add(taken, v)


@helper
def _show_near(rules: Rules, target: int, no_flips: np.ndarray, shown: NodeSet) -> int:
    if rules.radius != ANYWHERE:
        add_ball(rules.graph, rules.cases, no_flips, shown, target, rules.radius)
    return size(shown)


@kernel
def list_near(
    rules: Rules, target: int, beyond: int, no_flips: np.ndarray, sets: np.ndarray, out: np.ndarray
) -> int:
    """Write the nodes within the radius and `beyond` more hops, and count them."""
    shown = sets[SHOWN]
    _show_near(rules, target, no_flips, shown)
    ring = intp(0)
    for _ in range(beyond):
        ring = grow(rules.graph, no_flips, shown, ring, len(out))
    count = size(shown)
    for i in range(count):
        out[i] = member(shown, i)
    clear(shown)
    return count


@kernel
def list_moves(
    move: Any,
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
    at = Position(rules, target, flips, sets, near, False)
    written = 0
    for i in range(len(firsts)):
        counts[i] = moves_from(move, at, firsts[i], out[written:])
        written += counts[i]
    clear(sets[SHOWN])
