"""What an attack is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.finding import Finding
from graphattack_env.certificates.verifier import Verifier
from graphattack_env.core.flips import is_injection, no_flips
from graphattack_env.core.injections import NewNodes
from graphattack_env.core.settings import Checked
from graphattack_env.core.traits import Needs, require
from graphattack_env.data.dataset import Dataset
from graphattack_env.goals.goal import Goal
from graphattack_env.tasks.task import Task
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.gradients import GAINS, Gain, Relaxed, WhiteBox
from graphattack_env.victims.relaxed_injection import RelaxedInjection


class Knowledge(StrEnum):
    NONE = "none"
    BLACK_BOX = "black box"  # the oracle
    GRAY_BOX = "gray box"  # the training labels
    TRANSFER = "transfer"  # the gradients of another model than the victim
    WHITE_BOX = "white box"  # the victim's gradients
    ALL = "all"  # the worst case of several attacks


Proposer = Callable[["AttackContext", int], Iterable[np.ndarray]]
"""Gives some lists of flips that may harm a target."""


@dataclass(frozen=True)
class Insight:
    """What an attack that looks inside the victim gets, beyond its gradients."""

    oracle: Oracle  # with the scores of single cases, by the victim as trained on the clean graph
    queries: int  # how many of those one case is worth, given what they cost
    has_margins: bool  # which a victim that returns labels has not
    retrains: bool  # whether the judge asks another victim, trained on the edited graph
    verifier: Verifier | None
    adaptive: tuple[Proposer, ...]  # the attacks that are known against its defense
    pretrained: Proposer | None  # the plans of the agent that ships with the package


@dataclass(frozen=True)
class AttackContext:
    """All that an attack may know."""

    threat: Threat
    targets: np.ndarray
    oracle: Oracle
    seed: int
    data: Dataset  # with the training labels for a gray-box attack, and otherwise with no label
    white_box: WhiteBox | None = None  # for white-box attacks alone
    transfer: bool = False  # whether `white_box` holds a stand-in, whose defeat proves little
    insight: Insight | None = None
    findings: dict[int, Finding] = field(default_factory=dict)  # which an ensemble adds to

    @property
    def inside(self) -> Insight:
        if self.insight is None:
            raise PermissionError("only an attack that sets looks_inside sees the victim's inside")
        return self.insight

    @property
    def task(self) -> Task:
        return self.oracle.task

    @property
    def goal(self) -> Goal:
        return self.oracle.goal

    def rng(self, target: int) -> np.random.Generator:
        """A case's own random numbers, the same whichever other cases are attacked."""
        return np.random.default_rng([self.seed, target])

    def at_stake(self, target: int) -> np.ndarray:
        """The cases to bring down for a target: all but those that start at the goal."""
        cases = np.atleast_1d(self.task.at_stake(target))
        reachable = self.goal.reachable(self.oracle.clean_labels[cases], self.oracle.num_classes)
        return cases[reachable]

    def gains(self, target: int, batch: np.ndarray) -> np.ndarray:
        """Minus the white box's widest margin under each row of flips, in its own unit."""
        assert self.white_box is not None
        targets = np.full(len(batch), target)
        outputs = self.white_box.outputs(self.task, targets, np.ascontiguousarray(batch))
        if outputs is None:
            return np.array([self.outcome(target, flips)[0] for flips in batch])
        margins = self.goal.margins(outputs, self.oracle.clean_labels[self.task.at_stake(targets)])
        return -self.white_box.scale * margins.reshape(len(batch), -1).max(axis=1)

    def outcome(self, target: int, flips: np.ndarray) -> tuple[float, bool]:
        """The white box's gain under some flips, and whether every case has then fallen."""
        relaxed = self.relax(target, flips)
        return relaxed.outcome(np.arange(len(relaxed.slots)))

    def best_of_aims(
        self, attack: Callable[["AttackContext", int], np.ndarray], target: int
    ) -> np.ndarray:
        """The most harmful flips of a gradient attack that follows each of the goal's aims."""
        assert self.white_box is not None
        if len(aims := self.goal.aims()) == 1:
            return attack(self, target)
        best, most = no_flips(), -np.inf
        for aim in aims:
            flips = attack(replace(self, white_box=replace(self.white_box, goal=aim)), target)
            if not len(flips):
                continue
            gain, has_won = self.outcome(target, flips)
            if has_won and not self.transfer:
                return flips
            if gain > most:
                best, most = flips, gain
        return best

    def relax(
        self, target: int, flips: np.ndarray, loss: str = "tanh", temperature: float = 1.0
    ) -> Relaxed:
        """The loss of a target over some flips, with the clean predictions as its labels."""
        if not is_injection(flips).any():
            return Relaxed(*self._loss(target, loss, temperature), flips)
        nodes = self.threat.graph.num_nodes
        new = NewNodes.of(flips, nodes)
        features = new.features(self.data.x, flips)
        return self.relax_new_nodes(target, new.pairs(nodes), features, loss, temperature)

    def relax_new_nodes(
        self,
        target: int,
        pairs: np.ndarray,
        features: np.ndarray,
        loss: str = "tanh",
        temperature: float = 1.0,
    ) -> RelaxedInjection:
        """The same over the edges of some new nodes, and over their features."""
        return RelaxedInjection(*self._loss(target, loss, temperature), pairs, features)

    def _loss(
        self, target: int, loss: str, temperature: float
    ) -> tuple[WhiteBox, np.ndarray, np.ndarray, Gain]:
        assert self.white_box is not None
        white_box = replace(self.white_box, scale=self.white_box.scale / temperature)
        cases = self.at_stake(target)
        # Capping a margin moves effort to other nodes. Alone, it would only hide the gradient.
        gain = GAINS["margin" if len(cases) == 1 and loss != "ce" else loss]
        return white_box, cases, self.oracle.clean_labels[cases], gain


@dataclass(frozen=True)
class Record:
    """What an attack says of itself once it has run."""

    notes: tuple[str, ...] = ()
    hidden: frozenset[int] = frozenset()  # targets for which it could not see every legal move
    training_queries: int = 0
    learning_curve: tuple[dict[str, float], ...] = ()
    against_defense: str | None = None  # where that does not follow from its knowledge
    certified: frozenset[int] = frozenset()  # targets that it has proven safe
    sources: dict[int, str] = field(default_factory=dict)  # the member behind each target's result
    version: int | None = None  # of an ensemble


class Attack(Checked, ABC):
    """Settings go to the constructor, and the problem to the call."""

    name: str
    knowledge: Knowledge
    needs: ClassVar[Needs] = {}
    looks_inside = False  # it gets an `Insight`, the training labels, and scores without limit
    may_pass = False  # whether it is no failure if it makes no edit at all
    exact = False  # whether no attack within the threat can do better
    limit: float | None = None  # the most queries that an exact attack takes on, if it says so

    @abstractmethod
    def __call__(self, context: AttackContext) -> Iterable[np.ndarray]:
        """The flips for each of `context.targets`, in order. The judge checks them."""

    @property
    def needs_gradients(self) -> bool:
        return self.knowledge == Knowledge.WHITE_BOX

    def require(self, threat: Threat) -> None:
        """Raise `Mismatch` if the attack makes no sense under this threat, or would not fit."""
        require(self.name, self.needs, threat.traits)

    def record(self, context: AttackContext) -> Record:
        return Record()
