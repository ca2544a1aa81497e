"""The picks of an injection: a new node or an old one to copy, perhaps a label, and a partner.

A label is picked as a node that is predicted to have it. A node that is made already keeps its
label, so there the second pick is that node again. New nodes take the slots after the old ones, and
their member in the window is n + their source.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.flips import INJECT, KIND, LABELLED
from graphattack_env.core.injections import ACCOUNT, NO_LABEL, NO_SOURCE, PARTNER, NewNodes
from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.nodeset import size
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.buffers import EpisodeBuffers, Setting
from graphattack_env.envs.picking import (
    COUNT_FIRST_MOVES,
    MAKE_MOVE,
    MARK_PICKS,
    WRITE_MOVE,
    Picking,
)
from graphattack_env.envs.window import show_degree, show_flip
from graphattack_env.moves.picks import NO_PICK, SHOWN
from graphattack_env.moves.rules import ANYWHERE, controls
from graphattack_env.observations.columns import FIXED
from graphattack_env.threats.oracle import Oracle


class InjectKernels(NamedTuple):
    picks: int
    asks_each_move: bool
    labels: np.ndarray  # int64 (nodes,): the label that each node stands for, or NO_LABEL


@inline
def _is_partner(setting: Setting, buffers: EpisodeBuffers, e: int, slot: int) -> bool:
    """For a slot with an old node."""
    is_near = setting.rules.radius == ANYWHERE or slot < buffers.status[e].near
    return is_near and controls(setting.rules, intp(buffers.window[e, slot]))


@helper
def _count_partners(setting: Setting, buffers: EpisodeBuffers, e: int, old: int) -> int:
    count = 0
    for slot in range(old):
        count += _is_partner(setting, buffers, e, slot)
    return count


@inline
def _is_label(move: InjectKernels, buffers: EpisodeBuffers, e: int, slot: int) -> bool:
    """Whether a slot is the first that stands for its label."""
    label = move.labels[buffers.window[e, slot]]
    for earlier in range(slot):
        if move.labels[buffers.window[e, earlier]] == label:
            return False
    return label != NO_LABEL


@helper
def _count_labels(move: InjectKernels, buffers: EpisodeBuffers, e: int, old: int) -> int:
    if move.picks == 2:
        return 1
    count = 0
    for slot in range(old):
        count += _is_label(move, buffers, e, slot)
    return count


@inline
def _edges_at(buffers: EpisodeBuffers, e: int, slot: int) -> int:
    count = 0
    for i in range(buffers.status[e].flips):
        count += buffers.changes[e, i, 0] == slot or buffers.changes[e, i, 1] == slot
    return count


@MARK_PICKS.register(InjectKernels)
def _mark(
    move: InjectKernels,
    setting: Setting,
    buffers: EpisodeBuffers,
    sets: np.ndarray,
    e: int,
    first: int,
    second: int,
    mask: np.ndarray,
) -> bool:
    old, used, made = size(sets[SHOWN]), buffers.sizes[e, 0], buffers.status[e].flips
    if first == NO_PICK:
        partners = _count_partners(setting, buffers, e, old)
        has_room = used - old < len(mask) - setting.old_slots
        if has_room and partners and _count_labels(move, buffers, e, old):
            mask[:old] = 1
        for slot in range(old, used):
            mask[slot] = made < partners or _edges_at(buffers, e, slot) < partners
    elif move.picks > 2 and second == NO_PICK:
        for slot in range(used):
            mask[slot] = slot == first if first >= old else _is_label(move, buffers, e, slot)
    else:
        for slot in range(old):
            mask[slot] = _is_partner(setting, buffers, e, slot)
        for i in range(made):
            if buffers.changes[e, i, 0] == first:
                mask[buffers.changes[e, i, 1]] = 0
    return bool(mask[:used].any())


@COUNT_FIRST_MOVES.register(InjectKernels)
def _count(
    move: InjectKernels, setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int
) -> int:
    old = size(sets[SHOWN])
    return old * _count_labels(move, buffers, e, old) * _count_partners(setting, buffers, e, old)


@helper
def _write_edge(
    move: InjectKernels,
    setting: Setting,
    buffers: EpisodeBuffers,
    e: int,
    first: int,
    second: int,
    last: int,
    flip: np.ndarray,
) -> None:
    window, nodes = buffers.window[e], len(setting.in_degrees)
    flip[PARTNER] = window[last]
    for i in range(buffers.status[e].flips):
        if buffers.changes[e, i, 0] == first:
            flip[ACCOUNT], flip[KIND] = buffers.flips[e, i, ACCOUNT], buffers.flips[e, i, KIND]
            return
    copies = 0
    for slot in range(buffers.sizes[e, 0]):
        copies += window[slot] == nodes + window[first]
    flip[ACCOUNT] = copies * nodes + window[first]
    flip[KIND] = INJECT if second == NO_PICK else LABELLED + move.labels[window[second]]


@WRITE_MOVE.register(InjectKernels)
def _write(
    move: InjectKernels,
    setting: Setting,
    buffers: EpisodeBuffers,
    e: int,
    first: int,
    second: int,
    last: int,
    flips: np.ndarray,
) -> None:
    _write_edge(move, setting, buffers, e, first, second, last, flips[0])


@MAKE_MOVE.register(InjectKernels)
def _make(
    move: InjectKernels, setting: Setting, buffers: EpisodeBuffers, e: int, last: int
) -> None:
    status, rows, window = buffers.status[e], buffers.nodes[e], buffers.window[e]
    new, nodes, flip = status.first, len(setting.in_degrees), buffers.flips[e, status.flips]
    _write_edge(move, setting, buffers, e, status.first, status.second, last, flip)
    if window[new] < nodes:  # so it is copied now, with the columns that describe it
        source, new = new, intp(buffers.sizes[e, 0])
        window[new] = nodes + window[source]
        for column in range(FIXED, rows.shape[1]):
            rows[new, column] = rows[source, column]
        buffers.sizes[e, 0] += 1
    change = buffers.changes[e, status.flips]
    change[0], change[1], change[2] = new, last, 1
    status.flips += 1
    show_degree(rows, last, setting.in_degrees[window[last]] + _edges_at(buffers, e, last))
    show_degree(rows, new, 0 if setting.rules.directed else _edges_at(buffers, e, new))
    a, b = (new, last) if setting.rules.directed else (last, new)
    edges = intp(buffers.sizes[e, 1])
    buffers.sizes[e, 1] = show_flip(rows, buffers.edges[e], edges, a, b, True)


class InjectionPicking(Picking):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self.nodes = self.threat.graph.num_nodes
        labels = np.full(2 * self.nodes, NO_LABEL)  # the second half is for new nodes
        if self.move.gives_labels:
            predicted = oracle.clean_labels
            labels[: self.nodes] = np.where(predicted < len(self.move.classes), predicted, NO_LABEL)
        self.for_kernels = InjectKernels(self.move.picks, False, labels)

    def needed_nodes(self, flips: np.ndarray) -> np.ndarray:
        new, labels = NewNodes.of(flips, self.nodes), self.for_kernels.labels
        if (new.sources == NO_SOURCE).any():
            raise Mismatch("actions pick a node to copy, so free features need ga.evaluate")
        if not self.move.gives_labels:
            return np.append(new.sources, new.partners)
        if not np.isin(new.labels, labels[labels != NO_LABEL]).all():
            raise Mismatch("actions give a new node a predicted label, so others need ga.evaluate")
        examples = [int((labels == label).argmax()) for label in new.labels]
        return np.concatenate([new.sources, new.partners, np.array(examples, np.int64)])

    def slots_of(self, buffers: EpisodeBuffers, e: int, flips: np.ndarray) -> list[int]:
        new, made = NewNodes.of(flips, self.nodes), buffers.status["flips"][e]
        window, owner = buffers.window[e, : buffers.sizes[e, 0]], new.owners[made]
        if owner < len(new_slots := np.flatnonzero(window >= self.nodes)):
            first = label = int(new_slots[owner])
        else:
            first = int((window == new.sources[owner]).argmax())
            label = int((self.for_kernels.labels[window] == new.labels[owner]).argmax())
        partner = int((window == new.partners[made]).argmax())
        return [first, label, partner] if self.move.gives_labels else [first, partner]
