"""The user's own attack: one function from a case to its edits, in the user's own ids."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import Edit, as_flips
from graphattack_env.data.export import case_to_pyg


class Brief:
    """What the function is told of a case. In the global task, targets and labels are lists."""

    def __init__(self, job: Job, target: int) -> None:
        self._job, self._target, self._graph = job, target, job.threat.graph
        group = job.oracle.group
        self.target = self._graph.case_id(target)
        if group is not None:
            self.target = [self._graph.case_id(v) for v in group]
        self.clean_label = self._named(job.oracle.clean_labels[target if group is None else group])
        self.budget = int(job.threat.budgets[target])
        self.rng = job.rng(target)

    @property
    def queries_left(self) -> int:
        return int(self._job.oracle.remaining(self._target))

    def to_pyg(self) -> Any:
        """The clean graph without its labels, or the snapshots of a link's history."""
        data = case_to_pyg(self._job.data, self._target, as_flips())
        if not isinstance(data, list):
            del data.y
        return data

    def moves(self, edits: Iterable[Edit] = ()) -> list[list[Edit]]:
        """The legal moves after `edits`. A move is a list of one edit, or of two for a rewiring."""
        moves = self._job.threat.moves(self._target, self._checked(edits))
        return [self._graph.edits(self._target, move) for move in moves]

    def query(self, edits: Iterable[Edit]) -> Any:
        """The victim's label after the edits."""
        oracle, flips = self._job.oracle, self._checked(edits)
        if oracle.group is not None:
            return self._named(oracle.group_labels(flips))
        return self._named(oracle.labels(np.array([self._target]), flips[None])[0])

    def damage(self, edits: Iterable[Edit]) -> float:
        """A query whose answer is a number to maximise. See `Oracle.damage`."""
        return float(self._job.oracle.damage(self._target, self._checked(edits)[None])[0])

    def _checked(self, edits: Iterable[Edit]) -> np.ndarray:
        flips = self._graph.flips(self._target, edits)
        self._job.threat.check(np.array([self._target]), flips[None])
        return flips

    def _named(self, labels: Any) -> Any:
        name = self._job.data.class_name
        return list(map(name, labels)) if np.ndim(labels) else name(labels)


@dataclass(frozen=True)
class FunctionAttack(Attack):
    name: str
    function: Callable[[Brief], Iterable[Edit]]

    knowledge = Knowledge.BLACK_BOX

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        for target in job.targets:
            if (edits := self.function(Brief(job, target))) is None:
                raise TypeError(f"{self.name} returned None; return a list of edits, or []")
            yield job.threat.graph.flips(target, edits)
