"""The only way to the victim for a black-box attacker."""

from typing import Protocol

import numpy as np

from graphattack_env.core.jit import kernel
from graphattack_env.core.threat import Threat


class Scorer(Protocol):
    @property
    def clean(self) -> np.ndarray:
        """Logits on the clean graph, shape (cases, classes)."""

    @property
    def search_limit(self) -> int:
        """How many queries it answers in a reasonable time."""

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, shape (queries, classes)."""


class OutOfQueries(RuntimeError):
    """An attacker asked for more than `max_queries`."""


@kernel
def _charge(queries: np.ndarray, targets: np.ndarray, amount: int) -> int:
    most = 0
    for target in targets:
        queries[target] += amount
        most = max(most, queries[target])
    return most


class Oracle:
    """Checks edits, counts queries and answers them. One query is one edited graph evaluated."""

    def __init__(
        self,
        threat: Threat,
        victim: Scorer,
        feedback: str = "label",
        max_queries: int | None = None,
    ) -> None:
        self.threat = threat
        self.feedback = feedback
        self.max_queries = max_queries
        self.search_limit = victim.search_limit
        self.clean_labels: np.ndarray = victim.clean.argmax(axis=1)
        self.queries = np.zeros(threat.graph.num_cases, np.int64)
        self._victim = victim

    def remaining(self, targets: np.ndarray | int) -> np.ndarray:
        """The queries that each target has left."""
        limit = np.iinfo(np.int64).max if self.max_queries is None else self.max_queries
        return limit - self.queries[targets]

    def labels(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """The victim's label for each target under its row of flips."""
        return self._ask(targets, batch).argmax(axis=1)

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        self._require_scores()
        return self._ask(targets, batch)

    def clean_scores(self) -> np.ndarray:
        self._require_scores()
        return self._victim.clean.copy()

    def _require_scores(self) -> None:
        if self.feedback != "scores":
            raise PermissionError("the victim's scores are hidden unless feedback='scores'")

    def _ask(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        targets = np.ascontiguousarray(targets, np.int64)
        batch = np.ascontiguousarray(batch, np.int32)
        self.threat.check(targets, batch)
        most = _charge(self.queries, targets, 1)
        if self.max_queries is not None and most > self.max_queries:
            _charge(self.queries, targets, -1)
            raise OutOfQueries(f"the attack asked for more than {self.max_queries} queries a case")
        return self._victim.scores(targets, batch)
