"""Loading a source for an environment, where a drawn split is unknown to the user's model."""

import functools
from collections.abc import Callable
from typing import Any

from graphattack_env.data.dataset import Dataset
from graphattack_env.data.links import load_any_links
from graphattack_env.data.load import load_dataset
from graphattack_env.data.series.load import load_series
from graphattack_env.tasks.task import Task


def _load_series(
    source: Any, label_kind: Any = None, directed: Any = None, **options: Any
) -> Dataset:
    """Its victim says what is predicted, and its graph is always directed."""
    return load_series(source, **options)


LOADERS: dict[str, Callable[..., Dataset]] = {
    "dataset": functools.partial(load_dataset, draw_split=False),
    "links": load_any_links,
    "series": _load_series,
}


def load_for(task: type[Task], source: Any, seed: int, **options: Any) -> Dataset:
    return LOADERS[task.loader](source, seed=seed, **options)
