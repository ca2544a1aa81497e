"""The limits that every move obeys, as kernels see them, and the ways to break them."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.cases import NO_NODE, Cases
from graphattack_env.core.flips import ARC, EDGE
from graphattack_env.core.jit import inline
from graphattack_env.core.nodeset import NodeSet
from graphattack_env.core.walks import Adjacency, within

ANYWHERE = -1


class Rules(NamedTuple):
    graph: Adjacency  # for distances
    parts: np.ndarray  # see `Graph`
    cases: Cases
    budgets: np.ndarray  # int64 (cases,), in moves
    add: bool
    remove: bool
    hops: int  # or ANYWHERE
    radius: int  # or ANYWHERE
    keep_components: bool
    edges: Adjacency  # what a flip can remove; see `Graph.flippable`
    directed: bool
    controlled: np.ndarray  # int32: the ascending nodes that edits need, or none if any will do
    acyclic: bool  # whether no flip may close a cycle


LEGAL, OVER_BUDGET, NO_PAIR, REPEATED, WRONG_KIND, TOO_LONG, TOO_FAR, NO_REWIRING = range(8)
SPLITS, PROTECTED, UNCONTROLLED, REFUSED, TOO_MANY, TWO_LABELS, UNBELIEVABLE, CYCLE = range(8, 16)
FAULTS = {
    OVER_BUDGET: "they exceed the budget",
    NO_PAIR: "an edit does not join two different nodes of one of the case's graphs",
    REPEATED: "a pair of nodes is edited twice",
    WRONG_KIND: "the threat does not allow that kind of edit",
    TOO_LONG: "a new edge joins nodes that are too many hops apart",
    TOO_FAR: "an edit is outside the radius of the target",
    NO_REWIRING: "a rewiring removes (a, b) and then adds (a, c), where c is two hops from a",
    SPLITS: "an edit splits a component, which changes the true label",
    PROTECTED: "an edit is of the very pair whose link is predicted",
    UNCONTROLLED: "an edit touches no controlled node, or is of an arc that starts at none",
    REFUSED: "the function `allow` refuses the edited graph",
    TOO_MANY: "they add more nodes than `inject` allows",
    TWO_LABELS: "a new node has two labels, or one that is no class",
    UNBELIEVABLE: "a new node's features are no copy of an old node's, and the threat does not "
    "free them that far",
    CYCLE: "an arc closes a cycle, and the model needs a DAG. List any removals first",
}


@inline
def flip_kind(rules: Rules) -> int:
    return ARC if rules.directed else EDGE


@inline
def controls(rules: Rules, v: int) -> bool:
    """Whether the attacker may edit at v. It may at any node, if none is named."""
    if len(rules.controlled) == 0:
        return True
    place = np.searchsorted(rules.controlled, v)
    return bool(place < len(rules.controlled) and rules.controlled[place] == v)


@inline
def may_edit(rules: Rules, u: int, v: int) -> bool:
    """Whether the attacker controls an end of the edge (u, v), or the source of that arc."""
    return controls(rules, u) or (not rules.directed and controls(rules, v))


@inline
def part_range(rules: Rules, v: int) -> tuple[int, int]:
    """The nodes that v could be joined to."""
    part = np.searchsorted(rules.parts, v, "right")
    return rules.parts[part - 1], rules.parts[part]


@inline
def within_radius(rules: Rules, target: int, no_flips: np.ndarray, v: int, spare: NodeSet) -> bool:
    if rules.radius == ANYWHERE:
        return True
    for centre in rules.cases.centres[target]:
        if centre != NO_NODE and within(rules.graph, no_flips, centre, v, rules.radius, spare):
            return True
    return False
