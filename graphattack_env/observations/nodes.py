"""For one node's label: how far each node speaks for it, and what each pick would do to it."""

from typing import ClassVar, NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline, intp, prefetch
from graphattack_env.core.threads import parallel
from graphattack_env.observations.columns import BESIDE_FIRST, BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.effects import (
    HEARD,
    REACH,
    SPARE,
    Evidence,
    Sketch,
    Ties,
    add_effect,
    draw,
    passing,
    shown_margin,
    start_scores,
)
from graphattack_env.observations.imitating import ImitatingObserver
from graphattack_env.observations.observer import Reach, WindowPlan, Windows
from graphattack_env.observations.partners import Partners, find_partners, gaps_after

CONFIDENCE, CLOSENESS, SAME_LABEL, RIVAL_LABEL, LEAN = range(FIXED, FIXED + 5)
HOPS = 3  # the evidence is smoothed over 0, 1 and 2 hops
LEAD, MARGIN, AFTER = range(LEAN + HOPS, LEAN + HOPS + 3)
RIVALS, RETRIEVED = 4, 32  # the classes for which a window shows partners, and those in all
RANKED, RANKED_IN_ALL = 4096, 1_000_000  # partners, of which those within reach are retrieved
PREDICTION = np.dtype([("label", "i2"), ("rival", "i2"), ("confidence", "f4")])


class NodeTables(NamedTuple):
    predictions: np.ndarray  # PREDICTION (nodes,)
    evidence: Evidence


@inline
def _clipped(value: float) -> float:
    return min(max(value, -BOUND), BOUND)


@inline
def _best_other(scores: np.ndarray, label: int) -> float:
    best = np.float32(-np.inf)
    for other in range(len(scores)):
        if other != label:
            best = max(best, scores[other])
    return float(best)


@helper
def _fill_nodes(
    _: int, first: int, stop: int, tables: NodeTables, windows: Windows, episodes: np.ndarray
) -> None:
    predictions, levels = tables.predictions, tables.evidence.levels
    row_size = levels.shape[1] * levels.shape[2]
    for e in episodes[first:stop]:
        target, members = windows.targets[e], windows.members[e]
        label, rival = intp(predictions[target].label), intp(predictions[target].rival)
        margin = shown_margin(levels[target, 2], tables.evidence.winning[target])
        for slot in range(windows.sizes[e, 0]):  # on a large graph, each row is a cache miss
            prefetch(predictions, intp(members[slot]))
            prefetch(levels, members[slot] * row_size)
        windows.nodes[e, 0, TARGET] = 1
        for slot in range(windows.sizes[e, 0]):
            v, row = members[slot], windows.nodes[e, slot]
            row[CONFIDENCE] = predictions[v].confidence
            row[CLOSENESS] = windows.closeness[e, slot]
            row[SAME_LABEL] = predictions[v].label == label
            row[RIVAL_LABEL] = predictions[v].label == rival
            for hops in range(HOPS):
                row[LEAN + hops] = _clipped(levels[v, hops, label] - levels[v, hops, rival])
            row[LEAD] = _clipped(levels[v, 1, label] - _best_other(levels[v, 1], label))
            row[MARGIN] = row[AFTER] = margin


@helper
def trace_paths(windows: Windows, e: int, sketch: Sketch, directed: bool) -> None:
    """Mark the slots that the target hears, and sum each slot's paths of two hops to it."""
    factors, edges, ways = sketch.factors, windows.edges[e], 1 if directed else 2
    for slot in range(windows.sizes[e, 0]):
        factors[slot, HEARD] = slot == 0
    for i in range(windows.sizes[e, 1]):
        for way in range(ways):
            if edges[i, 1 - way] == 0:
                factors[edges[i, way], HEARD] = 1
    for slot in range(windows.sizes[e, 0]):
        factors[slot, REACH] = 0
    for i in range(windows.sizes[e, 1]):
        for way in range(ways):
            source, via = edges[i, way], intp(edges[i, 1 - way])
            factors[source, REACH] += factors[via, HEARD] * passing(sketch, via)


@inline
def add_flip(evidence: Evidence, sketch: Sketch, a: int, b: int, adds: bool) -> None:
    factors = sketch.factors
    hears_a, hears_b = factors[a, HEARD] > 0, factors[b, HEARD] > 0
    via_a, via_b = float(factors[a, REACH]), float(factors[b, REACH])
    if not adds:
        via_a -= hears_b * passing(sketch, b)
        via_b -= hears_a * passing(sketch, a) * (not evidence.directed)
    ties = Ties(hears_a, hears_b, via_a, via_b)
    add_effect(sketch, evidence.spread, evidence.directed, intp(0), a, b, adds, ties)


@helper
def _update_nodes(
    thread: int, first: int, stop: int, tables: NodeTables, windows: Windows, sketches: Sketch
) -> None:
    """The two flips of a rewiring are taken to add up."""
    evidence, sketch = tables.evidence, Sketch(sketches.levels[thread], sketches.factors[thread])
    for e in range(first, stop):
        if windows.done[e]:
            continue
        rows, winning = windows.nodes[e], evidence.winning[windows.targets[e]]
        a, lost = windows.status[e].first, windows.status[e].second
        draw(evidence, windows, e, sketch)
        margin = shown_margin(sketch.levels[0, 2], winning)
        if a >= 0:
            trace_paths(windows, e, sketch, evidence.directed)
        for slot in range(windows.sizes[e, 0]):
            rows[slot, MARGIN] = rows[slot, AFTER] = margin
            if a < 0 or not windows.mask[e, slot]:
                continue
            start_scores(sketch, intp(0))
            if lost >= 0:
                add_flip(evidence, sketch, a, lost, lost < 0)
            add_flip(evidence, sketch, a, slot, not rows[slot, BESIDE_FIRST])
            rows[slot, AFTER] = shown_margin(sketch.levels[0, SPARE], winning)


class NodeObserver(ImitatingObserver):
    columns: ClassVar[tuple[str, ...]] = (
        *COMMON,
        *("confidence", "closeness", "same_label", "rival_label"),
        *("lean_0", "lean_1", "lean_2", "lead_1", "margin", "margin_after"),
    )
    kernel, update_kernel = parallel(_fill_nodes), parallel(_update_nodes)

    def tabulate(self) -> NodeTables:
        answers, scores = self.answers, self.evidence.levels[:, 2]
        predictions = np.zeros(len(scores), PREDICTION)
        predictions["label"], predictions["confidence"] = answers.labels, answers.confidence
        # The rival is the wanted class that the target's surroundings favour most.
        predictions["rival"] = np.where(answers.winning, scores, -np.inf).argmax(axis=1)
        return NodeTables(predictions, self.evidence)

    def plan(self, reach: Reach) -> WindowPlan:
        """Where a new edge may lead to more nodes than fit, its best ends replace the others."""
        plan, nodes = super().plan(reach), self.graph.num_nodes
        if not reach.adds or nodes <= reach.slots:
            return plan
        if reach.depth is not None:
            count = min(RANKED, 1 + RANKED_IN_ALL // self.answers.winning.shape[1] ** 2)
            table, rows_of_nodes = self._partners(np.arange(nodes), count)
            return plan._replace(
                retrieved=table,
                retrieved_rows=rows_of_nodes.astype(np.int32),
                reserved=min(RETRIEVED, reach.slots // 4),
                within_rings=True,
            )
        tables: list[np.ndarray] = []
        rows = []
        pools = [np.arange(nodes), *([] if reach.controlled is None else [reach.controlled])]
        for among in pools:
            room = reach.slots // 2 // len(pools) // self.rivals
            count = max(1, min(max(RETRIEVED // self.rivals, reach.moves), room))
            table, rivals = self._partners(among, count)
            rows.append(rivals + len(tables) * len(table))
            tables.append(table)
        count = min(table.shape[1] for table in tables)
        return plan._replace(
            rings=2 if reach.radius is None else reach.radius + 1,
            fill_order=np.zeros(0, np.int32),
            retrieved=np.vstack([table[:, :count] for table in tables]),
            retrieved_rows=np.hstack(rows).astype(np.int32),
            reserved=min(count * sum(row.shape[1] for row in rows), reach.slots // 2),
        )

    @property
    def rivals(self) -> int:
        return int(np.clip(self.answers.winning.sum(axis=1).max(), 1, RIVALS))

    def _partners(self, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.rows_for_rivals(find_partners(self.evidence, self.sizes, among, count))

    def rows_for_rivals(self, partners: Partners) -> tuple[np.ndarray, np.ndarray]:
        """A row of partners for each pair of classes, and the rows that suit each node."""
        labels, classes = self.answers.labels, self.answers.winning.shape[1]
        gaps = gaps_after(self.evidence, self.sizes, labels, partners)
        nearest = np.argsort(gaps, axis=1, kind="stable")[:, : self.rivals]
        return partners.nodes.reshape(classes**2, -1), labels[:, None] * classes + nearest
