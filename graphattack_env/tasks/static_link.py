"""Whether two nodes of one graph are linked, where the graph does not show it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.cases import Cases
from graphattack_env.core.storage import content_hash
from graphattack_env.core.traits import Trait
from graphattack_env.observations.pairs import PairObserver
from graphattack_env.tasks.display import EDIT_COLUMNS, Display
from graphattack_env.tasks.task import Task, listed


class StaticLinkDisplay(Display):
    aim = "the prediction for one {split}pair of nodes at a time, never by flipping that pair"
    unit = "pairs"

    @staticmethod
    def edit_rows(rows: list[tuple[Any, ...]]) -> tuple[list[str], list[tuple[Any, ...]]]:
        columns = ["target_u", "target_v", *EDIT_COLUMNS[1:]]
        return columns, [(*target, *rest) for target, *rest in rows]

    @staticmethod
    def typed(case_id: Any) -> str:
        return ",".join(map(str, case_id))

    def attributes(
        self, part: int, y: np.ndarray | None, masks: dict[str, Any], target: int | None
    ) -> dict[str, Any]:
        """One case's own pair, or the test pairs, under the keys that `RandomLinkSplit` uses."""
        shown = masks.get("test_mask", slice(None)) if target is None else [target]
        labels = {} if y is None else {"edge_label": y[shown].astype(np.float32)}
        return self._node_ids(part) | {"edge_label_index": self.cases.centres[shown].T} | labels

    def node_labels(self, target: int, known: np.ndarray) -> dict[int, int]:
        return {}

    def colours(self, target: int, nodes: list[int], predictions: np.ndarray) -> np.ndarray | None:
        return None


@dataclass(frozen=True, eq=False)
class StaticLinkTask(Task):
    """Case i asks about `pairs[i]`. Its two nodes are its centres, and their edge is protected."""

    pairs: np.ndarray  # (cases, 2), ascending, so that a case's number says nothing of its label

    name, labels = "static-link", "link"
    traits = frozenset({Trait.ONE_TARGET, Trait.CENTRES})
    observer = PairObserver
    display = StaticLinkDisplay
    loader = "links"
    signature = "f(x, edge_index, edge_label_index), f(data), or an encoder f(x, edge_index)"
    default_victim = "gcn"

    @cached_property
    def cases(self) -> Cases:
        first, stop = np.zeros(len(self.pairs)), np.full(len(self.pairs), self.graph.num_nodes)
        return Cases.of(first, stop, centres=self.pairs, protected=self.pairs[:, None])

    @cached_property
    def digest(self) -> str:
        return content_hash(*self.graph.adjacency, self.cases.centres)

    def pairs_of(self, cases: np.ndarray) -> np.ndarray:
        return self.cases.centres[cases].T

    def case_id(self, target: int) -> Any:
        return tuple(self.node_id(target, end) for end in self.pairs[target])

    def case_ids(self, targets: np.ndarray) -> np.ndarray:
        return self._ids[targets]

    def case_numbers(self, ids: Iterable[Any]) -> np.ndarray:
        try:
            return np.array([self._by_id[tuple(listed(pair))] for pair in listed(ids)], np.int64)
        except (KeyError, TypeError) as error:
            raise ValueError(f"no case is the pair (u, v) = {error}") from None

    @cached_property
    def _ids(self) -> np.ndarray:
        return np.fromiter(map(self.case_id, range(self.num_cases)), object, self.num_cases)

    @cached_property
    def _by_id(self) -> dict[Any, int]:
        cases = {pair: target for target, pair in enumerate(self._ids)}
        reverses = {} if self.graph.directed else {(v, u): case for (u, v), case in cases.items()}
        return reverses | cases
