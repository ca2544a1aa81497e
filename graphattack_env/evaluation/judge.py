"""Running an attack and judging its edits with the plain model."""

import functools
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.progress import track
from graphattack_env.core.threat import is_count
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.attackers import AgentAttack, Replay, as_attack
from graphattack_env.evaluation.report import Case, Report
from graphattack_env.evaluation.stored import load_report
from graphattack_env.evaluation.targets import Targets, select
from graphattack_env.victims.binding import bind
from graphattack_env.victims.gradients import EdgeGradients

PACKAGES = ("graphattack-env", "torch", "torch-geometric", "gymnasium", "numba", "numpy")


def evaluate(
    env: Any,
    attack: Any,
    *,
    seed: int = 0,
    split: str = "test",
    max_queries: int | None = None,
    targets: Targets = "all",
) -> Report:
    """Attack the cases that the victim gets right, and report on every case.

    Args:
        env: An environment of this package. It supplies the data, the victim and the threat.
        attack: A trained agent, or an attack's name or object.
        seed: Seeds the attack and any random choice of targets.
        split: "test", "val" or "train".
        max_queries: The most queries that the attack may spend on a case.
        targets: "all" of the split, "nettack", "degree:3-5", "sample:100", or a list of ids.
    """
    problem = problem_of(env)
    return prepare(
        problem, attack, select(problem, split, targets, seed), split, seed, max_queries
    )()


def replay(env: Any, report: Report | str | Path, *, first: int | None = None) -> Report:
    """Judge a report's edits, or the `first` moves of each case, against the victim of `env`."""
    problem = problem_of(env)
    report = report if isinstance(report, Report) else load_report(report)
    attack = Replay.of(report, problem, first)
    targets = np.array(list(attack.flips))
    return prepare(problem, attack, targets, report.split, report.seed, None)()


def prepare(
    problem: Problem,
    attack: Any,
    targets: np.ndarray,
    split: str,
    seed: int,
    max_queries: int | None,
) -> Callable[[], Report]:
    """Do all that may refuse an attack, and return the function that does the work."""
    for name, value in (("seed", seed), ("max_queries", 0 if max_queries is None else max_queries)):
        if not is_count(value):
            raise ValueError(f"{name} must be an int of at least 0, not {value!r}")
    attack = as_attack(attack, problem)
    problem.victim.check_unchanged()
    job = _job(problem, attack, targets, seed, max_queries)
    pending = attack(job)

    def run() -> Report:
        started = time.perf_counter()
        results = [as_flips(flips) for flips in track(pending, attack.name, len(job.targets))]
        seconds = time.perf_counter() - started
        found = dict(zip(job.targets.tolist(), results, strict=True))
        hidden = attack.hidden if isinstance(attack, AgentAttack) else set()
        cases = [
            _judge(problem, t, found.get(t), int(job.oracle.queries[t]), t in hidden)
            for t in track(targets.tolist(), "Judging")
        ]
        survivors = targets[[case.correct and not case.fooled for case in cases]]
        return Report(
            attack=attack.name,
            knowledge=str(Knowledge.TRANSFER if job.transfer else attack.knowledge),
            exact=getattr(attack, "exact", False) and bool(job.oracle.remaining(survivors).all()),
            cases=cases,
            setting=problem.description(),
            split=split,
            seed=int(seed),
            max_queries=max_queries and int(max_queries),
            training_queries=attack.agent.training_queries
            if isinstance(attack, AgentAttack)
            else 0,
            seconds=seconds,
            notes=_notes(problem, attack, job, targets, cases),
            versions=dict(_versions()),
        )

    return run


def _job(
    problem: Problem, attack: Attack, targets: np.ndarray, seed: int, max_queries: int | None
) -> Job:
    oracle = problem.oracle(0 if attack.knowledge == Knowledge.NONE else max_queries)
    right = targets[oracle.clean_labels[targets] == problem.dataset.y[targets]]
    if attack.knowledge != Knowledge.WHITE_BOX or isinstance(attack, Replay):
        return Job(problem.threat, right, oracle, seed)
    if gradients := EdgeGradients.of(problem.victim):
        return Job(problem.threat, right, oracle, seed, gradients)
    surrogate = bind("gcn", problem.dataset, problem.victim_seed, problem.victim.model.x.device)
    return Job(problem.threat, right, oracle, seed, EdgeGradients.of(surrogate), transfer=True)


def _judge(
    problem: Problem, target: int, flips: np.ndarray | None, queries: int, hid: bool
) -> Case:
    dataset, threat = problem.dataset, problem.threat
    before = after = problem.victim.clean[target].argmax()
    edits, stuck = [], False
    if flips is not None and len(flips):
        threat.check(np.array([target]), flips[None])
        after = problem.victim.plain(target, flips).argmax()
        edits = dataset.graph.edits(target, flips)
    elif flips is not None:
        stuck = threat.count_moves(target, flips) == 0
    truth, clean, attacked = map(dataset.class_name, (dataset.y[target], before, after))
    return Case(
        dataset.graph.case_id(target), truth, clean, attacked, edits, queries, stuck, hid, problem
    )


def _notes(
    problem: Problem, attack: Attack, job: Job, targets: np.ndarray, cases: list[Case]
) -> list[str]:
    notes = [f"data: {note}" for note in problem.dataset.notes]
    if len(np.unique(job.oracle.clean_labels)) == 1:
        notes.append("the victim predicts one class for every case, so its robustness means little")
    if stuck := sum(case.no_legal_move for case in cases):
        notes.append(f"{stuck:,} of the {len(job.targets):,} attacked cases have no legal move")
    if hidden := sum(case.window_hid_move for case in cases):
        notes.append(f"the window hid legal moves from {attack.name} in {hidden:,} cases")
    if job.transfer:
        notes.append(f"the victim has no edge gradients, so {attack.name} used a surrogate GCN")
    if isinstance(attack, AgentAttack | Replay):
        notes += attack.notes(job.targets)
    return notes


@functools.cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}
