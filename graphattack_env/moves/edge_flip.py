"""Add or remove one edge: RL-S2V's move.

The first pick of an edge is within the radius. That of an arc is its source, wherever that lies.
"""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.flips import flip_keys, flips_of_kind, is_edge, no_flips
from graphattack_env.core.jit import inline, intp
from graphattack_env.core.nodeset import NodeSet, add, clear, member, position, size
from graphattack_env.core.traits import Trait
from graphattack_env.core.walks import clean_degree, clean_neighbour, is_flipped, leads_to, within
from graphattack_env.moves.edge_move import MOVE_FAULT, EdgeMove, near_nodes
from graphattack_env.moves.picks import (
    MOVES_FROM,
    NEXT_PICKS,
    NO_PICK,
    PICKS,
    SEEN,
    SHOWN,
    SPARE,
    TAKEN,
    Position,
    in_reach,
    is_near,
    mark_taken,
    next_picks,
    stays_joined,
)
from graphattack_env.moves.rules import ANYWHERE, LEGAL, Rules, controls, flip_kind, part_range

VERBS = {"both": "adds or removes an edge", "add": "adds an edge", "remove": "removes an edge"}


class FlipKernels(NamedTuple):
    picks: int = 2
    beyond: int = 0
    asks_each_move: bool = False


@inline
def _offer_new(at: Position, a: int, b: int, out: NodeSet) -> None:
    if position(at.sets[TAKEN], b) >= 0 or not in_reach(at, a, b):
        return
    if not (at.rules.acyclic and leads_to(at.rules.edges, at.flips, b, a, at.sets[SPARE])):
        add(out, b)


@inline
def _offer_within_hops(at: Position, a: int, out: NodeSet, limit: int) -> None:
    """Search outwards from a, no further than it takes to fill `out`."""
    graph, seen = at.rules.graph, at.sets[SEEN]
    add(seen, a)
    index = 0
    for _ in range(at.rules.hops):
        ring_end = size(seen)
        while index < ring_end and size(out) < limit:
            v = member(seen, index)
            for i in range(clean_degree(graph, v)):
                b = clean_neighbour(graph, v, i)
                if add(seen, b):
                    _offer_new(at, a, b, out)
                    if size(out) >= limit:
                        break
            index += 1
        if ring_end == size(seen) or size(out) >= limit:
            break
    clear(seen)


@inline
def _offer_anywhere(at: Position, a: int, out: NodeSet, limit: int) -> None:
    first, stop = part_range(at.rules, a)
    shown = at.sets[SHOWN]
    for i in range(size(shown) if at.windowed else stop - first):
        b = member(shown, i) if at.windowed else first + i
        if first <= b < stop:
            _offer_new(at, a, b, out)
            if size(out) >= limit:
                return


@inline
def _offer_controlled(at: Position, a: int, out: NodeSet, limit: int) -> None:
    """For a node that is not controlled itself, these are far fewer than all."""
    first, stop = part_range(at.rules, a)
    controlled = at.rules.controlled
    for i in range(np.searchsorted(controlled, first), np.searchsorted(controlled, stop)):
        _offer_new(at, a, intp(controlled[i]), out)
        if size(out) >= limit:
            return


@inline
def _offer_near(at: Position, a: int, out: NodeSet, limit: int) -> None:
    """The same for an arc whose source is outside the radius."""
    rules, (first, stop) = at.rules, part_range(at.rules, a)
    for i in range(at.near):
        b = member(at.sets[SHOWN], i)
        if not first <= b < stop:
            continue
        if rules.hops == ANYWHERE or within(
            rules.graph, at.flips[:0], a, b, rules.hops, at.sets[SPARE]
        ):
            _offer_new(at, a, b, out)
        if size(out) >= limit:
            return


@inline
def _offer_removals(at: Position, a: int, out: NodeSet, limit: int) -> None:
    graph = at.rules.edges
    for i in range(clean_degree(graph, a)):
        b = clean_neighbour(graph, a, i)
        if not in_reach(at, a, b) or is_flipped(at.flips, a, b):
            continue
        if not at.rules.keep_components or stays_joined(graph, at.flips, a, b, a, at.sets[SPARE]):
            add(out, b)
            if size(out) >= limit:
                return


@NEXT_PICKS.register(FlipKernels)
def _partners(move: FlipKernels, at: Position, a: int, b: int, out: NodeSet, limit: int) -> None:
    may_start = controls(at.rules, a) if at.rules.directed else is_near(at, a)
    if not may_start:
        return
    if at.rules.remove:
        _offer_removals(at, a, out, limit)
    if at.rules.add and size(out) < limit:
        mark_taken(at, a)
        if not is_near(at, a):
            _offer_near(at, a, out, limit)
        elif at.rules.hops != ANYWHERE:
            _offer_within_hops(at, a, out, limit)
        elif controls(at.rules, a):
            _offer_anywhere(at, a, out, limit)
        else:
            _offer_controlled(at, a, out, limit)
        clear(at.sets[TAKEN])


@MOVES_FROM.register(FlipKernels)
def _flips_from(move: FlipKernels, at: Position, a: int, out: np.ndarray) -> int:
    partners, no_limit = at.sets[PICKS], len(at.rules.graph.indptr)
    next_picks(move, at, a, intp(NO_PICK), partners, no_limit)
    count = 0
    for i in range(size(partners)):
        b = member(partners, i)
        if a < b or not is_near(at, b) or at.rules.directed:  # an edge is listed from one end
            if len(out):
                out[count, 0, 0], out[count, 0, 1] = a, b
            count += 1
    clear(partners)
    return count


@MOVE_FAULT.register(FlipKernels)
def _no_fault(move: FlipKernels, rules: Rules, flips: np.ndarray, start: int) -> int:
    return LEGAL


class EdgeFlip(EdgeMove):
    name = "flip"
    for_kernels = FlipKernels()

    def traits(self, rules: Rules) -> set[Trait]:
        of_edges = {Trait.EDGE_MOVES, Trait.PICKED_MOVES} if rules.add or rules.remove else set()
        return {Trait.SINGLE_FLIPS, Trait.LISTED_MOVES, *of_edges}

    def order_matters(self, rules: Rules) -> bool:
        return (rules.keep_components and rules.remove) or (rules.acyclic and rules.add)

    def reach(self, rules: Rules, moves: int, slots: int) -> int:
        return rules.hops if rules.add else 1

    def picks_of(self, rules: Rules, slots: list[int], near: int) -> list[int]:
        return slots if rules.directed or slots[0] < near else sorted(slots)

    def first_picks(self, rules: Rules, target: int) -> np.ndarray:
        if not rules.directed:
            return super().first_picks(rules, target)
        if rules.add and rules.hops == ANYWHERE:
            return _starts(rules, target)
        return near_nodes(rules, target, beyond=rules.hops if rules.add else 1)

    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        if not _any_pair_is_legal(rules):
            return super().count(rules, target, flips)
        nodes = int(rules.cases.stop[target] - rules.cases.first[target])
        starts = len(_starts(rules, target)) if len(rules.controlled) else nodes
        counted_twice = 0 if rules.directed else starts * (starts - 1) // 2
        pairs = starts * (nodes - 1) - counted_twice
        if not rules.remove:
            pairs -= super().count(rules._replace(add=False, remove=True), target, no_flips())
        return pairs - int(is_edge(flips).sum())

    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        first = rules.cases.first[target]
        nodes = rules.cases.stop[target] - first
        few = max(4 * count + 1000, nodes)
        if not _any_pair_is_legal(rules) or self.count(rules, target, no_flips()) < few:
            return super().draw(rules, target, count, rng)
        flips, starts = no_flips(), _starts(rules, target)
        is_a_start = np.zeros(nodes, bool)
        is_a_start[starts - first] = True
        while len(flips) < count:  # too many to list, so draw among all pairs and reject
            places, partners = rng.integers((len(starts), nodes), size=(3 * count + 8, 2)).T
            pairs = np.column_stack([starts[places], first + partners])
            if not rules.directed:  # an edge between two starts has two chances
                pairs = pairs[(pairs[:, 0] < pairs[:, 1]) | ~is_a_start[partners]]
            new = flips_of_kind(flip_kind(rules), pairs)
            legal = self.faults(rules, np.full(len(new), target), new[:, None].copy()) == LEGAL
            flips = np.vstack([flips, new[legal]])
            _, firsts = np.unique(flip_keys(flips), return_index=True)
            flips = flips[np.sort(firsts)]
        return flips[:count, None]

    @staticmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        verbs = VERBS.get(threat["edits"], "")
        verbs = verbs.replace("edge", "arc") if threat.get("directed") else verbs
        return f"edits {threat['edits']}", verbs


def _starts(rules: Rules, target: int) -> np.ndarray:
    """The nodes of a case at which the attacker may edit."""
    first, stop, controlled = rules.cases.first[target], rules.cases.stop[target], rules.controlled
    if not len(controlled):
        return np.arange(first, stop)
    return controlled[(first <= controlled) & (controlled < stop)].astype(np.int64)


def _any_pair_is_legal(rules: Rules) -> bool:
    """Whether any absent edge of a case may be added, so that moves are counted without a list."""
    unlimited = rules.hops == rules.radius == ANYWHERE and not rules.acyclic
    return rules.add and unlimited and rules.cases.protected.shape[1] == 0
