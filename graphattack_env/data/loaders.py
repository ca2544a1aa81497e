"""Loading a source for an environment, where a drawn split is unknown to the user's model."""

import functools
from collections.abc import Callable
from typing import Any

from graphattack_env.data.dataset import Dataset
from graphattack_env.data.links import load_any_links
from graphattack_env.data.load import load_dataset
from graphattack_env.tasks.task import Task

LOADERS: dict[str, Callable[..., Dataset]] = {
    "dataset": functools.partial(load_dataset, draw_split=False),
    "links": load_any_links,
}


def load_for(task: type[Task], source: Any, seed: int, **options: Any) -> Dataset:
    return LOADERS[task.loader](source, seed=seed, **options)
