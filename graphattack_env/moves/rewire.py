"""Move one end of an edge: ReWatt's move. The picks a, b and c remove (a, b) and add (a, c)."""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.flips import WIDTH, after_each, is_edge
from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.nodeset import NodeSet, add, clear, member, size
from graphattack_env.core.traits import Trait
from graphattack_env.core.walks import (
    clean_degree,
    clean_neighbour,
    has_edge,
    has_two_steps,
    is_flipped,
    neighbour,
    pair,
    span,
    within,
)
from graphattack_env.moves.edge_move import MOVE_FAULT, EdgeMove
from graphattack_env.moves.picks import (
    MOVES_FROM,
    NEXT_PICKS,
    NO_PICK,
    PICKS,
    SPARE,
    TAKEN,
    THIRDS,
    Position,
    in_reach,
    mark_taken,
    stays_joined,
)
from graphattack_env.moves.rules import ANYWHERE, LEGAL, NO_REWIRING, Rules, flip_kind

MANY_NODES, GUESSES = 200, 32


class RewireKernels(NamedTuple):
    picks: int = 3
    beyond: int = 1  # a node just outside may move its edge from one near node to another
    asks_each_move: bool = True


@inline
def _may_be_third(at: Position, a: int, b: int, c: int) -> bool:
    rules, flips, spare = at.rules, at.flips, at.sets[SPARE]
    if not in_reach(at, a, c):
        return False
    surely_close = rules.hops == ANYWHERE or len(flips) == 0
    if not surely_close and not within(rules.graph, flips[:0], a, c, rules.hops, spare):
        return False
    return not rules.keep_components or stays_joined(rules.graph, flips, a, b, c, spare)


@helper
def _thirds(at: Position, a: int, b: int, out: NodeSet, limit: int) -> None:
    """The nodes two hops, or two arcs, from a in the edited graph."""
    graph, flips, taken = at.rules.edges, at.flips, at.sets[TAKEN]
    mark_taken(at, a)
    for i in range(span(graph, flips, a)):
        via = neighbour(graph, flips, a, i)
        if via < 0:
            continue
        for j in range(span(graph, flips, via)):
            c = neighbour(graph, flips, via, j)
            if c >= 0 and add(taken, c) and _may_be_third(at, a, b, c):
                add(out, c)
                if size(out) >= limit:
                    clear(taken)
                    return
    clear(taken)


@inline
def _has_third(at: Position, a: int, b: int) -> bool:
    thirds = at.sets[THIRDS]
    _thirds(at, a, b, thirds, intp(1))
    found = size(thirds) > 0
    clear(thirds)
    return found


@inline
def _seconds(at: Position, a: int, out: NodeSet, limit: int) -> None:
    """Only the rule on components makes the third node depend on the second."""
    graph = at.rules.edges
    for i in range(clean_degree(graph, a)):
        b = clean_neighbour(graph, a, i)
        if not in_reach(at, a, b) or is_flipped(at.flips, a, b):
            continue
        if at.rules.keep_components:
            if not _has_third(at, a, b):
                continue
        elif size(out) == 0 and not _has_third(at, a, b):
            return
        add(out, b)
        if size(out) >= limit:
            return


@NEXT_PICKS.register(RewireKernels)
def _next(move: RewireKernels, at: Position, a: int, b: int, out: NodeSet, limit: int) -> None:
    if b == NO_PICK:
        _seconds(at, a, out, limit)
    else:
        _thirds(at, a, b, out, limit)


@MOVES_FROM.register(RewireKernels)
def _rewirings_from(move: RewireKernels, at: Position, a: int, out: np.ndarray) -> int:
    seconds, thirds, no_limit = at.sets[PICKS], at.sets[THIRDS], len(at.rules.graph.indptr)
    _seconds(at, a, seconds, no_limit)
    count = 0
    for i in range(size(seconds)):
        b = member(seconds, i)
        if i == 0 or at.rules.keep_components:
            clear(thirds)
            _thirds(at, a, b, thirds, no_limit)
        if len(out):
            for j in range(size(thirds)):
                out[count + j, 0, 0], out[count + j, 0, 1] = a, b
                out[count + j, 1, 0], out[count + j, 1, 1] = a, member(thirds, j)
        count += size(thirds)
    clear(seconds)
    clear(thirds)
    return count


@MOVE_FAULT.register(RewireKernels)
def _rewiring_fault(move: RewireKernels, rules: Rules, flips: np.ndarray, start: int) -> int:
    if start + 1 == len(flips):
        return NO_REWIRING
    (a, b), (kept, c) = pair(flips, start), pair(flips, start + 1)
    if kept != a or not has_edge(rules.edges, a, b) or has_edge(rules.edges, a, c):
        return NO_REWIRING
    return LEGAL if has_two_steps(rules.edges, flips[:start], a, c) else NO_REWIRING


class Rewire(EdgeMove):
    name = "rewire"
    flips_per_move = 2
    for_kernels = RewireKernels()

    @property
    def settings(self) -> dict[str, Any]:
        return {"rewire": True}

    def traits(self, rules: Rules) -> set[Trait]:
        return {Trait.EDGE_MOVES, Trait.PICKED_MOVES, Trait.LISTED_MOVES}

    def order_matters(self, rules: Rules) -> bool:
        return True

    def reach(self, rules: Rules, moves: int, slots: int) -> int:
        return min(moves + 1, slots if rules.hops == ANYWHERE else rules.hops)

    def draw_next(
        self, rules: Rules, target: int, flips: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Counting a large graph's rewirings is slow, so first guess some and take a legal one."""
        first, stop = rules.cases.first[target], rules.cases.stop[target]
        indptr, indices = rules.edges
        if rules.radius == ANYWHERE and stop - first > MANY_NODES and indptr[stop] > indptr[first]:
            entries = rng.integers(indptr[first], indptr[stop], GUESSES)
            guesses = np.full((GUESSES, 2, WIDTH), flip_kind(rules), np.int32)
            guesses[:, :, 0] = np.searchsorted(indptr, entries, "right")[:, None] - 1
            guesses[:, 0, 1] = indices[entries]
            guesses[:, 1, 1] = rng.integers(first, stop, GUESSES)
            made = flips[is_edge(flips)]
            faults = self.faults(rules, np.full(GUESSES, target), after_each(made, guesses))
            if len(legal := guesses[faults == LEGAL]):
                return legal[0]
        return super().draw_next(rules, target, flips, rng)

    def check_edits(self, edits: str) -> None:
        if edits != "both":
            raise ValueError("a rewiring removes one edge and adds one, so edits must be 'both'")

    @staticmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        return "rewiring", "shifts one end of an edge to a node two hops away"
