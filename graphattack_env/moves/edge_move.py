"""What moves of edges share: agents play them by picking nodes, and kernels list and check them."""

from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.cases import is_protected
from graphattack_env.core.flips import ARC, EDGE, KIND, PADDING, WIDTH, is_edge, no_flips
from graphattack_env.core.jit import ByType, helper, inline
from graphattack_env.core.nodeset import NodeSet, workspace
from graphattack_env.core.threads import Entries, parallel, threads_for
from graphattack_env.core.walks import flip_count, has_edge, is_flipped, leads_to, pair, within
from graphattack_env.moves.picked_move import PickedMove
from graphattack_env.moves.picks import list_moves, list_near
from graphattack_env.moves.rules import (
    ANYWHERE,
    CYCLE,
    LEGAL,
    NO_PAIR,
    OVER_BUDGET,
    PROTECTED,
    REPEATED,
    SPLITS,
    TOO_FAR,
    TOO_LONG,
    UNCONTROLLED,
    WRONG_KIND,
    Rules,
    flip_kind,
    may_edit,
    part_range,
    within_radius,
)


def move_fault(move: Any, rules: Rules, flips: np.ndarray, start: int) -> int:
    """What is wrong with the move whose first flip is `start`, if each of its flips is legal."""
    raise NotImplementedError


MOVE_FAULT = ByType(move_fault)


@inline
def _flip_fault(rules: Rules, target: int, flips: np.ndarray, i: int, spare: NodeSet) -> int:
    graph, clean = rules.graph, flips[:0]
    u, v = pair(flips, i)
    if flips[i, KIND] != flip_kind(rules):
        return WRONG_KIND
    if u == v or not rules.cases.first[target] <= u < rules.cases.stop[target]:
        return NO_PAIR
    first, stop = part_range(rules, u)
    if not first <= v < stop:
        return NO_PAIR
    if is_protected(rules.cases, target, u, v):
        return PROTECTED
    if not may_edit(rules, u, v):
        return UNCONTROLLED
    if is_flipped(flips[:i], u, v):
        return REPEATED
    removal = has_edge(rules.edges, u, v)
    if not (rules.remove if removal else rules.add):
        return WRONG_KIND
    if not removal and rules.hops != ANYWHERE and not within(graph, clean, u, v, rules.hops, spare):
        return TOO_LONG
    if within_radius(rules, target, clean, u, spare):
        return LEGAL
    return LEGAL if within_radius(rules, target, clean, v, spare) else TOO_FAR


@inline
def _fault(move: Any, rules: Rules, target: int, padded: np.ndarray, spare: NodeSet) -> int:
    flips, step = padded[: flip_count(padded)], move.picks - 1
    if len(flips) > rules.budgets[target] * step:
        return OVER_BUDGET
    for i in range(len(flips), len(padded)):
        if padded[i, 0] != PADDING or padded[i, 1] != PADDING:
            return NO_PAIR
    for i in range(len(flips)):
        fault = _flip_fault(rules, target, flips, i, spare)
        if fault != LEGAL:
            return fault
    for start in range(0, len(flips), step):
        fault = move_fault(move, rules, flips, start)
        if fault != LEGAL:
            return fault
        a, b = pair(flips, start)
        after, any_distance = flips[: start + step], len(rules.graph.indptr)
        if rules.keep_components and not within(rules.graph, after, a, b, any_distance, spare):
            return SPLITS
        if rules.acyclic and leads_to(rules.edges, after, b, a, spare):
            return CYCLE
    return LEGAL


@helper
def _find_faults(
    thread: int,
    start: int,
    stop: int,
    move: Any,
    rules: Rules,
    targets: np.ndarray,
    batch: np.ndarray,
    sets: np.ndarray,
    faults: np.ndarray,
) -> None:
    for query in range(start, stop):
        if 0 <= targets[query] < len(rules.budgets):
            faults[query] = _fault(move, rules, targets[query], batch[query], sets[thread, 0])
        else:
            faults[query] = NO_PAIR


find_faults = parallel(_find_faults)


class EdgeMove(PickedMove):
    """`for_kernels` is a `NamedTuple` of the move's own class, by which kernels find its bodies.

    Its fields are `picks`, the nodes in a move; `beyond`, how many hops outside the radius a move
    may start; and `asks_each_move`, whether the victim is asked after each move or after the last.
    """

    kinds = (EDGE, ARC)
    for_kernels: ClassVar[Any]

    def __init__(self) -> None:
        self._entries = Entries()

    @property
    def picks(self) -> int:
        return self.for_kernels.picks

    @property
    def asks_each_move(self) -> bool:
        return self.for_kernels.asks_each_move

    def most_moves(self, rules: Rules, slots: int) -> int:
        return slots * (slots - 1) // (1 if rules.directed else 2) // self.flips_per_move

    def picks_of(self, rules: Rules, slots: list[int], near: int) -> list[int]:
        """The order in which to pick the slots of a move's nodes, of which `near` are near."""
        return slots

    def first_picks(self, rules: Rules, target: int) -> np.ndarray:
        """The nodes at which a move might start."""
        return near_nodes(rules, target, self.for_kernels.beyond)

    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        return int(self._counts(rules, target, flips)[1].sum())

    def listing(self, rules: Rules, target: int, flips: np.ndarray) -> np.ndarray:
        firsts, counts = self._counts(rules, target, flips)
        return self._list(rules, target, flips, firsts, int(counts.sum()))[1]

    def part_listing(
        self, rules: Rules, target: int, flips: np.ndarray, enough: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The moves of first picks drawn at random, until there are enough."""
        firsts, lists = rng.permutation(self.first_picks(rules, target)), []
        for some in np.array_split(firsts, 1 + len(firsts) // 8):
            counts = self._list(rules, target, flips, some, 0)[0]
            lists.append(self._list(rules, target, flips, some, int(counts.sum()))[1])
            if (enough := enough - len(lists[-1])) <= 0:
                break
        return np.vstack(lists)

    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        moves = self.listing(rules, target, no_flips())
        return moves[rng.choice(len(moves), min(count, len(moves)), replace=False)]

    def draw_next(
        self, rules: Rules, target: int, flips: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        firsts, counts = self._counts(rules, target, flips)
        if not counts.any():
            return no_flips()
        i = rng.choice(len(firsts), p=counts / counts.sum())
        _, moves = self._list(rules, target, flips, firsts[i : i + 1], counts[i])
        return moves[rng.integers(len(moves))]

    def faults(self, rules: Rules, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        faults, threads = np.empty(len(targets), np.int8), threads_for(len(targets), 64)
        sets = workspace(len(rules.graph.indptr), threads)
        arguments = (self.for_kernels, rules, targets, batch, sets, faults)
        find_faults(threads, len(targets), *arguments, entries=self._entries)
        return faults

    def _counts(
        self, rules: Rules, target: int, flips: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first picks, and the number of moves from each."""
        firsts = self.first_picks(rules, target)
        return firsts, self._list(rules, target, flips, firsts, 0)[0]

    def _list(
        self, rules: Rules, target: int, flips: np.ndarray, firsts: np.ndarray, room: int
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.empty(len(firsts), np.int64)
        moves = np.full((room, self.flips_per_move, WIDTH), flip_kind(rules), np.int32)
        sets, made = workspace(len(rules.graph.indptr))[0], flips[is_edge(flips)]
        list_moves(self.for_kernels, rules, int(target), made, sets, firsts, counts, moves)
        return counts, moves


def near_nodes(rules: Rules, target: int, beyond: int = 0) -> np.ndarray:
    """The nodes within the radius, and `beyond` more hops."""
    if not 0 <= target < len(rules.budgets):
        raise ValueError(f"there is no case {target}")
    if rules.radius == ANYWHERE:
        return np.arange(rules.cases.first[target], rules.cases.stop[target])
    nodes = np.empty(len(rules.graph.indptr), np.int64)
    count = list_near(rules, int(target), beyond, no_flips(), workspace(len(nodes))[0], nodes)
    return nodes[:count]


def editable_nodes(rules: Rules, target: int) -> np.ndarray:
    """Those within the radius that the attacker controls."""
    nodes = near_nodes(rules, target)
    return nodes[np.isin(nodes, rules.controlled)] if len(rules.controlled) else nodes
