"""Kernels that start and advance a batch of episodes. They never see the victim."""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, intp, kernel
from graphattack_env.core.moves import PICKS, SHOWN, Scene, moves_from, next_picks
from graphattack_env.core.nodeset import add, clear, member, position, size
from graphattack_env.core.rules import ANYWHERE, Rules
from graphattack_env.core.threads import parallel
from graphattack_env.core.walks import clean_degree, degree, has_edge
from graphattack_env.envs.columns import SECOND
from graphattack_env.envs.window import (
    Frame,
    choose_nodes,
    fetch,
    forget_picks,
    list_edges,
    show_degree,
    show_first,
    show_fixed,
    show_flip,
)

CACHED_NODES = 30_000  # about as many as a processor's cache holds
STATUS = np.dtype(
    [
        ("near", "i8"),  # slots within the radius
        ("first", "i8"),  # the slots picked so far in this move, or -1
        ("second", "i8"),
        ("moves_left", "i8"),
        ("flips", "i8"),
        ("stuck", "?"),  # no legal move: the mask allows slot 0, and any action ends the episode
    ],
    align=True,
)


class Boards(NamedTuple):
    """The state of n episodes. The fields from `nodes` to `mask` are their observations."""

    targets: np.ndarray  # int64 (n,)
    status: np.ndarray  # STATUS (n,)
    window: np.ndarray  # int32 (n, slots): the node in each slot
    flips: np.ndarray  # int32 (n, k, 2), padded with -1
    nodes: np.ndarray  # float32 (n, slots, columns)
    edges: np.ndarray  # int16 (n, edges, 2), padded with -1
    sizes: np.ndarray  # int32 (n, 2): how many nodes and edges are real
    progress: np.ndarray  # float32 (n, 3)
    mask: np.ndarray  # int8 (n, slots)
    rewards: np.ndarray  # float64 (n,): of the last step, unless the victim's label has changed
    done: np.ndarray  # bool (n,)
    due: np.ndarray  # bool (n,): whether the last step calls for the victim's verdict


@helper
def _offer(rules: Rules, boards: Boards, sets: np.ndarray, e: int) -> None:
    """Write the mask and the progress of episode e, whose window is in `sets[SHOWN]`."""
    status, shown, picks, mask = boards.status[e], sets[SHOWN], sets[PICKS], boards.mask[e]
    target = boards.targets[e]
    scene = Scene(rules, target, boards.flips[e][: status.flips], sets, status.near, True)
    mask[: boards.sizes[e, 0]] = 0
    status.stuck = True
    if status.first >= 0:
        second = member(shown, status.second) if status.second >= 0 else -1
        next_picks(scene, member(shown, status.first), second, picks, size(shown))
        for i in range(size(picks)):
            mask[position(shown, member(picks, i))], status.stuck = 1, False
        clear(picks)
    elif status.moves_left > 0:
        any_slot = rules.rewire or rules.radius == ANYWHERE
        for slot in range(size(shown) if any_slot else status.near):
            next_picks(scene, member(shown, slot), intp(-1), picks, intp(1))
            if size(picks):
                mask[slot], status.stuck = 1, False
            clear(picks)
    if status.stuck:
        mask[0] = 1
    boards.progress[e, 0] = ((status.first >= 0) + (status.second >= 0)) / 2
    boards.progress[e, 1] = status.moves_left / max(rules.budgets[target], 1)
    boards.progress[e, 2] = 1 / max(status.moves_left, 1)


@helper
def _start(
    thread: int,
    first: int,
    stop: int,
    rules: Rules,
    frame: Frame,
    table: np.ndarray,
    boards: Boards,
    workspace: np.ndarray,
    episodes: np.ndarray,
    targets: np.ndarray,
    keep_window: bool,
) -> None:
    graph, sets = rules.graph, workspace[thread]
    shown = sets[SHOWN]
    for i in range(first, stop):
        e, target = episodes[i], targets[i]
        status, nodes, edges = boards.status[e], boards.nodes[e], boards.edges[e]
        nodes[: boards.sizes[e, 0]] = 0
        edges[: boards.sizes[e, 1]] = -1
        boards.mask[e, : boards.sizes[e, 0]] = 0
        boards.flips[e, : status.flips] = -1
        boards.targets[e], boards.rewards[e] = target, 0
        boards.done[e] = boards.due[e] = False
        status.first, status.second, status.flips = -1, -1, 0
        status.moves_left = min(rules.budgets[target], frame.moves)
        if keep_window:
            for slot in range(boards.sizes[e, 0]):
                add(shown, intp(boards.window[e, slot]))
        else:
            status.near = choose_nodes(
                rules, frame, table, target, boards.flips[e][:0], shown, nodes
            )
        if len(table) > CACHED_NODES:
            fetch(graph, table, shown)
        for slot in range(size(shown)):
            boards.window[e, slot] = member(shown, slot)
            show_degree(nodes, slot, clean_degree(graph, member(shown, slot)))
        show_fixed(graph, table, target, shown, nodes)
        boards.sizes[e, 0] = size(shown)
        boards.sizes[e, 1] = list_edges(graph, shown, frame.clean_edges, edges)
        _offer(rules, boards, sets, e)
        clear(shown)


@helper
def _flip(rules: Rules, boards: Boards, e: int, a: int, b: int) -> None:
    status, nodes = boards.status[e], boards.nodes[e]
    u, v = intp(boards.window[e, a]), intp(boards.window[e, b])
    boards.flips[e, status.flips, 0], boards.flips[e, status.flips, 1] = u, v
    status.flips += 1
    flips, adds = boards.flips[e][: status.flips], not has_edge(rules.graph, u, v)
    show_degree(nodes, a, degree(rules.graph, flips, u))
    show_degree(nodes, b, degree(rules.graph, flips, v))
    boards.sizes[e, 1] = show_flip(nodes, boards.edges[e], intp(boards.sizes[e, 1]), a, b, adds)


@helper
def _pick(rules: Rules, boards: Boards, status: Any, e: int, slot: int) -> bool:
    """Take a legal pick and say whether it completes a move."""
    if status.first < 0:
        status.first = slot
        show_first(boards.nodes[e], boards.edges[e][: boards.sizes[e, 1]], slot)
        return False
    if rules.rewire and status.second < 0:
        status.second, boards.nodes[e, slot, SECOND] = slot, 1
        return False
    if rules.rewire:
        _flip(rules, boards, e, status.first, status.second)
    _flip(rules, boards, e, status.first, slot)
    return True


@helper
def _advance(
    thread: int,
    first: int,
    stop: int,
    rules: Rules,
    boards: Boards,
    workspace: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Step the unfinished episodes in a range. An illegal pick forfeits its move."""
    sets = workspace[thread]
    for e in range(first, stop):
        boards.rewards[e], boards.due[e] = 0, False
        if boards.done[e]:
            continue
        status, slot, count = boards.status[e], actions[e], boards.sizes[e, 0]
        legal = not status.stuck and 0 <= slot < count and boards.mask[e, slot] == 1
        ends_move = not legal or _pick(rules, boards, status, e, slot)
        if ends_move:
            forget_picks(boards.nodes[e][:count])
            status.first, status.second = -1, -1
            status.moves_left = max(status.moves_left - 1, 0)
        for i in range(count if status.moves_left else 0):
            add(sets[SHOWN], intp(boards.window[e, i]))
        _offer(rules, boards, sets, e)
        clear(sets[SHOWN])
        boards.done[e] = status.stuck
        if rules.rewire and ends_move:
            boards.rewards[e], boards.due[e] = -1 / max(rules.budgets[boards.targets[e]], 1), legal
        elif boards.done[e]:
            boards.rewards[e], boards.due[e] = -1, status.flips > 0


@helper
def _copy_rows(
    _: int, first: int, stop: int, rows: np.ndarray, used: np.ndarray, out: np.ndarray
) -> None:
    """Copy rows that are zero from column `used` on, without reading the zeros."""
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
def moves_in_window(rules: Rules, boards: Boards, sets: np.ndarray, e: int) -> int:
    """How many first moves the window of a fresh episode offers."""
    for i in range(boards.sizes[e, 0]):
        add(sets[SHOWN], intp(boards.window[e, i]))
    scene = Scene(rules, boards.targets[e], boards.flips[e][:0], sets, boards.status[e].near, True)
    count = 0
    for slot in range(size(sets[SHOWN])):
        count += moves_from(scene, member(sets[SHOWN], slot), boards.flips[:0])
    clear(sets[SHOWN])
    return count
