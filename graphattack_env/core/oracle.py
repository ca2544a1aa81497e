"""The only way to the victim for a black-box attacker."""

import copy
from functools import cached_property
from typing import Protocol

import numpy as np

from graphattack_env.core.graph import unpad
from graphattack_env.core.jit import kernel
from graphattack_env.core.margins import margins, typical_margin
from graphattack_env.core.threat import Threat

GROUP = 0  # the number of the global task's one case


class Scorer(Protocol):
    @property
    def clean(self) -> np.ndarray:
        """Logits on the clean graph, shape (cases, classes)."""

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, shape (queries, classes)."""

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        """Logits of every node under one list of flips."""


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
    """Checks edits, counts queries and answers them. One query is one edited graph evaluated.

    In the global task, `group` holds the nodes that are attacked together.
    """

    def __init__(
        self,
        threat: Threat,
        victim: Scorer,
        feedback: str = "label",
        max_queries: int | None = None,
        group: np.ndarray | None = None,
    ) -> None:
        self.threat, self.group = threat, group
        self.feedback = feedback
        self.max_queries = max_queries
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

    def group_labels(self, flips: np.ndarray) -> np.ndarray:
        """The victim's label for each node of the group, which is one query."""
        return self._of_group(flips).argmax(axis=1)

    def damage(self, target: int, batch: np.ndarray) -> np.ndarray:
        """How much each row of flips harms a case. It is infinite once the label has changed.

        Short of that it is minus the margin where scores are shown, and otherwise 0. For a group it
        is the share of changed labels, with margins to break ties.
        """
        targets, scored = np.full(len(batch), target), self.feedback == "scores"
        if self.group is None:
            logits, label = self._ask(targets, batch), self.clean_labels[targets]
            short = -margins(logits, label) if scored else 0.0
            return np.where(logits.argmax(axis=1) != label, np.inf, short)
        labels, damages = self.clean_labels[self.group], []
        for logits in map(self._of_group, batch):
            changed = np.count_nonzero(logits.argmax(axis=1) != labels)
            lean = -np.tanh(margins(logits, labels) / self._unit).mean() / 4 if scored else 0.0
            damages.append((changed + lean) / len(labels))
        return np.array(damages)

    def clean_scores(self) -> np.ndarray:
        self._require_scores()
        return self._victim.clean[: len(self.queries)].copy()

    def for_first_cases(self, threat: Threat) -> "Oracle":
        """An oracle on the start of the same graph, whose queries count for this one too."""
        cases, oracle = threat.graph.num_cases, copy.copy(self)
        oracle.threat, oracle.queries = threat, self.queries[:cases]
        oracle.clean_labels = self.clean_labels[:cases].copy()
        return oracle

    @cached_property
    def _unit(self) -> float:
        return typical_margin(self._victim.clean) / 2

    def _require_scores(self) -> None:
        if self.feedback != "scores":
            raise PermissionError("the victim's scores are hidden unless feedback='scores'")

    def _ask(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        return self._victim.scores(*self._admit(targets, batch))

    def _of_group(self, flips: np.ndarray) -> np.ndarray:
        flips = self._admit(np.array([GROUP]), flips[None])[1][0]
        return self._victim.everywhere(unpad(flips))[self.group]

    def _admit(self, targets: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = np.ascontiguousarray(targets, np.int64)
        batch = np.ascontiguousarray(batch, np.int32)
        self.threat.check(targets, batch)
        most = _charge(self.queries, targets, 1)
        if self.max_queries is not None and most > self.max_queries:
            _charge(self.queries, targets, -1)
            raise OutOfQueries(f"the attack asked for more than {self.max_queries} queries a case")
        return targets, batch
