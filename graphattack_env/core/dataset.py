"""A graph with its features, labels and split."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphattack_env.core.graph import Graph
from graphattack_env.core.storage import content_hash

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A case is a node or a graph, as `graph.task` says. `y` and the splits are over cases."""

    name: str
    graph: Graph
    x: np.ndarray  # (nodes, features)
    y: np.ndarray  # int64 (cases,): an index into `classes`, or -1 for no label
    classes: tuple[object, ...]
    train: np.ndarray  # the labelled cases that a victim learns from
    val: np.ndarray
    test: np.ndarray
    keep_components: bool = False  # the true label holds only while no component splits or joins
    notes: tuple[str, ...] = ()  # what loading merged, dropped or filled in
    given_edges: np.ndarray | None = None  # (2, entries) as supplied, where loading changed them
    given_weights: np.ndarray | None = None

    def cases(self, split: str) -> np.ndarray:
        """The cases to attack. An attacker needs no labels, so it trains on all not held out."""
        if split not in SPLITS:
            raise ValueError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
        if split == "train":
            free = np.ones(self.graph.num_cases, bool)
            free[self.val] = free[self.test] = False
            cases = np.flatnonzero(free)
        else:
            cases = getattr(self, split)
        if not len(cases):
            raise ValueError(f"the {split} split of {self.name} is empty")
        return cases

    def scored(self, split: str) -> np.ndarray:
        """The cases of a split that have a label."""
        cases = self.cases(split)
        return cases[self.y[cases] >= 0]

    def edited_x(self, flips: np.ndarray, nodes: np.ndarray | None = None) -> np.ndarray:
        """A copy of the features of some ascending nodes, or of all, after the flips."""
        x = self.x.copy() if nodes is None else self.x[nodes]
        for v, column in self.graph.featural(flips):
            row = v if nodes is None else nodes == v
            x[row, column] = x[row, column] == 0
        return x

    def edited(self, flips: np.ndarray) -> "Dataset":
        """The data set of one graph with the flips applied for good."""
        graph = self.graph.with_pairs(self.graph.edge_index(0, flips).T)
        x = self.edited_x(flips) if len(self.graph.featural(flips)) else self.x
        return replace(self, graph=graph, x=x, given_edges=None, given_weights=None)

    def among(self, nodes: np.ndarray) -> "Dataset":
        """The subgraph on some ascending nodes of one graph, numbered from 0."""
        number = np.full(self.graph.num_nodes, -1)
        number[nodes] = np.arange(len(nodes))
        edges = number[self.graph.rows(nodes)]
        graph = Graph.from_pairs(len(nodes), *edges[:, edges[1] >= 0])
        train, val, test = (part[part >= 0] for part in (number[getattr(self, s)] for s in SPLITS))
        x, y = self.x[nodes], self.y[nodes]
        return Dataset(self.name, graph, x, y, self.classes, train, val, test)

    @cached_property
    def binary(self) -> bool:
        return bool(((self.x == 0) | (self.x == 1)).all())

    def class_name(self, index: int | np.integer) -> object:
        """The user's name for a class. A model may have more outputs than the labels use."""
        return self.classes[index] if index < len(self.classes) else int(index)

    @cached_property
    def digest(self) -> str:
        return content_hash(self.graph.digest, self.x, self.y, self.train, self.val, self.test)
