"""Agents, saved edits, names and functions in the shape of an attack."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.planning import proposals
from graphattack_env.attacks.function import FunctionAttack
from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.attacks.search import Trials
from graphattack_env.core.graph import as_flips
from graphattack_env.core.naming import build, take_option
from graphattack_env.core.references import is_reference, load_reference, name_of
from graphattack_env.core.threat import Mismatch, Threat, is_count
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.stored import require_same_data


@dataclass
class AgentAttack(Attack):
    """One attempt a case, or with `max_queries=k` up to k distinct ones, best first."""

    agent: Agent
    problem: Problem
    hidden: set[int] = field(default_factory=set)  # targets whose window left out a legal move

    knowledge = Knowledge.BLACK_BOX

    def __post_init__(self) -> None:
        self.name = self.agent.name

    def require(self, threat: Threat) -> None:
        self.agent.require_fit(self.problem)
        self.refuse(threat.edits == "none", "flips edges, and no features", "gradient")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        attempts, group = job.oracle.max_queries, job.oracle.group
        centres = job.targets if group is None else group[:1]
        plans = proposals(self.agent, self.problem, centres, attempts or 1)
        for target, plan in zip(job.targets, plans, strict=True):
            if plan.hides_moves:
                self.hidden.add(target)
            tries = [flips for flips in plan.ranked if len(flips)]
            best = tries[0] if tries else as_flips()
            if attempts is None and job.threat.rewire:  # ReWatt asks after every rewiring
                tries = [best[:stop] for stop in range(2, len(best) + 1, 2)]
            trials = Trials(job.oracle, target)
            trials.left = len(tries) if attempts is None else attempts
            damages = [trials.damage(flips) for flips in tries if trials.open]
            yield trials.best if np.inf in damages or (damages and group is not None) else best

    def differences(self) -> list[str]:
        trained, now = self.agent.trained_on, self.problem.description()
        facets = {"data or split": "dataset_hash", "victim": "victim_hash"}
        facets |= {"defense": "defense", "threat": "threat"}
        return [facet for facet, key in facets.items() if trained[key] != now[key]]

    def notes(self, targets: np.ndarray) -> list[str]:
        trained, other, notes = self.agent.trained_on, self.differences(), []
        if other:
            origin = f"{trained['dataset']} against {trained['victim']}"
            notes.append(
                f"{self.name} is transferred: it trained on {origin} (other {', '.join(other)})"
            )
        if "data or split" not in other:
            seen = np.isin(targets, self.problem.dataset.cases("train")).sum()
            notes += [f"{self.name} trained on {seen:,} of these cases"] if seen else []
        return notes


@dataclass
class Replay(Attack):
    name: str
    knowledge: Knowledge
    flips: dict[int, np.ndarray]
    unattacked: set[int]  # targets that the first victim got wrong, which have no edits

    @classmethod
    def of(cls, report: Report, problem: Problem, first: int | None = None) -> "Replay":
        require_same_data(report, problem)
        if first is not None and not is_count(first):
            raise ValueError(f"first must be an int of at least 0, not {first!r}")
        if (report.nodes is not None) != problem.threat.whole:
            raise Mismatch(f"these edits are for {report.setting['env']}, whose cases differ")
        graph, setting = problem.dataset.graph, problem.description()
        stop = first and first * (2 if report.setting["threat"]["rewire"] else 1)
        targets = problem.case_numbers([case.target for case in report.cases]).tolist()
        cases = dict(zip(targets, report.cases, strict=True))
        same_victim = all(report.setting[key] == setting[key] for key in ("victim_hash", "defense"))
        return cls(
            f"{report.attack} (replayed{'' if first is None else f', first {first}'})",
            Knowledge(report.knowledge) if same_victim else Knowledge.TRANSFER,
            {target: graph.flips(target, case.edits[:stop]) for target, case in cases.items()},
            {target for target, case in cases.items() if not case.correct},
        )

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        if missing := set(job.targets.tolist()) - self.flips.keys():
            raise ValueError(f"the report to replay lacks {len(missing):,} of the targets")
        return (self.flips[target] for target in job.targets)

    def notes(self, targets: np.ndarray) -> list[str]:
        count = len(self.unattacked.intersection(targets))
        note = f"{count:,} cases have no edits, as the first victim got them wrong"
        return [note] if count else []


class Entrant(NamedTuple):
    """An attack as it stands in a table."""

    name: str
    attack: Attack
    transfer: bool = False  # give it the gradients of another model on purpose


def enter(given: Any, problem: Problem) -> Entrant:
    """Raises `Mismatch` if the attack does not suit the problem."""
    if isinstance(given, str) and not is_reference(given):
        text, transfer = take_option(given, "transfer", False)
        entrant = Entrant(given, build("attack", text, ATTACKS), bool(transfer))
        if transfer and entrant.attack.knowledge != Knowledge.WHITE_BOX:
            raise ValueError(f"transfer is an option of white-box attacks, and not of {text}")
    else:
        attack = _as_attack(load_reference(given) if is_reference(given) else given, problem)
        entrant = Entrant(attack.name, attack)
    entrant.attack.require(problem.threat)
    return entrant


def _as_attack(given: Any, problem: Problem) -> Attack:
    if isinstance(given, Attack):
        return given
    if isinstance(given, Report):
        return Replay.of(given, problem)
    if isinstance(given, Agent):
        return AgentAttack(given, problem)
    if not callable(given):
        raise TypeError(f"an attack is a name, an agent, a report or a function, not {given!r}")
    return FunctionAttack(name_of(given), given)
