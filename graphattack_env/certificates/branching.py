"""Depth-first search over the sets of flips, which skips each branch that the bounds close.

Flips are taken in their order. A branch either makes its first open flip or leaves it for good.
"""

import numpy as np

from graphattack_env.certificates.bounds import Branch, Model, Scratch, find_bounds
from graphattack_env.certificates.region import Region
from graphattack_env.core.jit import inline, intp, kernel

PROVEN, OUT_OF_WORK = -1, -2
LEVEL = np.dtype([("flip", "i8"), ("due", "i8")])


@inline
def _is_closed(bounds: np.ndarray, wins: int, losses: int) -> bool:
    """Whether each outcome that would be a win stays behind some outcome that would not."""
    for win in range(wins):
        is_behind = False
        for loss in range(losses):
            is_behind |= bounds[2 * (win * losses + loss)] < 0
        if not is_behind:
            return False
    return True


@kernel
def search(
    model: Model,
    region: Region,
    scratch: Scratch,
    outcomes: tuple[int, int],
    is_made: np.ndarray,
    levels: np.ndarray,
    most_work: int,
) -> int:
    """PROVEN, OUT_OF_WORK, or else how many flips `is_made` marks in a graph that may be a win.

    There is a level for each number of flips made, from 0 to the budget. A branch is bounded
    again only once its children have cost as much as its last bound, since that is seldom closed
    by one flip less.
    """
    made, start, work = intp(0), intp(0), intp(0)
    levels[0].due = 0
    while work < most_work:
        left = len(levels) - 1 - made
        is_one_graph, is_closed = left == 0 or start == len(is_made), False
        if is_one_graph or work >= levels[made].due:
            cost = find_bounds(model, region, Branch(is_made, start, left), scratch)
            work += cost
            levels[made].due = work + cost
            is_closed = _is_closed(scratch.outputs, *outcomes)
        if is_closed and made == 0:
            return PROVEN
        if is_closed:
            made -= 1
            is_made[levels[made].flip] = False
            start = levels[made].flip + 1
        elif is_one_graph:
            return made
        else:
            levels[made].flip, is_made[start] = start, True
            made, start = made + 1, start + 1
            levels[made].due = 0
    return OUT_OF_WORK
