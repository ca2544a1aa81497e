"""For the global task: how weak each node is, and what a flip would do to its two ends."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from graphattack_env.core.jit import helper, inline
from graphattack_env.core.threads import parallel
from graphattack_env.observations.columns import BESIDE_FIRST, BOUND, COMMON, FIXED, TARGET
from graphattack_env.observations.effects import (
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
from graphattack_env.observations.observer import Reach, WindowPlan, Windows, adjacency_matrix
from graphattack_env.observations.partners import Partners, find_partners, gaps_after

CONFIDENCE, AT_STAKE, BEST_AFTER, LEAD, MARGIN, AFTER, FIRST_AFTER, FALLS = range(FIXED, FIXED + 8)
PARTNER_SHARE = 8  # one in so many slots
LEAST_SLOTS, SLOTS_A_MOVE = 128, 4  # where new edges may lead anywhere in a larger graph


class AllNodesTables(NamedTuple):
    evidence: Evidence
    confidence: np.ndarray  # float32 (nodes,)
    at_stake: np.ndarray  # bool (nodes,)
    best_after: np.ndarray  # float32 (nodes,): about the least margin that one new edge can leave
    echoes: np.ndarray  # float32 (nodes,): the weight of a node's paths to itself over a neighbour


@helper
def _fill_all(
    _: int, first: int, stop: int, tables: AllNodesTables, windows: Windows, episodes: np.ndarray
) -> None:
    levels, winning = tables.evidence.levels, tables.evidence.winning
    for e in episodes[first:stop]:
        windows.nodes[e, 0, TARGET] = 1
        for slot in range(windows.sizes[e, 0]):
            v, row = windows.members[e, slot], windows.nodes[e, slot]
            row[CONFIDENCE], row[AT_STAKE] = tables.confidence[v], tables.at_stake[v]
            row[BEST_AFTER] = tables.best_after[v]
            row[LEAD] = shown_margin(levels[v, 1], winning[v])
            row[MARGIN] = row[AFTER] = shown_margin(levels[v, 2], winning[v])


@inline
def likely_fall(row: np.ndarray, after: float) -> float:
    """About how much likelier a slot is to have fallen if it gets another margin."""
    return row[AT_STAKE] * (1 / (1 + math.exp(4 * after)) - 1 / (1 + math.exp(4 * row[MARGIN])))


@helper
def _update_all(
    thread: int, first: int, stop: int, tables: AllNodesTables, windows: Windows, sketches: Sketch
) -> None:
    """It leaves out the neighbours that the two ends of the next flip share."""
    evidence, sketch = tables.evidence, Sketch(sketches.levels[thread], sketches.factors[thread])
    spread, directed = evidence.spread, evidence.directed
    for e in range(first, stop):
        if windows.done[e]:
            continue
        rows, members, a = windows.nodes[e], windows.members[e], windows.status[e].first
        draw(evidence, windows, e, sketch)
        for b in range(windows.sizes[e, 0]):
            margin = shown_margin(sketch.levels[b, 2], evidence.winning[members[b]])
            rows[b, MARGIN] = rows[b, AFTER] = margin
            rows[b, FIRST_AFTER] = rows[b, FALLS] = 0
        for b in range(windows.sizes[e, 0]):
            if a < 0 or not windows.mask[e, b]:
                continue
            row, winning = rows[b], evidence.winning[members[b]]
            adds = not row[BESIDE_FIRST]
            echo = max(0.0, tables.echoes[members[b]] - (not adds) * passing(sketch, a))
            start_scores(sketch, b)
            add_effect(sketch, spread, directed, b, a, b, adds, Ties(not adds, True, 0.0, echo))
            row[AFTER] = shown_margin(sketch.levels[b, SPARE], winning)

            echo = max(0.0, tables.echoes[members[a]] - (not adds) * passing(sketch, b))
            ties = Ties(True, not (adds or directed), echo, 0.0)
            start_scores(sketch, a)
            add_effect(sketch, spread, directed, a, a, b, adds, ties)
            row[FIRST_AFTER] = shown_margin(sketch.levels[a, SPARE], evidence.winning[members[a]])
            row[FALLS] = likely_fall(row, row[AFTER]) + likely_fall(rows[a], row[FIRST_AFTER])


class AllNodesObserver(ImitatingObserver):
    columns: ClassVar[tuple[str, ...]] = (
        *COMMON,
        *("confidence", "at_stake", "best_after", "own_lead"),
        *("margin", "margin_after", "first_after", "falls"),
    )
    kernel, update_kernel = parallel(_fill_all), parallel(_update_all)

    def tabulate(self) -> AllNodesTables:
        evidence, nodes = self.evidence, np.arange(self.graph.num_nodes)
        partners = find_partners(evidence, self.sizes, nodes, 1)
        gaps = gaps_after(evidence, self.sizes, self.answers.labels, partners).min(axis=1)
        matrix = adjacency_matrix(self.graph)
        both_ways = matrix * matrix.T if self.graph.directed else matrix
        return AllNodesTables(
            evidence=evidence,
            confidence=self.answers.confidence.astype(np.float32),
            at_stake=np.zeros(len(nodes), bool),
            best_after=gaps.clip(-BOUND, BOUND).astype(np.float32),
            echoes=both_ways @ (evidence.sends * evidence.receives),
        )

    def about(self, at_stake: np.ndarray) -> Self:
        twin, marks = copy.copy(self), np.zeros(self.graph.num_nodes, bool)
        marks[at_stake] = self.answers.winning[at_stake].any(axis=1)
        twin.tables = self.tables._replace(at_stake=marks)
        return twin

    def plan(self, reach: Reach) -> WindowPlan:
        """The strongest partners, and the weakest nodes at stake with what they need nearby."""
        nodes, weakest = np.arange(self.graph.num_nodes), self.weakest_first
        if len(nodes) <= reach.slots:
            return self.plan_of(weakest)
        if reach.adds and reach.hops is None:
            among = nodes if reach.controlled is None else reach.controlled
            strongest = partial(find_partners, self.evidence, self.sizes, among)
            return self.plan_with_partners(reach, strongest)
        with_neighbours = [[v, *self.graph.neighbours(v)] for v in weakest[: reach.slots]]
        return self.plan_of(np.concatenate([*with_neighbours, weakest]))

    @property
    def weakest_first(self) -> np.ndarray:
        return np.lexsort((self.tables.best_after, ~self.tables.at_stake))

    def plan_with_partners(self, reach: Reach, strongest: Callable[[int], Partners]) -> WindowPlan:
        used = min(reach.slots, max(LEAST_SLOTS, SLOTS_A_MOVE * reach.moves))
        room = used // PARTNER_SHARE
        partners = strongest(max(room, 1)).nodes
        others = ~np.eye(len(partners), dtype=bool)
        first = _distinct(partners[others].T.ravel())[:room]
        used = min(used, len(first) + int(self.tables.at_stake.sum()))
        return self.plan_of(np.append(first, self.weakest_first), used)

    def plan_of(self, order: np.ndarray, used: int | None = None) -> WindowPlan:
        order = _distinct(order)[:used].astype(np.int32)
        return WindowPlan(self.cases.centres, 0, order, self.cases.first)


def _distinct(nodes: np.ndarray) -> np.ndarray:
    """In the order in which they first come."""
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]
