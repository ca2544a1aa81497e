"""The picks of flips and rewirings. Each after the first flips its edge to the first."""

from typing import Any

import numpy as np

from graphattack_env.core.flips import KIND, flipped_pairs
from graphattack_env.core.jit import inline, intp
from graphattack_env.core.nodeset import clear, member, position, size
from graphattack_env.core.walks import degree, has_edge
from graphattack_env.envs.buffers import EpisodeBuffers, Setting
from graphattack_env.envs.picking import (
    COUNT_FIRST_MOVES,
    MAKE_MOVE,
    MARK_PICKS,
    WRITE_MOVE,
    Picking,
)
from graphattack_env.envs.window import show_degree, show_flip
from graphattack_env.moves.edge_flip import FlipKernels
from graphattack_env.moves.picks import NO_PICK, PICKS, SHOWN, Position, moves_from, next_picks
from graphattack_env.moves.rewire import RewireKernels
from graphattack_env.moves.rules import ANYWHERE, flip_kind
from graphattack_env.threats.oracle import Oracle


@MARK_PICKS.register(FlipKernels, RewireKernels)
def _mark(
    move: Any,
    setting: Setting,
    buffers: EpisodeBuffers,
    sets: np.ndarray,
    e: int,
    first: int,
    second: int,
    mask: np.ndarray,
) -> bool:
    rules, status, shown, picks = setting.rules, buffers.status[e], sets[SHOWN], sets[PICKS]
    made, found = buffers.flips[e][: status.flips], False
    at = Position(rules, buffers.targets[e], made, sets, status.near, True)
    if first != NO_PICK:
        b = NO_PICK if second == NO_PICK else member(shown, second)
        next_picks(move, at, member(shown, first), b, picks, size(shown))
        for i in range(size(picks)):
            mask[position(shown, member(picks, i))] = 1
            found = True
        clear(picks)
        return found
    starts_anywhere = move.beyond > 0 or rules.radius == ANYWHERE or rules.directed
    for slot in range(size(shown) if starts_anywhere else status.near):
        next_picks(move, at, member(shown, slot), intp(NO_PICK), picks, intp(1))
        if size(picks):
            mask[slot] = 1
            found = True
        clear(picks)
    return found


@COUNT_FIRST_MOVES.register(FlipKernels, RewireKernels)
def _count(move: Any, setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int) -> int:
    no_flips, near = buffers.flips[e][:0], buffers.status[e].near
    at = Position(setting.rules, buffers.targets[e], no_flips, sets, near, True)
    count = 0
    for slot in range(size(sets[SHOWN])):
        count += moves_from(move, at, member(sets[SHOWN], slot), buffers.flips[:0])
    return count


@WRITE_MOVE.register(FlipKernels, RewireKernels)
def _write(
    move: Any,
    setting: Setting,
    buffers: EpisodeBuffers,
    e: int,
    first: int,
    second: int,
    last: int,
    flips: np.ndarray,
) -> None:
    for i in range(len(flips)):
        flips[i, 0], flips[i, KIND] = buffers.window[e, first], flip_kind(setting.rules)
        flips[i, 1] = buffers.window[e, last if i == len(flips) - 1 else second]


@inline
def _in_degree(setting: Setting, flips: np.ndarray, v: int) -> int:
    count = setting.in_degrees[v]
    for i in range(len(flips)):
        if flips[i, 1] == v:
            count += -1 if has_edge(setting.rules.edges, intp(flips[i, 0]), v) else 1
    return count


@inline
def _flip(setting: Setting, buffers: EpisodeBuffers, e: int, a: int, b: int) -> None:
    """Toggle the edge between two slots, or the arc from the first to the second."""
    rules, status, nodes = setting.rules, buffers.status[e], buffers.nodes[e]
    u, v = intp(buffers.window[e, a]), intp(buffers.window[e, b])
    flip = buffers.flips[e, status.flips]
    flip[0], flip[1], flip[KIND] = u, v, flip_kind(rules)
    status.flips += 1
    flips, adds = buffers.flips[e][: status.flips], not has_edge(rules.edges, u, v)
    change = buffers.changes[e, status.flips - 1]
    change[0], change[1], change[2] = a, b, 1 if adds else -1
    if rules.directed:
        show_degree(nodes, b, _in_degree(setting, flips, v))
    else:
        show_degree(nodes, a, degree(rules.graph, flips, u))
        show_degree(nodes, b, degree(rules.graph, flips, v))
        a, b = min(a, b), max(a, b)
    buffers.sizes[e, 1] = show_flip(nodes, buffers.edges[e], intp(buffers.sizes[e, 1]), a, b, adds)


@MAKE_MOVE.register(FlipKernels, RewireKernels)
def _make(move: Any, setting: Setting, buffers: EpisodeBuffers, e: int, last: int) -> None:
    status = buffers.status[e]
    if status.second != NO_PICK:
        _flip(setting, buffers, e, status.first, status.second)
    _flip(setting, buffers, e, status.first, last)


class EdgePicking(Picking):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self.for_kernels = self.move.for_kernels

    def needed_nodes(self, flips: np.ndarray) -> np.ndarray:
        return flipped_pairs(flips)

    def slots_of(self, buffers: EpisodeBuffers, e: int, flips: np.ndarray) -> list[int]:
        status = buffers.status[e]
        move = flips[status["flips"] :][: self.move.flips_per_move]
        slots = [int((buffers.window[e] == v).argmax()) for v in (move[0, 0], *move[:, 1])]
        return self.move.picks_of(self.threat.rules, slots, status["near"])
