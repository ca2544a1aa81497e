"""What observers of injections share. A slot whose member is n + v holds a new copy of node v."""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.flips import KIND, LABELLED
from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.threads import threads_for
from graphattack_env.observations.effects import (
    HEARD,
    REACH,
    SPARE,
    Evidence,
    Sketch,
    blank_sketches,
)
from graphattack_env.observations.imitating import ImitatingObserver
from graphattack_env.observations.observer import GRAIN, Windows
from graphattack_env.observations.partners import Partners, find_partners

NEW_COLUMNS = ("injected", "new_edges", "class_share", "agrees", "label_share", "kin")
INJECTED, NEW_EDGES, CLASS_SHARE, AGREES, LABEL_SHARE, KIN = range(-len(NEW_COLUMNS), 0)
SPARE_SLOTS = 2  # at the end of a sketch. The last is for a node that is not made yet
BY_CLASS = -2  # and the other has rows for a number of each class


class Predicted(NamedTuple):
    classes: np.ndarray  # int64 (nodes,)
    shares: np.ndarray  # float32 (classes,): of all nodes


@inline
def is_new(predicted: Predicted, windows: Windows, e: int, slot: int) -> bool:
    return windows.members[e, slot] >= len(predicted.classes)


@inline
def picks_partner(windows: Windows, e: int) -> bool:
    """Whether the next pick is the last of a move."""
    status = windows.status[e]
    return status.first >= 0 and (windows.picks == 2 or status.second >= 0)


@inline
def are_joined(windows: Windows, e: int, new: int, old: int) -> bool:
    for i in range(windows.status[e].flips):
        if windows.changes[e, i, 0] == new and windows.changes[e, i, 1] == old:
            return True
    return False


@helper
def speaker(predicted: Predicted, windows: Windows, e: int, sketch: Sketch, slot: int) -> int:
    """The slot of the new node that a first pick stands for. A copy is put into a spare one."""
    if is_new(predicted, windows, e, slot):
        return slot
    (levels, factors), spare = sketch, len(sketch.factors) - 1
    for hops in range(SPARE):
        for c in range(levels.shape[2]):
            levels[spare, hops, c] = levels[slot, 0, c]
    factors[spare, :] = 1
    factors[spare, HEARD] = factors[spare, REACH] = 0
    return spare


@inline
def spoken_class(sketch: Sketch, slot: int) -> int:
    """The class that a new node's messages favour most."""
    levels, best = sketch.levels[slot], 0
    for c in range(levels.shape[1]):
        if levels[0, c] + levels[1, c] > levels[0, best] + levels[1, best]:
            best = c
    return best


@inline
def _class_of(predicted: Predicted, windows: Windows, e: int, slot: int) -> int:
    """A new node has that of its source."""
    return predicted.classes[windows.members[e, slot] % len(predicted.classes)]


@inline
def _chosen_label(predicted: Predicted, windows: Windows, e: int) -> int:
    """Of the new node whose partner is to be picked, or -1."""
    status = windows.status[e]
    for i in range(status.flips):
        if windows.changes[e, i, 0] == status.first:
            return windows.flips[e, i, KIND] - LABELLED
    return -1 if status.second < 0 else _class_of(predicted, windows, e, status.second)


@helper
def show_classes(predicted: Predicted, windows: Windows, e: int, sketch: Sketch, end: int) -> None:
    """Write the `NEW_COLUMNS`, which are the last before column `end`."""
    status, rows, counts = windows.status[e], windows.nodes[e, :, :end], sketch.levels[BY_CLASS]
    counts[:] = 0
    rows[: windows.sizes[e, 0], NEW_EDGES] = 0
    of_label, of_kin, is_last, label = counts[0], counts[1], picks_partner(windows, e), intp(-1)
    if is_last:
        label = _chosen_label(predicted, windows, e)
    elif status.first >= 0:
        label = spoken_class(sketch, speaker(predicted, windows, e, sketch, status.first))
    for i in range(status.flips):
        new, old = windows.changes[e, i, 0], windows.changes[e, i, 1]
        given, partners = (
            windows.flips[e, i, KIND] - LABELLED,
            _class_of(predicted, windows, e, old),
        )
        rows[old, NEW_EDGES] += (1 - rows[old, NEW_EDGES]) / 3  # 1/3, 5/9, 19/27, ...
        if is_last:  # the classes of the partners of this node, and of all nodes with its label
            of_kin[partners] += new == status.first
            of_label[partners] += given >= 0 and given == label
        else:  # those of the sources, and the labels
            of_kin[_class_of(predicted, windows, e, new)] += 1
            of_label[max(given, 0)] += given >= 0
    labelled, edges = of_label.sum(), of_kin.sum()
    for slot in range(windows.sizes[e, 0]):
        row, own = rows[slot], _class_of(predicted, windows, e, slot)
        row[INJECTED], row[CLASS_SHARE] = is_new(predicted, windows, e, slot), predicted.shares[own]
        row[AGREES] = own == label
        row[LABEL_SHARE], row[KIN] = of_label[own] / max(labelled, 1), of_kin[own] / max(edges, 1)


class InjectionObserver(ImitatingObserver):
    """Its `update_kernel` also takes the predicted classes, and the episodes to update."""

    def with_copies(self, tables: Any) -> Any:
        """Tables whose evidence goes on with an isolated copy of each node."""
        labels, classes = self.answers.labels.astype(np.int64), self.answers.winning.shape[1]
        shares = np.bincount(labels, minlength=classes) / len(labels)
        self.predicted = Predicted(labels, shares.astype(np.float32))
        names = ("levels", "sends", "receives", "winning")
        both = self.evidence, self._isolated
        rows: Any = {name: np.concatenate([getattr(one, name) for one in both]) for name in names}
        return tables._replace(evidence=self.evidence._replace(**rows))

    @property
    def _isolated(self) -> Evidence:
        ones, own = np.ones_like(self.evidence.sends), self.evidence.levels[:, :1]
        return self.evidence._replace(levels=own.repeat(SPARE, axis=1), sends=ones, receives=ones)

    def strongest_sources(self, count: int) -> Partners:
        nodes = np.arange(self.graph.num_nodes)
        return find_partners(self._isolated, np.ones_like(self.sizes), nodes, count)

    def fill(self, windows: Windows, episodes: np.ndarray) -> None:
        """First picks have columns of their own."""
        super().fill(windows, episodes)
        self._update(windows, episodes)

    def update(self, windows: Windows) -> None:
        self._update(windows, np.flatnonzero(~windows.done))

    def _update(self, windows: Windows, episodes: np.ndarray) -> None:
        threads, slots = threads_for(len(episodes), GRAIN), windows.members.shape[1] + SPARE_SLOTS
        sketches = blank_sketches(threads, slots, self.evidence.levels.shape[2])
        arguments = (self.tables, self.predicted, windows, sketches, episodes)
        type(self).update_kernel(threads, len(episodes), *arguments, entries=self._entries)
