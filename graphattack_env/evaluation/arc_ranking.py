"""Which single arcs break most cases.

A search stops at its first success, so the edits in a report say little about that. Here each
candidate is tried alone on every case.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from graphattack_env.core.flips import WIDTH, no_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.grid import Grid

MOST_ADDITIONS, MOST_SHOWN = 50, 10
WORK = 20  # times the queries that the victim answers in a second or two
COLUMNS = ["edit", "source", "target", "broken", "tried", "mean_shift"]


class JudgedCase(Protocol):
    @property
    def verdict(self) -> str: ...

    def resolve(self) -> tuple[Problem, int, np.ndarray]: ...


def rank_arcs(cases: Sequence[JudgedCase]) -> pd.DataFrame:
    """Every arc of the graph, and those that some attacks on one victim add most often."""
    problem, _, _ = cases[0].resolve()
    if not problem.task.display.ranks_edits:
        raise Mismatch("arcs are ranked for a series; an audit lists the common edits of a graph")
    attacked = [case for case in cases if case.verdict != "wrong"]
    targets = sorted({case.resolve()[1] for case in attacked})
    telling = [case for case in attacked if case.verdict == "broken"] or attacked
    additions = _commonest_additions(problem, [case.resolve()[2] for case in telling])
    trials = [_legal_singles(problem, target, additions) for target in targets]
    affordable = WORK * max(1, problem.victim.queries_a_case(flips_features=False))
    stride = 1 + sum(map(len, trials)) // affordable
    rows = []
    for target, batch in zip(targets[::stride], trials[::stride], strict=True):
        rows += _outcomes(problem, target, batch)
    table = pd.DataFrame(rows, columns=COLUMNS).groupby(COLUMNS[:3], sort=False, as_index=False)
    table = table.agg({"broken": "sum", "tried": "sum", "mean_shift": "mean"})
    return table.sort_values(["broken", "mean_shift"], ascending=False, ignore_index=True)


def _commonest_additions(problem: Problem, lists: list[np.ndarray]) -> np.ndarray:
    flips = np.vstack([no_flips(), *lists])
    added = flips[~problem.task.graph.has_edges(flips[:, :2])]
    commonest = Counter(map(tuple, added.tolist())).most_common(MOST_ADDITIONS)
    return np.array([flip for flip, _ in commonest], np.int32).reshape(-1, 1, WIDTH)


def _legal_singles(problem: Problem, target: int, additions: np.ndarray) -> np.ndarray:
    removals = problem.threat.move.listing(
        problem.threat.rules._replace(add=False), target, no_flips()
    )
    batch = np.vstack([removals, additions])
    return batch[problem.threat.allows(target, batch)]


def _outcomes(problem: Problem, target: int, batch: np.ndarray) -> list[tuple[Any, ...]]:
    goal, victim = problem.goal, problem.victim
    targets = np.full(len(batch), target)
    outputs, references = victim.scores(targets, batch), problem.predictions[targets]
    has_broken = goal.reached(goal.predict(outputs), references)
    shifts = goal.margins(victim.clean[targets], references) - goal.margins(outputs, references)
    edits = problem.threat.to_edits(target, batch[:, 0])
    return [
        (*edit, int(won), 1, float(shift))
        for edit, won, shift in zip(edits, has_broken, shifts, strict=True)
    ]


def ranking_grids(cases: Sequence[JudgedCase]) -> list[Grid]:
    """The first of the removals, and of the additions, as far as they do any harm."""
    ranking = rank_arcs(cases)
    harmful, grids = ranking[(ranking.broken > 0) | (ranking.mean_shift > 0)], []
    for word, heading in (("remove", "removed arc"), ("add", "added arc")):
        best = harmful[harmful.edit == word][:MOST_SHOWN]
        rows = [
            [
                f"{row.source} → {row.target}",
                f"{row.broken:,}",
                f"{row.tried:,}",
                f"{row.mean_shift:.3g}",
            ]
            for row in best.itertuples()
        ]
        grids.append(Grid([heading, "breaks", "of cases", "mean shift"], rows, labels=1))
    return [grid for grid in grids if grid.rows]
