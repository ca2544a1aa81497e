"""The user's own attack: one function from a case to its edits, in the user's own ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge, Record
from graphattack_env.core.flips import no_flips
from graphattack_env.data.export import case_to_pyg
from graphattack_env.moves.edits import Edit


class CaseView:
    """What the function is told of a case. In the global task, targets and labels are lists."""

    def __init__(self, context: AttackContext, target: int) -> None:
        self._job, self._target, self._task = context, target, context.task
        self.target = self._task.group_ids() or self._task.case_id(target)
        self.clean_label = self._named(context.oracle.clean_labels[self._task.at_stake(target)])
        self.budget = int(context.threat.budgets[target])
        self.rng = context.rng(target)

    @property
    def queries_left(self) -> int:
        return int(self._job.oracle.remaining(self._target))

    def to_pyg(self) -> Any:
        """The clean graph without its labels, or the snapshots of a link's history."""
        data = case_to_pyg(self._job.data, self._target, no_flips())
        if not isinstance(data, list):
            del data.y
        return data

    def moves(self, edits: Iterable[Edit] = ()) -> list[list[Edit]]:
        """The legal moves after `edits`. Each is a list of edits, and most have just one."""
        threat, made = self._job.threat, self._checked(edits)
        return [
            threat.to_edits(self._target, move, made) for move in threat.moves(self._target, made)
        ]

    def query(self, edits: Iterable[Edit]) -> Any:
        """The victim's label after the edits."""
        oracle, flips = self._job.oracle, self._checked(edits)
        return self._named(oracle.labels(np.array([self._target]), flips[None])[0])

    def damage(self, edits: Iterable[Edit]) -> float:
        """A query whose answer is a number to maximise. See `Oracle.damage`."""
        return float(self._job.oracle.damage(self._target, self._checked(edits)[None])[0])

    def _checked(self, edits: Iterable[Edit]) -> np.ndarray:
        flips = self._job.threat.from_edits(self._target, edits)
        self._job.threat.check(np.array([self._target]), flips[None])
        return flips

    def _named(self, labels: Any) -> Any:
        name = self._job.goal.named
        return list(map(name, labels)) if self._task.group_ids() else name(labels)


@dataclass(frozen=True)
class FunctionAttack(Attack):
    name: str
    function: Any  # from a `CaseView` to edits

    knowledge = Knowledge.BLACK_BOX

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        for target in context.targets:
            if (edits := self.function(CaseView(context, target))) is None:
                raise TypeError(f"{self.name} returned None; return a list of edits, or []")
            yield context.threat.from_edits(target, edits)

    def record(self, context: AttackContext) -> Record:
        return Record(against_defense=None if context.oracle.queries.any() else "oblivious")
