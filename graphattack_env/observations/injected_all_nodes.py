"""For the global task under injection: how likely each new edge is to bring its old end down."""

import numpy as np

from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.threads import parallel
from graphattack_env.observations.all_nodes import (
    AFTER,
    AT_STAKE,
    FALLS,
    MARGIN,
    AllNodesObserver,
    AllNodesTables,
    likely_fall,
)
from graphattack_env.observations.effects import (
    HEARD,
    RECEIVE,
    SPARE,
    Sketch,
    Ties,
    add_effect,
    draw,
    shown_margin,
    start_scores,
)
from graphattack_env.observations.new_nodes import (
    BY_CLASS,
    NEW_COLUMNS,
    InjectionObserver,
    Predicted,
    is_new,
    picks_partner,
    show_classes,
    speaker,
    spoken_class,
)
from graphattack_env.observations.observer import Reach, WindowPlan, Windows

COLUMNS = (*AllNodesObserver.columns, *NEW_COLUMNS)
WIDTH = len(COLUMNS)
NONE = -1


@inline
def _show_edge(
    tables: AllNodesTables, windows: Windows, e: int, sketch: Sketch, new: int, old: int, slot: int
) -> None:
    """Write what an edge would do to its old end into the row of a slot."""
    evidence, rows, v = tables.evidence, windows.nodes[e], windows.members[e, old]
    start_scores(sketch, old)
    ties = Ties(False, True, 0.0, float(tables.echoes[v]))
    add_effect(sketch, evidence.spread, evidence.directed, old, new, old, True, ties)
    after = shown_margin(sketch.levels[old, SPARE], evidence.winning[v])
    rows[slot, AFTER], rows[slot, FALLS] = after, likely_fall(rows[old], after)


@helper
def _nearest_to_falling(
    predicted: Predicted, windows: Windows, e: int, sketch: Sketch, new: int, rival: int
) -> int:
    """The standing slot that is easiest to push to a class, of those without an edge to `new`."""
    (levels, factors), rows, best, least = sketch, windows.nodes[e], NONE, np.inf
    factors[:, HEARD] = 0
    for i in range(windows.status[e].flips):
        if windows.changes[e, i, 0] == new:
            factors[windows.changes[e, i, 1], HEARD] = 1
    for slot in range(windows.sizes[e, 0]):
        if not rows[slot, AT_STAKE] or rows[slot, MARGIN] <= 0 or factors[slot, HEARD]:
            continue
        own = predicted.classes[windows.members[e, slot]]
        gap = (levels[slot, 2, own] - levels[slot, 2, rival]) / factors[slot, RECEIVE]
        if own != rival and gap < least:
            best, least = slot, gap
    return best


@helper
def _show_first_picks(
    tables: AllNodesTables, predicted: Predicted, windows: Windows, e: int, sketch: Sketch
) -> None:
    """Each by its edge to the node that is nearest to falling to the class that it speaks for."""
    for_copies = sketch.levels[BY_CLASS, 0]
    for rival in range(len(for_copies)):
        for_copies[rival] = _nearest_to_falling(predicted, windows, e, sketch, intp(NONE), rival)
    for slot in range(windows.sizes[e, 0]):
        if not windows.mask[e, slot]:
            continue
        new = speaker(predicted, windows, e, sketch, slot)
        rival = spoken_class(sketch, new)
        old = intp(for_copies[rival])
        if new == slot:
            old = _nearest_to_falling(predicted, windows, e, sketch, new, rival)
        if old != NONE:
            _show_edge(tables, windows, e, sketch, new, old, slot)


@helper
def _update(
    thread: int,
    first: int,
    stop: int,
    tables: AllNodesTables,
    predicted: Predicted,
    windows: Windows,
    sketches: Sketch,
    episodes: np.ndarray,
) -> None:
    evidence, sketch = tables.evidence, Sketch(sketches.levels[thread], sketches.factors[thread])
    for e in episodes[first:stop]:
        rows, members, status = windows.nodes[e], windows.members[e], windows.status[e]
        draw(evidence, windows, e, sketch)
        for slot in range(windows.sizes[e, 0]):
            margin = shown_margin(sketch.levels[slot, 2], evidence.winning[members[slot]])
            rows[slot, MARGIN] = rows[slot, AFTER] = margin
            rows[slot, FALLS] = 0
            if is_new(predicted, windows, e, slot):
                rows[slot, AT_STAKE] = 0
        if picks_partner(windows, e):
            new = speaker(predicted, windows, e, sketch, status.first)
            for slot in range(windows.sizes[e, 0]):
                if windows.mask[e, slot]:
                    _show_edge(tables, windows, e, sketch, new, slot, slot)
        elif status.first < 0:
            _show_first_picks(tables, predicted, windows, e, sketch)
        show_classes(predicted, windows, e, sketch, intp(WIDTH))


class InjectedAllNodesObserver(InjectionObserver, AllNodesObserver):
    columns = COLUMNS
    update_kernel = parallel(_update)

    def tabulate(self) -> AllNodesTables:
        return self.with_copies(super().tabulate())

    def plan(self, reach: Reach) -> WindowPlan:
        """The best nodes to copy, and the weakest nodes at stake."""
        if self.graph.num_nodes <= reach.slots:
            return self.plan_of(self.weakest_first)
        return self.plan_with_partners(reach, self.strongest_sources)
