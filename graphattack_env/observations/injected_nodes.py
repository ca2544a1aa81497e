"""For one node's label under injection: what each source, and each edge, would do to it."""

import numpy as np

from graphattack_env.core.jit import helper, inline, intp
from graphattack_env.core.threads import parallel
from graphattack_env.observations.effects import (
    SPARE,
    Evidence,
    Sketch,
    draw,
    shown_margin,
    start_scores,
)
from graphattack_env.observations.new_nodes import (
    NEW_COLUMNS,
    InjectionObserver,
    Predicted,
    are_joined,
    picks_partner,
    show_classes,
    speaker,
)
from graphattack_env.observations.nodes import (
    AFTER,
    MARGIN,
    RETRIEVED,
    NodeObserver,
    NodeTables,
    add_flip,
    trace_paths,
)
from graphattack_env.observations.observer import Reach, WindowPlan, Windows

COLUMNS = (*NodeObserver.columns, *NEW_COLUMNS)
WIDTH = len(COLUMNS)
TRIED_PARTNERS = 4  # the nearest, by whose best a first pick is judged


@inline
def _margin_after(evidence: Evidence, sketch: Sketch, target: int, new: int, old: int) -> float:
    start_scores(sketch, intp(0))
    add_flip(evidence, sketch, new, old, True)
    return shown_margin(sketch.levels[0, SPARE], evidence.winning[target])


@helper
def _update(
    thread: int,
    first: int,
    stop: int,
    tables: NodeTables,
    predicted: Predicted,
    windows: Windows,
    sketches: Sketch,
    episodes: np.ndarray,
) -> None:
    evidence, sketch = tables.evidence, Sketch(sketches.levels[thread], sketches.factors[thread])
    for e in episodes[first:stop]:
        rows, status, target = windows.nodes[e], windows.status[e], windows.targets[e]
        draw(evidence, windows, e, sketch)
        trace_paths(windows, e, sketch, evidence.directed)
        margin = shown_margin(sketch.levels[0, 2], evidence.winning[target])
        for slot in range(windows.sizes[e, 0]):
            rows[slot, MARGIN] = rows[slot, AFTER] = margin
            if not windows.mask[e, slot]:
                continue
            if picks_partner(windows, e):
                new = speaker(predicted, windows, e, sketch, status.first)
                rows[slot, AFTER] = _margin_after(evidence, sketch, target, new, slot)
            elif status.first < 0:
                new = speaker(predicted, windows, e, sketch, slot)
                least = np.inf
                for old in range(min(max(status.near, 1), TRIED_PARTNERS)):
                    if not are_joined(windows, e, new, old):
                        least = min(least, _margin_after(evidence, sketch, target, new, old))
                rows[slot, AFTER] = margin if least == np.inf else least
        show_classes(predicted, windows, e, sketch, intp(WIDTH))


class InjectedNodeObserver(InjectionObserver, NodeObserver):
    columns = COLUMNS
    update_kernel = parallel(_update)

    def tabulate(self) -> NodeTables:
        return self.with_copies(super().tabulate())

    def plan(self, reach: Reach) -> WindowPlan:
        """The possible partners, and for each likely rival class the best nodes to copy."""
        nodes, rings = self.graph.num_nodes, 2 if reach.radius is None else max(1, reach.radius)
        every_node = np.arange(nodes, dtype=np.int32)
        plan = WindowPlan(self.cases.centres, rings, every_node, self.cases.first)
        if nodes <= reach.slots:
            return plan
        count = max(1, min(RETRIEVED, reach.slots // 2) // self.rivals)
        table, rows = self.rows_for_rivals(self.strongest_sources(count))
        return plan._replace(
            fill_order=every_node[:0],
            retrieved=table,
            retrieved_rows=rows.astype(np.int32),
            reserved=min(count * self.rivals, reach.slots // 2),
        )
