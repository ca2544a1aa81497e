"""Kernels that start and advance a batch of episodes. They never see the victim."""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.flips import KIND, PADDING
from graphattack_env.core.jit import helper, inline, intp, kernel
from graphattack_env.core.nodeset import add, clear, member, position, size
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import clean_degree, degree, has_edge
from graphattack_env.envs.window import (
    choose_nodes,
    fetch,
    forget_picks,
    list_arcs,
    list_edges,
    show_degree,
    show_first,
    show_flip,
)
from graphattack_env.moves.picks import (
    NO_PICK,
    PICKS,
    SHOWN,
    SPARE,
    Position,
    moves_from,
    next_picks,
)
from graphattack_env.moves.rules import ANYWHERE, Rules, flip_kind
from graphattack_env.observations.columns import SECOND
from graphattack_env.observations.observer import WindowPlan

CACHED_NODES = 30_000  # about as many as a processor's cache holds
STATUS = np.dtype(
    [
        ("near", "i8"),  # slots within the radius
        ("first", "i8"),  # the slots picked so far in this move, or NO_PICK
        ("second", "i8"),
        ("moves_left", "i8"),
        ("flips", "i8"),
        ("stuck", "?"),  # no legal move: the mask allows slot 0, and any action ends the episode
    ],
    align=True,
)


class EpisodeBuffers(NamedTuple):
    """The state of n episodes. The fields from `nodes` to `mask` are their observations."""

    targets: np.ndarray  # int64 (n,)
    status: np.ndarray  # STATUS (n,)
    window: np.ndarray  # int32 (n, slots): the node in each slot
    closeness: np.ndarray  # float32 (n, slots): see `Windows`
    flips: np.ndarray  # int32 (n, k, 3), padded
    changes: np.ndarray  # int16 (n, k, 3): see `Windows`
    nodes: np.ndarray  # float32 (n, slots, columns)
    edges: np.ndarray  # int16 (n, edges, 2), padded with -1
    sizes: np.ndarray  # int32 (n, 2): how many nodes and edges are real
    progress: np.ndarray  # float32 (n, 3)
    mask: np.ndarray  # int8 (n, slots)
    rewards: np.ndarray  # float64 (n,): of the last step, unless the attack has won
    done: np.ndarray  # bool (n,)
    due: np.ndarray  # bool (n,): whether the last step calls for the victim's verdict


class Setting(NamedTuple):
    """What stays the same through all episodes."""

    move: Any  # see `EdgeMove.for_kernels`
    rules: Rules
    most_moves: int  # in an episode
    most_edges: int  # of the clean graph in a window
    failure_reward: float
    in_degrees: np.ndarray  # int64 (nodes,), which a directed graph shows as its degrees


@helper
def _offer(setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int) -> None:
    """Write the mask and the progress of episode e, whose window is in `sets[SHOWN]`."""
    move, rules, target = setting.move, setting.rules, buffers.targets[e]
    status, shown, picks, mask = buffers.status[e], sets[SHOWN], sets[PICKS], buffers.mask[e]
    at = Position(rules, target, buffers.flips[e][: status.flips], sets, status.near, True)
    mask[: buffers.sizes[e, 0]] = 0
    status.stuck = True
    if status.first != NO_PICK:
        first = member(shown, status.first)
        second = NO_PICK if status.second == NO_PICK else member(shown, status.second)
        next_picks(move, at, first, second, picks, size(shown))
        for i in range(size(picks)):
            mask[position(shown, member(picks, i))] = 1
            status.stuck = False
        clear(picks)
    elif status.moves_left > 0:
        starts_anywhere = move.beyond > 0 or rules.radius == ANYWHERE or rules.directed
        for slot in range(size(shown) if starts_anywhere else status.near):
            next_picks(move, at, member(shown, slot), intp(NO_PICK), picks, intp(1))
            if size(picks):
                mask[slot] = 1
                status.stuck = False
            clear(picks)
    if status.stuck:
        mask[0] = 1
    buffers.progress[e, 0] = ((status.first != NO_PICK) + (status.second != NO_PICK)) / 2
    buffers.progress[e, 1] = status.moves_left / max(rules.budgets[target], 1)
    buffers.progress[e, 2] = 1 / max(status.moves_left, 1)


@helper
def _wipe(buffers: EpisodeBuffers, e: int) -> None:
    """Clear as much as the last episode has used."""
    status = buffers.status[e]
    buffers.nodes[e, : buffers.sizes[e, 0]] = 0
    buffers.edges[e, : buffers.sizes[e, 1]] = -1
    buffers.mask[e, : buffers.sizes[e, 0]] = 0
    buffers.flips[e, : status.flips] = PADDING
    buffers.rewards[e] = 0
    buffers.done[e] = buffers.due[e] = False
    status.first = status.second = NO_PICK
    status.flips = 0


@helper
def _start(
    thread: int,
    first: int,
    stop: int,
    setting: Setting,
    plan: WindowPlan,
    buffers: EpisodeBuffers,
    workspace: np.ndarray,
    episodes: np.ndarray,
    targets: np.ndarray,
    keep_window: bool,
) -> None:
    rules, sets = setting.rules, workspace[thread]
    graph, shown = rules.graph, sets[SHOWN]
    for i in range(first, stop):
        e, target = episodes[i], targets[i]
        status = buffers.status[e]
        _wipe(buffers, e)
        buffers.targets[e] = target
        status.moves_left = min(rules.budgets[target], setting.most_moves)
        if keep_window:
            _load_window(buffers, e, sets)
        else:
            no_flips = buffers.flips[e][:0]
            spare, closeness = sets[SPARE], buffers.closeness[e]
            status.near = choose_nodes(rules, plan, target, no_flips, shown, spare, closeness)
        if len(graph.indptr) > CACHED_NODES:
            fetch(graph, shown)
        for slot in range(size(shown)):
            v = member(shown, slot)
            buffers.window[e, slot] = v
            shown_degree = setting.in_degrees[v] if rules.directed else clean_degree(graph, v)
            show_degree(buffers.nodes[e], slot, shown_degree)
        buffers.sizes[e, 0] = size(shown)
        if rules.directed:
            count = list_arcs(rules.edges, shown, setting.most_edges, buffers.edges[e])
        else:
            count = list_edges(graph, shown, setting.most_edges, buffers.edges[e])
        buffers.sizes[e, 1] = count
        _offer(setting, buffers, sets, e)
        clear(shown)


@helper
def _load_window(buffers: EpisodeBuffers, e: int, sets: np.ndarray) -> None:
    for slot in range(buffers.sizes[e, 0]):
        add(sets[SHOWN], intp(buffers.window[e, slot]))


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


@inline
def _pick(setting: Setting, buffers: EpisodeBuffers, e: int, slot: int) -> bool:
    """Take a legal pick and say whether it completes a move."""
    status, directed = buffers.status[e], setting.rules.directed
    if status.first == NO_PICK:
        status.first = slot
        show_first(buffers.nodes[e], buffers.edges[e][: buffers.sizes[e, 1]], slot, directed)
        return False
    if status.second == NO_PICK and setting.move.picks > 2:
        status.second = slot
        buffers.nodes[e, slot, SECOND] = 1
        return False
    if status.second != NO_PICK:
        _flip(setting, buffers, e, status.first, status.second)
    _flip(setting, buffers, e, status.first, slot)
    return True


@helper
def _advance(
    thread: int,
    first: int,
    stop: int,
    setting: Setting,
    buffers: EpisodeBuffers,
    workspace: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Step the unfinished episodes in a range. An illegal pick forfeits its move."""
    sets = workspace[thread]
    for e in range(first, stop):
        buffers.rewards[e], buffers.due[e] = 0, False
        if buffers.done[e]:
            continue
        status, slot, count = buffers.status[e], actions[e], buffers.sizes[e, 0]
        legal = not status.stuck and 0 <= slot < count and buffers.mask[e, slot] == 1
        ends_move = not legal or _pick(setting, buffers, e, slot)
        if ends_move:
            forget_picks(buffers.nodes[e][:count])
            status.first = status.second = NO_PICK
            status.moves_left = max(status.moves_left - 1, 0)
        if status.moves_left:
            _load_window(buffers, e, sets)
        _offer(setting, buffers, sets, e)
        clear(sets[SHOWN])
        buffers.done[e] = status.stuck
        if setting.move.asks_each_move and ends_move:
            budget = max(setting.rules.budgets[buffers.targets[e]], 1)
            buffers.rewards[e], buffers.due[e] = setting.failure_reward / budget, legal
        elif buffers.done[e]:
            buffers.rewards[e], buffers.due[e] = setting.failure_reward, status.flips > 0


@helper
def _copy_rows(
    _: int, first: int, stop: int, rows: np.ndarray, used: np.ndarray, out: np.ndarray
) -> None:
    """Copy rows that are zero from column `used` on, without reading the zeros.

    It gives a fifth more vector episodes on Cora than NumPy's copy.
    """
    for e in range(first, stop):
        row, copy = rows[e], out[e]
        for i in range(used[e]):
            copy[i] = row[i]
        rest = copy[used[e] :]
        for i in range(len(rest)):
            rest[i] = 0


start, advance, copy_rows = parallel(_start), parallel(_advance), parallel(_copy_rows)


@kernel
def all_below(numbers: np.ndarray, stop: int) -> bool:
    """Whether all lie in `range(stop)`. NumPy takes ten times as long for a few numbers."""
    for number in numbers:  # noqa: SIM110 (Numba compiles no generator)
        if not 0 <= number < stop:
            return False
    return True


@kernel
def moves_in_window(setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int) -> int:
    """How many first moves the window of a fresh episode offers."""
    _load_window(buffers, e, sets)
    no_flips, near = buffers.flips[e][:0], buffers.status[e].near
    at = Position(setting.rules, buffers.targets[e], no_flips, sets, near, True)
    count = 0
    for slot in range(size(sets[SHOWN])):
        count += moves_from(setting.move, at, member(sets[SHOWN], slot), buffers.flips[:0])
    clear(sets[SHOWN])
    return count


@kernel
def list_next_picks(
    setting: Setting,
    buffers: EpisodeBuffers,
    sets: np.ndarray,
    e: int,
    a: int,
    b: int,
    out: np.ndarray,
) -> int:
    """Write the nodes of an episode's window that could follow a and b, and count them."""
    _load_window(buffers, e, sets)
    status, picks = buffers.status[e], sets[PICKS]
    flips = buffers.flips[e][: status.flips]
    at = Position(setting.rules, buffers.targets[e], flips, sets, status.near, True)
    next_picks(setting.move, at, a, b, picks, size(sets[SHOWN]))
    count = size(picks)
    for i in range(count):
        out[i] = member(picks, i)
    clear(picks)
    clear(sets[SHOWN])
    return count
