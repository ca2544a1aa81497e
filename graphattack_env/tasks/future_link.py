"""Whether two nodes are linked in the next snapshot of a history."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.cases import NO_NODE, Cases
from graphattack_env.core.flips import touched_nodes
from graphattack_env.core.storage import content_hash
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.core.traits import Trait
from graphattack_env.observations.links import LinkObserver
from graphattack_env.tasks.display import Display, Focus
from graphattack_env.tasks.task import Task, listed


class FutureLinkDisplay(Display):
    aim = "the prediction for one {split}link at a time, by editing the history"
    whole_is_list = case_is_list = True

    @staticmethod
    def edit_rows(rows: list[tuple[Any, ...]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        columns = ["target_snapshot", "target_u", "target_v", "fooled", "step", "edit"]
        return [*columns, "snapshot", "u", "v"], [
            (*target, fooled, step, edit, snapshot, u, v)
            for target, fooled, step, edit, (snapshot, u), (_, v) in rows
        ]

    @staticmethod
    def edge_rows(rows: list[tuple[Any, Any]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        return ["snapshot", "source", "target"], [(t, u, v) for (t, u), (_, v) in rows]

    @staticmethod
    def typed(case_id: Any) -> str:
        return ",".join(map(str, case_id))

    def attributes(
        self, part: int, y: np.ndarray | None, masks: dict[str, Any], target: int | None
    ) -> dict[str, Any]:
        names = [name for _, name in self._node_ids(part)["node_ids"]]
        return {"node_ids": names, "snapshot": int(part)}

    def node_labels(self, target: int, known: np.ndarray) -> dict[int, int]:
        return {}

    def focus(self, target: int, flips: np.ndarray) -> Focus:
        """On the two ends in the latest snapshot, and in those with edits."""
        focus = super().focus(target, flips)
        snapshots = self.graph.part_of([focus.starred[-1], *touched_nodes(flips).ravel()])
        starred = [v for v in focus.starred if self.graph.part_of(v) in snapshots]
        return focus._replace(starred=starred)

    def colours(self, target: int, nodes: list[int], predictions: np.ndarray) -> np.ndarray:
        return self.graph.part_of(nodes)

    def colour_name(self, group: int, class_name: Callable[[int], str]) -> str:
        return f"snapshot {group}"

    def node_name(self, node_id: Any) -> Any:
        return node_id[1]


@dataclass(frozen=True, eq=False)
class FutureLinkTask(Task):
    """The graph's parts are snapshots, whose nodes have the ids (snapshot, node).

    Case i asks about `pairs[i]` in snapshot `times[i]`, and the model sees the `history` snapshots
    before it. The pair's two ends in those are the case's centres, and its edge there is protected.
    """

    times: np.ndarray  # (cases,), ascending
    pairs: np.ndarray  # (cases, 2), numbered within a snapshot
    history: int

    name = labels = "link"
    traits = frozenset({Trait.ONE_TARGET, Trait.CENTRES})
    observer = LinkObserver
    display = FutureLinkDisplay
    loader = "links"
    takes_no_values = True
    signature = "f(xs, edge_indices, pairs)"

    @cached_property
    def cases(self) -> Cases:
        parts = self.graph.parts
        latest_first = self.times[:, None, None] - 1 - np.arange(self.history)[:, None]
        ends = parts[latest_first] + self.pairs[:, None]  # (cases, history, 2)
        ends[ends >= parts[latest_first + 1]] = NO_NODE  # the node had not joined yet
        first, stop = parts[self.times - self.history], parts[self.times]
        return Cases.of(first, stop, centres=ends.reshape(len(ends), -1), protected=ends)

    @cached_property
    def digest(self) -> str:
        rows = np.column_stack([self.cases.first, self.cases.stop, self.cases.centres])
        return content_hash(*self.graph.adjacency, self.graph.parts, rows)

    def case_id(self, target: int) -> Any:
        (_, u), (_, v) = (self.node_id(target, end) for end in self.cases.protected[target, 0])
        return int(self.times[target]), u, v

    def case_ids(self, targets: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self.case_id, targets), object, len(targets))

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        try:
            return np.array([self._by_id[tuple(name)] for name in listed(ids)], np.int64)
        except (KeyError, TypeError) as error:
            raise ValueError(f"no case is (snapshot, u, v) = {error}") from None

    def subgraph(self, cases: np.ndarray, flips: np.ndarray) -> Subgraph:
        time = self.times[cases[0]]
        starts = self.graph.parts[time - self.history : time + 1]
        subgraph = super().subgraph(cases, flips)
        return subgraph._replace(snapshots=starts - starts[0])

    def pairs_of(self, cases: np.ndarray) -> np.ndarray:
        return self.pairs[cases].T

    def node_names(self) -> list[Any]:
        return [name for _, name in super().node_names()]

    def visible(self, targets: np.ndarray) -> Iterator[tuple[Task, np.ndarray]]:
        """One snapshot after another, each with nothing but its past."""
        for same_time in self.passes(targets):
            time = self.times[same_time[0]]
            known = self.times <= time
            graph = self.graph.first_parts(time)
            past = replace(self, graph=graph, times=self.times[known], pairs=self.pairs[known])
            yield past, same_time

    @cached_property
    def _by_id(self) -> dict[Any, int]:
        return {self.case_id(target): target for target in range(self.num_cases)}
