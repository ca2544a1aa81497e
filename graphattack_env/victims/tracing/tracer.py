"""Which passes of a model to record, so that a program holds for the edits that may come."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from graphattack_env.core.arcs import EditedArcs
from graphattack_env.core.features import MAX_DENSE_CELLS
from graphattack_env.core.flips import edge_flips, flipped_pairs, no_flips, pair_keys
from graphattack_env.core.graph import Graph, are_joined
from graphattack_env.core.progress import working
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.model import Model
from graphattack_env.victims.subgraphs import clean_batch, few_edges, is_huge
from graphattack_env.victims.tracing.program import Program
from graphattack_env.victims.tracing.recording import record, record_history
from graphattack_env.victims.tracing.roles import NotUnderstood
from graphattack_env.victims.tracing.values import Constant, Space

PAIRS = 13  # that a link model is asked about while it is followed; one more the next time
FOLLOWING = "Following the model's operations"


@dataclass(frozen=True, eq=False)
class Tracer(ABC):
    """Programs are recorded when they are first needed, and again after pickling."""

    model: Model
    dataset: Dataset
    varies_x: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.dataset, self.varies_x)

    @property
    def program(self) -> Program | None:
        """One for all cases."""
        return self._outcome if isinstance(self._outcome, Program) else None

    @property
    def refusal(self) -> str | None:
        """Why there is none."""
        return self._outcome if isinstance(self._outcome, str) else None

    @cached_property
    def for_features(self) -> "Tracer":
        """One whose programs allow feature flips."""
        return replace(self, varies_x=True)

    @property
    def typical_case(self) -> int:
        return self.dataset.task.num_cases - 1

    def program_for(self, target: int) -> Program | None:
        """One that holds for at least the graph of this case."""
        return self.program

    @cached_property
    def _outcome(self) -> Program | str:
        return _attempted(self._record)

    @abstractmethod
    def _record(self) -> Program: ...

    def _recorded(self, subgraph: Subgraph, varies_x: bool) -> Program:
        if varies_x and math.prod(self.model.x.shape) > MAX_DENSE_CELLS:
            raise NotUnderstood("more features than can be held dense")
        if subgraph.snapshots is None:
            return record(self.model, self.dataset.graph, subgraph, varies_x)
        if not self.dataset.graph.is_simple:
            raise NotUnderstood("a history with loops, repeats or one-way arcs")
        return record_history(self.model, subgraph)


@dataclass(frozen=True, eq=False)
class OneGraphTracer(Tracer):
    """The model is watched on all nodes, so all that does not depend on the edges is a constant.

    Python code may still branch on the number of edges, unseen. So a program serves an edited graph
    only once a pass on as many edges has done the same.
    """

    def holds_for(self, gained: int) -> bool:
        """For graphs with that many more edges than the clean one, or arcs if it is not simple."""
        assert self.program is not None
        if gained not in self._checked:
            is_needed = self.program.counts_edges or not is_huge(self.dataset.graph)
            self._checked[gained] = not is_needed or self._repeats(
                self.program, partial(self._all, gained)
            )
        return self._checked[gained]

    @cached_property
    def _checked(self) -> dict[int, bool]:
        return {0: True}

    def _record(self) -> Program:
        graph = self.dataset.graph
        if is_huge(graph):
            program = self._recorded(few_edges(self.dataset.task), self.varies_x)
            if not program.counts_edges:
                return self._compared(program, partial(few_edges, self.dataset.task, more=True))
        program = self._recorded(self._all(0), self.varies_x)
        return self._compared(program, partial(self._all, 1 if _has_room(graph) else -1))

    def _compared(self, program: Program, other: Callable[[], Subgraph]) -> Program:
        if program.doubt is not None or self._repeats(program, other):
            return program
        return replace(program, doubt="arithmetic or a branch on the number of edges")

    def _repeats(self, program: Program, other: Callable[[], Subgraph]) -> bool:
        try:
            with working(FOLLOWING):
                again = record(self.model, self.dataset.graph, other(), self.varies_x)
        except Exception:  # the plain model answers for such graphs
            return False
        return again.key == program.key and again.doubt is None

    def _all(self, gained: int) -> Subgraph:
        flips = _quiet_flips(self.dataset.graph, gained) if gained else no_flips()
        graph = replace(self.dataset.graph)  # a twin, so that its list of arcs is not kept
        arcs = (
            graph.edited_arcs(graph.nodes_in(0), flips)
            if graph.is_simple
            else _one_way(graph, flips)
        )
        cases = np.arange(PAIRS + (gained != 0)) % self.dataset.task.num_cases
        pairs = self.dataset.task.pairs_of(cases)
        return Subgraph(
            np.arange(graph.parts[1]), arcs.ends, pairs=pairs, values=graph.values_of(arcs)
        )


@dataclass(frozen=True, eq=False)
class CaseTracer(Tracer):
    """Each case has a graph of its own, on which the model can be watched for gradients."""

    def program_for(self, target: int) -> Program | None:
        if self.program is not None:
            return self.program
        if target not in self._latest:
            self._latest.clear()
            outcome = _attempted(lambda: self._recorded(self._with_an_edge(target), varies_x=False))
            self._latest[target] = outcome if isinstance(outcome, Program) else None
        return self._latest[target]

    @cached_property
    def _latest(self) -> dict[int, Program | None]:
        return {}

    def _record(self) -> Program:
        raise NotUnderstood("a history of graphs")

    def _with_an_edge(self, target: int) -> Subgraph:
        cases, nodes = np.array([target]), self.dataset.task.nodes_of(target)
        subgraph = self.dataset.subgraph(cases)
        if subgraph.edge_index.size or len(nodes) < 2:
            return subgraph
        return self.dataset.subgraph(cases, self.dataset.graph.flips(nodes[:2]))


@dataclass(frozen=True, eq=False)
class ManyGraphsTracer(CaseTracer):
    """The model is watched on a few graphs side by side. Nothing in its program may be theirs."""

    @property
    def typical_case(self) -> int:
        return int(np.diff(self.dataset.graph.parts).argmax())

    def _record(self) -> Program:
        graph = self.dataset.graph
        if not self.model.convention.takes_batches:
            raise NotUnderstood("taking one graph at a time")
        if any(self.dataset.given.extras):
            raise NotUnderstood("other tensors than x and the edges")
        parts = np.flatnonzero(np.diff(graph.adjacency.indptr[graph.parts]))
        parts = parts[np.argsort(np.diff(graph.parts)[parts], kind="stable")]
        if len(parts) < 2:
            raise NotUnderstood("a single graph with edges")
        program = self._recorded(clean_batch(graph, parts[:2]), varies_x=True)
        if (cause := program.doubt or program.global_step) is not None:
            raise NotUnderstood(cause)
        if program.guards:
            raise NotUnderstood("a maximum over all graphs of a batch")
        if any(isinstance(v, Constant) and v.space != Space.WHOLE for v in program.steps):
            raise NotUnderstood("a table with a row for each node or graph of a batch")
        if self._recorded(clean_batch(graph, parts[[-1, 0, -2]]), varies_x=True).key != program.key:
            raise NotUnderstood("arithmetic or a branch on the size of the batch")
        return program


TRACERS: dict[str, type[Tracer]] = {
    "node": OneGraphTracer,
    "graph": ManyGraphsTracer,
    "link": CaseTracer,
    "static-link": OneGraphTracer,
}


def tracer_for(model: Model, dataset: Dataset) -> Tracer:
    return TRACERS[dataset.task.name](model, dataset)


def _attempted(recording: Callable[[], Program]) -> Program | str:
    """The program with its tables made, or why there is none."""
    try:
        with working(FOLLOWING):
            program = recording()
            program.steps  # noqa: B018 (making its tables may fail)
    except NotUnderstood as refusal:
        return str(refusal)
    except Exception as error:  # the plain model still answers for it
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:120]
        return f"an error while it was followed ({cause})"
    return program


def _has_room(graph: Graph) -> bool:
    return 2 * graph.num_edges < graph.num_nodes * (graph.num_nodes - 1)


def _one_way(graph: Graph, flips: np.ndarray) -> EditedArcs:
    """The arcs of one graph, with one more or one fewer between the nodes of each flip."""
    pairs = flipped_pairs(flips)
    is_joined = are_joined(graph.adjacency, pairs)
    arcs = graph.arcs.edited(range(1), pairs[:0], pairs[~is_joined], directed=True)
    keys, firsts = np.unique(pair_keys(arcs.ends.T), return_index=True)
    gone = firsts[np.isin(keys, pair_keys(pairs[is_joined]))]
    return arcs.taking(np.delete(np.arange(len(arcs.ids)), gone))


def _quiet_flips(graph: Graph, gained: int) -> np.ndarray:
    """Additions or removals at nodes of middling degree, which are unlikely to move a maximum."""
    rng, middle = np.random.default_rng(0), max(2, np.median(graph.degrees))
    if gained < 0:
        pairs = graph.pairs()
    else:
        drawn = rng.integers(graph.num_nodes, size=(1000 + 50 * gained, 2))
        pairs = np.unique(np.sort(drawn), axis=0)
        pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & ~are_joined(graph.adjacency, pairs)]
    pairs = rng.permutation(pairs)
    oddness = np.abs(graph.degrees[pairs] - middle).sum(axis=1)
    if len(pairs) < abs(gained):
        raise NotUnderstood("a graph that is nearly complete")
    return edge_flips(pairs[np.argsort(oddness, kind="stable")[: abs(gained)]])
