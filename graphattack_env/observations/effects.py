"""Kernels for what an episode's flips, and one more, do to the imitation of a victim of nodes.

They are exact on an undirected graph whose window holds the neighbours of the edited nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.observations.columns import BOUND, EDITED, INVERSE_DEGREE
from graphattack_env.observations.imitation import Spread
from graphattack_env.observations.observer import Windows

SIZE, SEND, RECEIVE, HEARD, REACH = range(5)  # the columns of `Sketch.factors`
SPARE = 3  # the level that holds results under way
SHARPNESS = 8  # by which margins near 0 are magnified in an observation


class Evidence(NamedTuple):
    """The imitation on the clean graph. All arrays have a row for each node."""

    levels: np.ndarray  # float32 (nodes, 3, classes): class scores after 0, 1 and 2 hops
    sends: np.ndarray  # float32: the factor on what a node sends
    receives: np.ndarray  # float32: and on what it receives
    winning: np.ndarray  # bool (nodes, classes): the classes that the attacker wants
    spread: Spread
    directed: bool


class Sketch(NamedTuple):
    """The same for the slots of one window, under its flips."""

    levels: np.ndarray  # float32 (slots, 4, classes)
    factors: np.ndarray  # float32 (slots, 5)


class Ties(NamedTuple):
    """How the ends a and b of a flip bear on the node that is watched."""

    hears_a: bool  # whether a is that node, or sends to it
    hears_b: bool
    via_a: float  # the weight of a's paths to it through other nodes than a and b
    via_b: float


def blank_sketches(threads: int, slots: int, classes: int) -> Sketch:
    """Room for one sketch a thread."""
    return Sketch(
        np.empty((threads, slots, SPARE + 1, classes), np.float32),
        np.empty((threads, slots, REACH + 1), np.float32),
    )


@inline
def shown_margin(scores: np.ndarray, winning: np.ndarray) -> float:
    """How far the best losing class leads the best winning one, as a column shows it."""
    best_loss = best_win = -np.inf
    for c in range(len(scores)):
        if winning[c]:
            best_win = max(best_win, scores[c])
        else:
            best_loss = max(best_loss, scores[c])
    margin = min(max(best_loss - best_win, -BOUND), BOUND)
    return math.copysign(math.log1p(SHARPNESS * abs(margin)), margin) / 2


@inline
def _factor(size: float, power: float) -> float:
    if power == 0.5:
        return 1 / math.sqrt(size)
    return 1 / size if power else 1.0


@helper
def draw(evidence: Evidence, windows: Windows, e: int, sketch: Sketch) -> None:
    """Fill the sketch for episode e."""
    levels, factors = sketch
    for slot in range(windows.sizes[e, 0]):
        v, row = windows.members[e, slot], windows.nodes[e, slot]
        for hops in range(SPARE):
            for c in range(levels.shape[2]):
                levels[slot, hops, c] = evidence.levels[v, hops, c]
        factors[slot, SIZE] = 1 / row[INVERSE_DEGREE]
        factors[slot, SEND], factors[slot, RECEIVE] = evidence.sends[v], evidence.receives[v]
        if row[EDITED]:
            factors[slot, SEND] = _factor(factors[slot, SIZE], evidence.spread.send)
            factors[slot, RECEIVE] = _factor(factors[slot, SIZE], evidence.spread.receive)
    if windows.status[e].flips:
        for hops in range(1, SPARE):
            _redo_level(evidence, windows, e, sketch, intp(hops))


@helper
def _redo_level(evidence: Evidence, windows: Windows, e: int, sketch: Sketch, hops: int) -> None:
    """Add what has changed in the messages to each slot's clean sum."""
    (levels, factors), members = sketch, windows.members[e]
    classes, ways = levels.shape[2], 1 if evidence.directed else 2
    for slot in range(windows.sizes[e, 0]):
        v = members[slot]
        for c in range(classes):
            before = evidence.sends[v] * evidence.levels[v, hops - 1, c]
            change = factors[slot, SEND] * levels[slot, hops - 1, c] - before
            levels[slot, SPARE, c] = change
            levels[slot, hops, c] = levels[slot, hops, c] / evidence.receives[v] + change
    for i in range(windows.sizes[e, 1]):
        for way in range(ways):
            source, end = windows.edges[e, i, way], windows.edges[e, i, 1 - way]
            for c in range(classes):
                levels[end, hops, c] += levels[source, SPARE, c]
    for i in range(windows.status[e].flips):
        for way in range(ways):
            v, end = members[windows.changes[e, i, way]], windows.changes[e, i, 1 - way]
            weight = windows.changes[e, i, 2] * evidence.sends[v]
            for c in range(classes):
                levels[end, hops, c] += weight * evidence.levels[v, hops - 1, c]
    for slot in range(windows.sizes[e, 0]):
        for c in range(classes):
            levels[slot, hops, c] *= factors[slot, RECEIVE]


@helper
def add_effect(
    sketch: Sketch,
    spread: Spread,
    directed: bool,
    watched: int,
    a: int,
    b: int,
    adds: bool,
    ties: Ties,
) -> None:
    """Add what the flip from slot a to slot b would do to a watched slot to its spare level."""
    levels, factors = sketch
    change, mutual = 1 if adds else -1, 0 if directed else 1
    send_a, receive_a = factors[a, SEND], factors[a, RECEIVE]
    send_b, receive_b = factors[b, SEND], factors[b, RECEIVE]
    size_a, size_b = factors[a, SIZE] + mutual * change, factors[b, SIZE] + change
    new_send_a, new_receive_a = _factor(size_a, spread.send), _factor(size_a, spread.receive)
    new_send_b, new_receive_b = _factor(size_b, spread.send), _factor(size_b, spread.receive)
    from_a = new_send_a if adds else -send_a  # the weight of the message that comes or goes
    from_b = mutual * (new_send_b if adds else -send_b)

    will_hear_a, will_hear_b, receive = ties.hears_a, ties.hears_b, factors[watched, RECEIVE]
    if watched == b:
        will_hear_a, receive = adds, new_receive_b
    elif watched == a and mutual:
        will_hear_b, receive = adds, new_receive_a

    for c in range(levels.shape[2]):
        own_a, own_b = levels[a, 0, c], levels[b, 0, c]
        near_a, near_b = levels[a, 1, c], levels[b, 1, c]
        more_a, more_b = (new_send_a - send_a) * own_a, (new_send_b - send_b) * own_b
        new_near_a = new_receive_a * (near_a / receive_a + more_a + from_b * own_b)
        new_near_b = new_receive_b * (near_b / receive_b + more_b + from_a * own_a)
        total = levels[watched, 2, c] / factors[watched, RECEIVE]
        total += ties.via_a * more_a + ties.via_b * more_b
        total += will_hear_a * new_send_a * new_near_a - ties.hears_a * send_a * near_a
        total += will_hear_b * new_send_b * new_near_b - ties.hears_b * send_b * near_b
        levels[watched, SPARE, c] += receive * total - levels[watched, 2, c]


@inline
def start_scores(sketch: Sketch, slot: int) -> None:
    """Copy a slot's scores to its spare level, for effects to be added to."""
    for c in range(sketch.levels.shape[2]):
        sketch.levels[slot, SPARE, c] = sketch.levels[slot, 2, c]


@inline
def passing(sketch: Sketch, slot: int) -> float:
    """The factor on a path that goes through a slot."""
    return sketch.factors[slot, SEND] * sketch.factors[slot, RECEIVE]
