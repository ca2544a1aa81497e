"""A threat as kernels see it, and the check of a finished list of flips.

The check shares no logic with the listing of moves in `moves`, so each guards the other.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper
from graphattack_env.core.nodeset import NodeSet
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import (
    Adjacency,
    centre,
    centre_count,
    flip_count,
    has_edge,
    is_flipped,
    is_target_pair,
    node_range,
    pair,
    part_range,
    share_neighbour,
    within,
)

ANYWHERE = -1


class Rules(NamedTuple):
    graph: Adjacency
    budgets: np.ndarray  # int64 (cases,): moves, where a rewiring is one move and two flips
    rewire: bool
    add: bool
    remove: bool
    hops: int  # or ANYWHERE
    radius: int  # or ANYWHERE
    keep_components: bool
    columns: int  # how many features of a node may be flipped


LEGAL, OVER_BUDGET, NO_PAIR, REPEATED, WRONG_KIND, TOO_LONG, TOO_FAR, NO_REWIRING = range(8)
SPLITS, THE_TARGET = range(8, 10)
FAULTS = {
    OVER_BUDGET: "they exceed the budget",
    NO_PAIR: "an edit does not join two different nodes of one of the case's graphs",
    REPEATED: "a pair of nodes is edited twice",
    WRONG_KIND: "the threat does not allow that kind of edit",
    TOO_LONG: "a new edge joins nodes that are too many hops apart",
    TOO_FAR: "an edit is outside the radius of the target",
    NO_REWIRING: "a rewiring removes (a, b) and then adds (a, c), where c is two hops from a",
    SPLITS: "an edit splits a component, which changes the true label",
    THE_TARGET: "an edit is of the very pair whose link is predicted",
}


@helper
def _is_near(rules: Rules, target: int, clean: np.ndarray, v: int, spare: NodeSet) -> bool:
    for i in range(0 if rules.radius == ANYWHERE else centre_count(rules.graph)):
        start = centre(rules.graph, target, i)
        if start >= 0 and within(rules.graph, clean, start, v, rules.radius, spare):
            return True
    return rules.radius == ANYWHERE


@helper
def _flip_fault(rules: Rules, target: int, flips: np.ndarray, i: int, spare: NodeSet) -> int:
    graph, clean = rules.graph, flips[:0]
    low, high = node_range(graph, target)
    u, v = pair(flips, i)
    column = v - (len(graph.indptr) - 1)
    if u == v or not low <= u < high:
        return NO_PAIR
    low, high = part_range(graph, target, u)
    if not (low <= v < high or column >= 0):
        return NO_PAIR
    if is_target_pair(graph, target, u, v):
        return THE_TARGET
    if is_flipped(flips[:i], u, v):
        return REPEATED
    if column >= rules.columns:
        return WRONG_KIND
    if column >= 0:
        return LEGAL if _is_near(rules, target, clean, u, spare) else TOO_FAR
    removal = has_edge(graph, u, v)
    if not (rules.remove if removal else rules.add):
        return WRONG_KIND
    if not removal and rules.hops != ANYWHERE and not within(graph, clean, u, v, rules.hops, spare):
        return TOO_LONG
    if not (_is_near(rules, target, clean, u, spare) or _is_near(rules, target, clean, v, spare)):
        return TOO_FAR
    return LEGAL


@helper
def _fault(rules: Rules, target: int, padded: np.ndarray, spare: NodeSet) -> int:
    graph, flips = rules.graph, padded[: flip_count(padded)]
    step = 2 if rules.rewire else 1
    if len(flips) > rules.budgets[target] * step:
        return OVER_BUDGET
    for i in range(len(flips), len(padded)):
        if padded[i, 0] != -1 or padded[i, 1] != -1:
            return NO_PAIR
    for i in range(len(flips)):
        fault = _flip_fault(rules, target, flips, i, spare)
        if fault != LEGAL:
            return fault
    if len(flips) % step:
        return NO_REWIRING
    for i in range(0, len(flips), step):
        a, b = pair(flips, i)
        if rules.rewire:
            kept, c = pair(flips, i + 1)
            if kept != a or not has_edge(graph, a, b) or has_edge(graph, a, c):
                return NO_REWIRING
            if not share_neighbour(graph, flips[:i], a, c):
                return NO_REWIRING
        after = flips[: i + step]
        if rules.keep_components and not within(graph, after, a, b, len(graph.indptr), spare):
            return SPLITS
    return LEGAL


@helper
def _find_faults(
    thread: int,
    start: int,
    stop: int,
    rules: Rules,
    targets: np.ndarray,
    batch: np.ndarray,
    sets: np.ndarray,
    faults: np.ndarray,
) -> None:
    for query in range(start, stop):
        target = targets[query]
        exists = 0 <= target < len(rules.budgets)
        faults[query] = _fault(rules, target, batch[query], sets[thread, 0]) if exists else NO_PAIR


find_faults = parallel(_find_faults)
