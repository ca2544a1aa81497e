"""Kernels that start and advance a batch of episodes. They never see the victim."""

import numpy as np

from graphattack_env.core.flips import PADDING
from graphattack_env.core.jit import helper, inline, intp, kernel
from graphattack_env.core.nodeset import add, clear, member, size
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import clean_degree
from graphattack_env.envs.buffers import EpisodeBuffers, Setting
from graphattack_env.envs.picking import count_first_moves, make_move, mark_picks, write_move
from graphattack_env.envs.window import (
    choose_nodes,
    fetch,
    forget_picks,
    list_arcs,
    list_edges,
    show_degree,
    show_first,
)
from graphattack_env.moves.picks import (
    NO_PICK,
    SHOWN,
    SPARE,
)
from graphattack_env.observations.columns import SECOND
from graphattack_env.observations.observer import WindowPlan

CACHED_NODES = 30_000  # about as many as a processor's cache holds


@helper
def _offer(setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int) -> None:
    """Write the mask and the progress of episode e, whose window is in `sets[SHOWN]`."""
    rules, target, status, mask = (
        setting.rules,
        buffers.targets[e],
        buffers.status[e],
        buffers.mask[e],
    )
    mask[: buffers.sizes[e, 0]] = 0
    status.stuck = status.moves_left == 0 or not mark_picks(
        setting.move, setting, buffers, sets, e, status.first, status.second, mask
    )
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
            _load_window(setting, buffers, e, sets)
        else:
            no_flips = buffers.flips[e][:0]
            spare, closeness = sets[SPARE], buffers.closeness[e][: setting.old_slots]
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
def _load_window(setting: Setting, buffers: EpisodeBuffers, e: int, sets: np.ndarray) -> None:
    for slot in range(buffers.sizes[e, 0]):
        v = intp(buffers.window[e, slot])
        if v < len(setting.in_degrees):  # not a new node
            add(sets[SHOWN], v)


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
    make_move(setting.move, setting, buffers, e, slot)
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
            _load_window(setting, buffers, e, sets)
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
    _load_window(setting, buffers, e, sets)
    count = count_first_moves(setting.move, setting, buffers, sets, e)
    clear(sets[SHOWN])
    return count


@kernel
def mark_next_picks(
    setting: Setting,
    buffers: EpisodeBuffers,
    sets: np.ndarray,
    e: int,
    first: int,
    second: int,
    mask: np.ndarray,
) -> None:
    """Mark the slots of an episode that could follow some picks."""
    _load_window(setting, buffers, e, sets)
    mark_picks(setting.move, setting, buffers, sets, e, first, second, mask)
    clear(sets[SHOWN])


@kernel
def write_moves(
    setting: Setting, buffers: EpisodeBuffers, picks: np.ndarray, out: np.ndarray
) -> None:
    """The flips for each row of picks: an episode, and its first, second and last slot."""
    for i in range(len(picks)):
        e, first, second, last = picks[i, 0], picks[i, 1], picks[i, 2], picks[i, 3]
        write_move(setting.move, setting, buffers, e, first, second, last, out[i])
