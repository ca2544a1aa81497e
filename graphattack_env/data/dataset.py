"""A graph with its features, labels and split."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from graphattack_env.core.features import Features, is_sparse, stacked, stored_values
from graphattack_env.core.flips import flipped_features, is_injection, no_flips
from graphattack_env.core.given import Given
from graphattack_env.core.graph import Graph
from graphattack_env.core.injections import NewNodes
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.storage import content_hash
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Trait
from graphattack_env.tasks.task import Task

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Dataset:
    """`task` says what a case is. `y` and the splits are over cases."""

    name: str
    task: Task
    x: Features  # (nodes, features)
    y: np.ndarray  # int64 (cases,): an index into `classes`, or -1 for no label; see also `values`
    classes: tuple[object, ...]  # or the names of the columns of `values`
    train: np.ndarray  # the labelled cases that a victim learns from
    val: np.ndarray
    test: np.ndarray
    kind: LabelKind = LabelKind.CLASSES
    values: np.ndarray | None = None  # (cases, columns): labels of another kind. Their `y` is 0
    keep_components: bool = False  # the true label holds only while no component splits or joins
    notes: tuple[str, ...] = ()  # what loading merged, dropped or filled in
    given: Given = field(default_factory=Given)
    drawn: bool = False  # the source had no split, and this one was drawn at random
    unsplit: bool = False  # the victim knows nothing of that split, so each part offers all cases
    held_out: bool = False  # loading took the links to predict out of the graph

    @property
    def graph(self) -> Graph:
        return self.task.graph

    @property
    def truth(self) -> np.ndarray:
        """Each case's label, of whichever kind."""
        return self.y if self.values is None else self.values

    @property
    def traits(self) -> frozenset[Trait]:
        holds = {
            Trait.CLASSES: self.kind == LabelKind.CLASSES,
            Trait.SIMPLE_GRAPH: self.graph.is_simple,
            Trait.BARE_EDGES: not self.graph.value_keys,
        }
        return frozenset(trait for trait, does in holds.items() if does)

    def on(self, graph: Graph) -> "Dataset":
        """The same nodes and cases on another graph."""
        return self if graph is self.graph else replace(self, task=self.task.on(graph))

    def with_keys(self, keys: list[str]) -> "Dataset":
        """With no other values on its arcs."""
        return self.on(self.graph.with_keys(keys))

    def without_labels(self) -> "Dataset":
        values = None if self.values is None else np.full_like(self.values, np.nan)
        return replace(self, y=np.full_like(self.y, -1), values=values)

    def with_truth(self, cases: np.ndarray, truth: np.ndarray) -> "Dataset":
        """With other labels for some cases."""
        y, values = self.y.copy(), self.values
        if self.kind == LabelKind.CLASSES:
            y[cases] = np.where(truth < len(self.classes), truth, -1)
        else:
            values = np.full((len(y), truth.shape[1]), np.nan) if values is None else values.copy()
            y[cases], values[cases] = 0, truth
        return replace(self, y=y, values=values)

    def cases(self, split: str) -> np.ndarray:
        """The cases to attack. An attacker needs no labels, so it trains on all not held out."""
        if split not in SPLITS:
            raise ValueError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
        if self.unsplit:
            return np.arange(self.task.num_cases)
        if split == "train":
            free = np.ones(self.task.num_cases, bool)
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

    def with_split(self) -> "Dataset":
        """The data for a model that is trained here, which does know the drawn split."""
        return replace(self, unsplit=False) if self.unsplit else self

    def subgraph(self, cases: np.ndarray, flips: np.ndarray | None = None) -> Subgraph:
        """What the model runs on to answer the cases of one pass, after any flips."""
        flips = no_flips() if flips is None else flips
        subgraph = self.task.subgraph(cases, flips)
        if not len(flipped_features(flips)):
            return subgraph
        return subgraph._replace(x=self.edited_x(flips, subgraph.nodes))

    def edited_x(self, flips: np.ndarray, nodes: np.ndarray | None = None) -> Features:
        """A copy of the features of some ascending nodes, or of all, after the flips."""
        x = self.x.copy() if nodes is None else self.x[nodes]
        flipped = flipped_features(flips)
        if nodes is not None:
            flipped = flipped[np.isin(flipped[:, 0], nodes)]
            flipped[:, 0] = nodes.searchsorted(flipped[:, 0])
        if not len(flipped):
            return x
        x = x.tolil() if is_sparse(self.x) else x
        for row, column in flipped:
            x[row, column] = x[row, column] == 0
        return x.tocsr() if is_sparse(self.x) else x

    def edited(self, flips: np.ndarray) -> "Dataset":
        """The data set of one graph with the flips applied for good."""
        data, flips = self.with_new_nodes(flips)
        task = data.task.on(data.graph.with_flips(flips))
        x = data.edited_x(flips) if len(flipped_features(flips)) else data.x
        return replace(data, task=task, x=x)

    def with_new_nodes(self, flips: np.ndarray) -> tuple["Dataset", np.ndarray]:
        """With any nodes that the flips inject, still isolated, and the flips that join them."""
        if not is_injection(flips).any():
            return self, flips
        nodes = self.graph.num_nodes
        new = NewNodes.of(flips, nodes)
        data = self.with_more_nodes(new.features(self.x, flips), new.labels)
        return data, self.graph.flips(new.pairs(nodes))

    def with_more_nodes(self, x: Features, labels: np.ndarray | None = None) -> "Dataset":
        """Isolated ones after its own. Any with a label are for training.

        The user's other tensors of the nodes are dropped, since the new ones would lack them.
        """
        nodes, count = self.graph.num_nodes, x.shape[0]
        labels = np.full(count, -1) if labels is None else labels
        values = self.values
        if values is not None:
            values = np.pad(values, ((0, count), (0, 0)), constant_values=np.nan)
        return replace(
            self,
            task=self.task.on(self.graph.with_more_nodes(count)),
            x=stacked([self.x, x]),
            y=np.append(self.y, labels),
            values=values,
            train=np.append(self.train, nodes + np.flatnonzero(labels >= 0)),
            given=self.given.without(self.given.of_nodes(nodes)),
        )

    def among(self, nodes: np.ndarray) -> "Dataset":
        """The subgraph on some ascending nodes of one graph, numbered from 0."""
        number = np.full(self.graph.num_nodes, -1)
        number[nodes] = np.arange(len(nodes))
        graph = self.graph.among(nodes)
        train, val, test = (part[part >= 0] for part in (number[getattr(self, s)] for s in SPLITS))
        task, x, y = self.task.on(graph), self.x[nodes], self.y[nodes]
        given = self.given.forms_alone()
        return Dataset(self.name, task, x, y, self.classes, train, val, test, given=given)

    def with_pairs(self, pairs: np.ndarray) -> "Dataset":
        """The same nodes and cases with other, simple edges."""
        task = self.task.on(self.graph.with_pairs(pairs))
        return replace(self, task=task, given=self.given.forms_alone())

    def narrowed(self, task: Task) -> "Dataset":
        """A copy that holds only the first nodes and cases, which are those of `task`."""
        x, y = self.x[: task.graph.num_nodes].copy(), self.y[: task.num_cases].copy()
        train, val, test = (part[part < len(y)] for part in (self.train, self.val, self.test))
        given = self.given.forms_alone()
        return Dataset(self.name, task, x, y, self.classes, train, val, test, given=given)

    @cached_property
    def binary(self) -> bool:
        values = stored_values(self.x)
        return bool(((values == 0) | (values == 1)).all())

    @property
    def classes_in_use(self) -> int:
        """How many classes a model must score. Higher numbers outside the split mean "unknown"."""
        if self.drawn or self.values is not None or self.classes != tuple(range(len(self.classes))):
            return len(self.classes)
        return int(self.y[np.concatenate([self.train, self.val, self.test])].max(initial=-1)) + 1

    @cached_property
    def digest(self) -> str:
        """Stored files name it. It leaves out what the graph's `arcs_digest` is of."""
        return content_hash(self.task.digest, self.x, self.truth, self.train, self.val, self.test)
