"""The only way to the victim for a black-box attacker."""

import copy
from functools import cached_property

import numpy as np

from graphattack_env.core.jit import kernel
from graphattack_env.core.margins import typical_margin
from graphattack_env.goals.goal import Goal
from graphattack_env.tasks.task import Scorer, Task
from graphattack_env.threats.threat import Threat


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

    Each answer is about the cases at stake for its target, as `task` says.
    """

    def __init__(
        self,
        threat: Threat,
        task: Task,
        goal: Goal,
        scorer: Scorer,
        feedback: str = "label",
        max_queries: int | None = None,
    ) -> None:
        self.threat, self.task, self.goal = threat, task, goal
        self.feedback, self.max_queries = feedback, max_queries
        self.clean_labels: np.ndarray = goal.predict(scorer.clean)
        self.num_classes: int = scorer.clean.shape[1]
        self.queries = np.zeros(task.num_cases, np.int64)
        self._scorer = scorer

    def remaining(self, targets: np.ndarray | int) -> np.ndarray:
        """The queries that each target has left."""
        limit = np.iinfo(np.int64).max if self.max_queries is None else self.max_queries
        return limit - self.queries[targets]

    def labels(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """The victim's labels for each target under its row of flips."""
        return self.goal.predict(self._ask(targets, batch))

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        self._require_scores()
        return self._ask(targets, batch)

    def won(self, targets: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each of those labels reaches the goal. This costs no query."""
        return self.goal.reached(labels, self.clean_labels[self.task.at_stake(targets)])

    def damage(self, target: int, batch: np.ndarray) -> np.ndarray:
        """How much each row of flips harms a target. Margins count only where scores are shown."""
        targets = np.full(len(batch), target)
        outputs, margins = self._ask(targets, batch), None
        if self.feedback == "scores":
            references = self.clean_labels[self.task.at_stake(targets)]
            margins = self.goal.margins(outputs, references) / (self.margin_unit / 2)
        return self.task.damage(self.won(targets, self.goal.predict(outputs)), margins)

    def clean_scores(self) -> np.ndarray:
        self._require_scores()
        return self._scorer.clean[: len(self.queries)].copy()

    def under(self, threat: Threat) -> "Oracle":
        """One that takes the edits of another threat."""
        oracle = copy.copy(self)
        oracle.threat = threat
        return oracle

    def mute(self) -> "Oracle":
        """One about the same cases that takes no query."""
        oracle = copy.copy(self)
        oracle.queries, oracle.max_queries = np.zeros_like(self.queries), 0
        return oracle

    def narrowed(self, threat: Threat) -> "Oracle":
        """An oracle on the start of the same graph, whose queries count for this one too."""
        cases, oracle = threat.task.num_cases, copy.copy(self)
        oracle.threat, oracle.task, oracle.queries = threat, threat.task, self.queries[:cases]
        oracle.clean_labels = self.clean_labels[:cases].copy()
        return oracle

    @cached_property
    def margin_unit(self) -> float:
        """The size of a margin that matters."""
        self._require_scores()
        return self.goal.margin_unit(typical_margin(self._scorer.clean))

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
        return self.task.outputs(self._scorer, targets, batch)
