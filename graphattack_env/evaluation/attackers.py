"""Agents and saved edits in the shape of an attack."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.planning import proposals
from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.attacks.search import first_success
from graphattack_env.core.graph import as_flips
from graphattack_env.core.naming import build
from graphattack_env.core.threat import is_count
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.stored import require_same_data


@dataclass(frozen=True)
class AgentAttack:
    """One attempt a case, or with `max_queries=k` up to k distinct ones, best first."""

    agent: Agent
    problem: Problem
    hidden: set[int] = field(default_factory=set)  # targets whose window left out a legal move

    knowledge = Knowledge.BLACK_BOX

    @property
    def name(self) -> str:
        return self.agent.name

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        self.agent.require_fit(self.problem)
        return self._attack(job)

    def _attack(self, job: Job) -> Iterator[np.ndarray]:
        attempts = job.oracle.max_queries
        plans = proposals(self.agent, self.problem, job.targets, attempts or 1)
        for target, plan in zip(job.targets, plans, strict=True):
            if plan.hides_moves:
                self.hidden.add(target)
            tries = [flips for flips in plan.ranked if len(flips)]
            best = tries[0] if tries else as_flips()
            if attempts is None and job.threat.rewire:  # ReWatt asks after every rewiring
                tries = [best[:stop] for stop in range(2, len(best) + 1, 2)]
            found = first_success(job.oracle, target, (flips[None] for flips in tries))
            yield best if found is None else found

    def notes(self, targets: np.ndarray) -> list[str]:
        trained, now = self.agent.trained_on, self.problem.description()
        facets = {"data or split": "dataset_hash", "victim": "victim_hash", "threat": "threat"}
        other = [facet for facet, key in facets.items() if trained[key] != now[key]]
        notes = []
        if other:
            origin = f"{trained['dataset']} against {trained['victim']}"
            notes.append(
                f"{self.name} is transferred: it trained on {origin} (other {', '.join(other)})"
            )
        if trained["dataset_hash"] == now["dataset_hash"]:
            seen = np.isin(targets, self.problem.dataset.cases("train")).sum()
            notes += [f"{self.name} trained on {seen:,} of these cases"] if seen else []
        return notes


@dataclass(frozen=True)
class Replay:
    name: str
    knowledge: Knowledge
    flips: dict[int, np.ndarray]
    unattacked: set[int]  # targets that the first victim got wrong, which have no edits

    @classmethod
    def of(cls, report: Report, problem: Problem, first: int | None = None) -> "Replay":
        require_same_data(report, problem)
        if first is not None and not is_count(first):
            raise ValueError(f"first must be an int of at least 0, not {first!r}")
        graph = problem.dataset.graph
        stop = first and first * (2 if report.setting["threat"]["rewire"] else 1)
        targets = graph.case_numbers(case.target for case in report.cases).tolist()
        cases = dict(zip(targets, report.cases, strict=True))
        same_victim = report.setting["victim_hash"] == problem.victim.digest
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
        return (
            [f"{count:,} cases have no edits, as the first victim got them wrong"] if count else []
        )


def as_attack(attack: Any, problem: Problem) -> Attack:
    if isinstance(attack, str):
        return build("attack", attack, ATTACKS)
    if isinstance(attack, Report):
        return Replay.of(attack, problem)
    if isinstance(attack, Agent):
        return AgentAttack(attack, problem)
    if not (callable(attack) and hasattr(attack, "name") and hasattr(attack, "knowledge")):
        raise TypeError(
            f"an attack is a name, an agent, a report or an Attack object, not {attack!r}"
        )
    return attack
