"""The forms of a budget, and the number of moves that each gives a case."""

import re
from fractions import Fraction
from numbers import Integral, Real

import numpy as np

from graphattack_env.core.traits import Trait, require
from graphattack_env.tasks.task import Task

Budget = int | float | str
MAX_BUDGET = 10**9
BY_DEGREE = re.compile(r"degree(?: ?\+ ?(\d{1,6}))?")
FOR_ONE_NODE = dict.fromkeys((Trait.NODE_LABELS, Trait.ONE_TARGET), "a number of moves")


def moves_for(budget: Budget, task: Task) -> np.ndarray:
    """For each case. A budget of no known form is refused."""
    if by_degree := BY_DEGREE.fullmatch(str(budget)):
        require(f"budget={budget!r}", FOR_ONE_NODE, task.traits)
        return np.maximum(task.graph.degrees + int(by_degree[1] or 0), 1)
    is_count = isinstance(budget, Integral) and not isinstance(budget, bool)
    if is_count and 0 <= int(budget) <= MAX_BUDGET:
        return np.full(task.num_cases, budget, np.int64)
    if isinstance(budget, Real) and 0 < float(budget) < 1:
        share = Fraction(str(budget))  # in floating point, 0.29 * 100 is less than 29
        counts, inverse = np.unique(edge_counts(task), return_inverse=True)
        return np.array([max(1, int(share * count)) for count in counts.tolist()])[inverse]
    raise ValueError(
        f"budget must be an int from 0 to {MAX_BUDGET:,} (a number of moves), a float strictly "
        f"between 0 and 1 (a share of the edges), 'degree' or 'degree+2', not {budget!r}"
    )


def edge_counts(task: Task) -> np.ndarray:
    """How many edges, or arcs of a directed graph, the model sees for each case."""
    indptr = task.graph.flippable.indptr
    entries = indptr[task.cases.stop] - indptr[task.cases.first]
    return entries if task.graph.directed else entries // 2
