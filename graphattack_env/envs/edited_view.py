"""A case's graph as a picture takes it: any new nodes are there, and flips only join them."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.injections import NO_SOURCE, NewNodes
from graphattack_env.data.dataset import Dataset
from graphattack_env.envs.problem import Problem
from graphattack_env.tasks.display import Display


class EditedView(NamedTuple):
    problem: Problem
    target: int
    dataset: Dataset
    flips: np.ndarray
    display: Display
    sources: dict[int, int]  # for each new node, the one that it copies, or NO_SOURCE

    @classmethod
    def of(cls, problem: Problem, target: int, flips: np.ndarray) -> "EditedView":
        nodes = problem.dataset.graph.num_nodes
        dataset, edges = problem.dataset.with_new_nodes(flips)
        sources = dict(enumerate(NewNodes.of(flips, nodes).sources.tolist(), nodes))
        task = problem.task.on(dataset.graph) if sources else problem.task
        display = task.display(task.graph, task.cases)
        return cls(problem, target, dataset, edges, display, sources)

    def origin(self, v: int) -> int:
        """The old node that v is or copies, or NO_SOURCE."""
        return self.sources.get(v, v)

    def name(self, v: int) -> object:
        return self.display.node_name(self.dataset.task.node_id(self.target, v))

    def remark(self, v: int) -> str:
        """What to say after the name of a new node."""
        if v not in self.sources:
            return ""
        return "new" if self.origin(v) == NO_SOURCE else f"copy of {self.name(self.origin(v))}"
