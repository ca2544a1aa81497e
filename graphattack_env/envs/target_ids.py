"""Ids for `info["target"]` that Gymnasium's own vector environments can collect.

Those put the ids in an array of the first one's type, if that is exactly `int`, `float` or `bool`.
An id of 20 digits, or a string after a number, does not fit it. For a subclass they use objects.
"""

from typing import Any

import numpy as np

from graphattack_env.tasks.task import Task

INT64 = np.iinfo(np.int64)


class IntId(int):
    pass


class FloatId(float):
    pass


def needs_objects(task: Task) -> bool:
    """Whether some id would not fit an array of another's type."""
    if task.graph.ids is None:
        return False
    ids = task.case_ids(np.arange(task.num_cases)).tolist()
    kinds = set(map(type, ids))
    if kinds == {int}:
        return min(ids) < INT64.min or max(ids) > INT64.max
    return len(kinds) > 1


def as_object(case_id: Any) -> Any:
    """An equal id that Gymnasium keeps as an object."""
    if isinstance(case_id, int):
        return IntId(case_id)
    if isinstance(case_id, float):
        return FloatId(case_id)
    return case_id
