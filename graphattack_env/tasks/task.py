"""What the rest of the package asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from graphattack_env.core.cases import NO_NODE, Cases
from graphattack_env.core.features import Features
from graphattack_env.core.graph import Graph
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Trait
from graphattack_env.observations.observer import Observer
from graphattack_env.tasks.display import Display


class Scorer(Protocol):
    """What an edited graph is shown to. All answers are logits."""

    @property
    def clean(self) -> np.ndarray:
        """For each case on the clean graph, shape (cases, classes)."""

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """For each target under its row of flips, by the fastest way."""

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        """For one target, by the plain model."""

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        """For every node under one list of flips, by the plain model."""


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """A *case* is one prediction of the victim, and a *target* is a case under attack."""

    graph: Graph

    name: ClassVar[str]
    labels: ClassVar[str]  # what carries a label: "node", "graph" or "link"
    traits: ClassVar[frozenset[Trait]]
    observer: ClassVar[type[Observer]]
    display: ClassVar[type[Display]]
    loader: ClassVar[str] = "dataset"  # its data comes from `load_dataset`, or is of links
    signature: ClassVar[str] = "f(x, edge_index), f(x, adj), f(x, edge_index, batch) or f(data)"

    default_victim: ClassVar[str | None] = None  # if it is not that of its environment
    default_goal: ClassVar[str] = "misclassify"
    takes_no_values: ClassVar[bool] = False  # its models have no place for weights or attributes

    def __init_subclass__(cls) -> None:
        if cls.at_stake is not Task.at_stake and Trait.ONE_TARGET in cls.traits:
            raise TypeError(f"{cls.__name__} has its own at_stake, so it must not offer ONE_TARGET")

    # What a case is

    @classmethod
    def of(cls, task: "Task") -> "Task":
        """This task on a data set, given the data set's own task, whose labels are of its kind."""
        return task

    @cached_property
    @abstractmethod
    def cases(self) -> Cases: ...

    @cached_property
    @abstractmethod
    def digest(self) -> str:
        """Of the graph and the cases. Stored files name it, so it must never change."""

    @property
    def num_cases(self) -> int:
        return len(self.cases.first)

    def nodes_of(self, target: int) -> range:
        """The nodes that the model sees for a case."""
        return range(self.cases.first[target], self.cases.stop[target])

    def centres(self, target: int) -> np.ndarray:
        return np.setdiff1d(self.cases.centres[target], NO_NODE)

    def on(self, graph: Graph) -> Self:
        """The same cases on other edges."""
        return replace(self, graph=graph)

    # The user's ids

    def case_id(self, target: int) -> Any:
        return int(target)

    def case_ids(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        """The inverse of `case_id`."""
        numbers = np.asarray(listed(ids))
        if numbers.size and numbers.dtype.kind not in "iu":
            raise ValueError(f"the cases are numbered from 0, so {numbers.flat[0]!r} is not one")
        if (strays := numbers[(numbers < 0) | (numbers >= self.num_cases)]).size:
            raise ValueError(f"there is no case {strays[0]}; the last is {self.num_cases - 1}")
        return numbers.astype(np.int64)

    def node_id(self, target: int, v: int) -> Any:
        ids = self.graph.ids
        return int(v) - self.nodes_of(target).start if ids is None else ids[v]

    def node_number(self, target: int, name: Any) -> int:
        nodes = self.nodes_of(target)
        try:
            if self.graph.ids is None:
                return nodes[range(len(nodes)).index(name)]
            return self._find_node(nodes, name)
        except (KeyError, ValueError):
            raise ValueError(f"the graph has no node {name!r}") from None

    def nodes_named(self, ids: Iterable[Any]) -> np.ndarray:
        """The ascending nodes that have these ids, in whichever part of the graph."""
        names, wanted = self.node_names(), set(listed(ids))
        if strays := wanted.difference(names):
            raise ValueError(f"the graph has no node {min(strays, key=str)!r}")
        return np.flatnonzero([name in wanted for name in names])

    def node_names(self) -> list[Any]:
        """Each node's id within its part."""
        graph = self.graph
        if graph.ids is not None:
            return graph.ids.tolist()
        nodes = np.arange(graph.parts[-1])
        return (nodes - graph.parts[graph.part_of(nodes)]).tolist()

    def _find_node(self, nodes: range, name: Any) -> int:
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        ids = self.graph.ids
        return {} if ids is None else {name: v for v, name in enumerate(ids)}

    # What the model runs on

    def passes(self, cases: np.ndarray) -> list[np.ndarray]:
        """Some cases in groups that one pass of the model answers, in the order of their nodes."""
        order = np.argsort(self.cases.stop[cases], kind="stable")
        cuts = np.flatnonzero(np.diff(self.cases.stop[cases[order]])) + 1
        return np.split(cases[order], cuts) if len(cases) else []

    def subgraph(self, cases: np.ndarray, flips: np.ndarray) -> Subgraph:
        """The input of one such pass, under some flips of edges."""
        nodes = self.nodes_of(cases[0])
        arcs = self.graph.edited_arcs(nodes, flips)
        return Subgraph(
            np.arange(nodes.start, nodes.stop),
            arcs.ends - nodes.start,
            pairs=self.pairs_of(cases),
            values=self.graph.values_of(arcs),
        )

    def features_of(self, target: int) -> Features | None:
        """Of the nodes, if each case has its own."""
        return None

    @property
    def typical_error(self) -> float | None:
        """Over all cases, if its victims tell each case's."""
        return None

    def observed(self, x: Features) -> Any:
        """What its observer is told of the data, given the data set's features."""
        return x

    def pairs_of(self, cases: np.ndarray) -> np.ndarray | None:
        """Those that the model is asked about, shape (2, cases), if it predicts links."""
        return None

    def output_rows(self, cases: np.ndarray) -> np.ndarray:
        """The rows of that pass's output that answer the cases."""
        return np.arange(len(cases))

    # What an attack aims at, and what it may see

    def about(self, judged: np.ndarray) -> Self:
        """The task for one evaluation, which judges these cases."""
        return self

    def targets(self, judged: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets of a report, and those of them that are attacked."""
        return judged, judged[right]

    def at_stake(self, targets: Any) -> Any:
        """The cases whose predictions count for each target, with one more axis if several do."""
        return targets

    def outputs(self, scorer: Scorer, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """The logits of those cases, for each target under its row of flips."""
        return scorer.scores(targets, batch)

    def plain_outputs(self, scorer: Scorer, target: int, flips: np.ndarray) -> np.ndarray:
        """The same for one target by the plain model, shape (cases at stake, classes)."""
        return scorer.plain(target, flips)[None]

    def own_outputs(self, outputs: np.ndarray, clean: np.ndarray) -> np.ndarray:
        """Of those outputs, what an episode shows of its target."""
        return outputs

    def success(self, won: np.ndarray) -> np.ndarray:
        """From whether each prediction at stake has fallen, a reward from 0 to 1 for each query."""
        return won

    failure_reward: ClassVar[float] = -1.0

    def damage(self, won: np.ndarray, margins: np.ndarray | None) -> np.ndarray:
        """A number for a search to maximise. It is infinite once there is nothing more to win."""
        return np.where(won, np.inf, 0.0 if margins is None else -margins)

    def visible(self, targets: np.ndarray) -> Iterator[tuple["Task", np.ndarray]]:
        """The targets in turns, each with the task on as much of the graph as they may see."""
        yield self, targets

    def watched_nodes(self, target: int) -> np.ndarray:
        """The ascending nodes at which an attack's footprint is measured."""
        return self.centres(target)

    def report_id(self, target: int) -> Any:
        return self.case_id(target)

    def report_numbers(self, ids: list[Any]) -> np.ndarray:
        """The inverse of `report_id`."""
        return self.case_numbers(ids)

    def group_ids(self) -> list[Any] | None:
        """The cases that are attacked together, if any are."""
        return None

    @property
    def is_global(self) -> bool:
        """Whether one set of edits is aimed at many predictions."""
        return Trait.MANY_TARGETS in self.traits


def listed(ids: Iterable[Any]) -> list[Any]:
    """The items of a tensor are tensors, which equal no id."""
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)
