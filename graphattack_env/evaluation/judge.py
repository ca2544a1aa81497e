"""Running an attack and judging its edits with the plain model."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from graphattack_env.attacks.function import FunctionAttack
from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.progress import track
from graphattack_env.defenses.poisoning import Poisoning
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.attackers import AgentAttack, Entrant, Replay, enter
from graphattack_env.evaluation.cost import require_affordable
from graphattack_env.evaluation.footprint import footprint
from graphattack_env.evaluation.jobs import as_seen, job_for
from graphattack_env.evaluation.report import Case, Report, Tally
from graphattack_env.evaluation.stored import load_report
from graphattack_env.evaluation.targets import Targets, select
from graphattack_env.evaluation.words import NO_SPLIT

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
        attack: A trained agent, an attack's name or object, or a function from a case to edits.
        seed: Seeds the attack and any random choice of targets.
        split: "test", "val" or "train".
        max_queries: The most queries that the attack may spend on a case.
        targets: "all" of the split, "nettack", "degree:3-5", "sample:100", or a list of ids.
    """
    problem = problem_of(env)
    cases = select(problem, split, targets, seed)
    return prepare(problem, attack, cases, split, seed, max_queries)()


def replay(env: Any, report: Report | str | Path, *, first: int | None = None) -> Report:
    """Judge a report's edits, or the `first` moves of each case, against the victim of `env`."""
    report = report if isinstance(report, Report) else load_report(report)
    return replay_on(problem_of(env), report, first)


def replay_on(problem: Problem, report: Report, first: int | None = None) -> Report:
    attack = Replay.of(report, problem, first)
    ids = [case.target for case in report.cases] if report.nodes is None else report.nodes
    targets = problem.dataset.graph.case_numbers(ids)
    return prepare(problem, attack, targets, report.split, report.seed, None)()


def prepare(
    problem: Problem,
    given: Any,
    targets: np.ndarray,
    split: str,
    seed: int,
    max_queries: int | None,
) -> Callable[[], Report]:
    """Do all that may refuse an attack, and return the function that does the work."""
    entrant, whole = enter(given, problem), problem.threat.whole
    problem.victim.check_unchanged()
    right = problem.victim.clean[targets].argmax(axis=1) == problem.dataset.y[targets]
    job, attack = job_for(problem, entrant, targets, seed, max_queries), entrant.attack
    if not whole:
        job = replace(job, targets=targets[right])
    require_affordable(attack, job, problem.scorer)
    pending, agent = (
        _started(attack, job),
        attack.agent if isinstance(attack, AgentAttack) else None,
    )

    def run() -> Report:
        started = time.perf_counter()
        results = track(pending, entrant.name, len(job.targets))
        found = {target: as_flips(flips) for target, flips in results}
        seconds = time.perf_counter() - started
        hidden = attack.hidden if isinstance(attack, AgentAttack) else set()
        cases = [
            _judge(problem, job, target, found.get(target), target in hidden)
            for target in track((job.targets if whole else targets).tolist(), "Judging")
        ]
        exact = attack.exact and not problem.runs  # its queries saw another seed than the judge
        if exact:
            survivors = targets[[case.correct and not case.fooled for case in cases]]
            exact = bool(job.oracle.remaining(survivors).all())
        degree_shift, homophily_shift = footprint(problem, targets, found)
        return Report(
            attack=entrant.name,
            knowledge=str(Knowledge.TRANSFER if job.transfer else attack.knowledge),
            against_defense=_against_defense(attack, job) if problem.recipe.defenses else None,
            exact=exact,
            cases=cases,
            nodes=list(map(problem.dataset.graph.case_id, targets)) if whole else None,
            setting=problem.description(),
            split=NO_SPLIT if problem.dataset.unsplit else split,
            seed=int(seed),
            max_queries=max_queries and int(max_queries),
            training_queries=agent.training_queries if agent else 0,
            learning_curve=agent.history if agent else [],
            seconds=seconds,
            degree_shift=degree_shift,
            homophily_shift=homophily_shift,
            mlp_accuracy=_blind_accuracy(problem, targets) if problem.recipe.defenses else None,
            notes=_notes(problem, entrant, job, cases),
            versions=dict(_versions()),
        )

    return run


def _started(attack: Attack, job: Job) -> Iterator[tuple[int, np.ndarray]]:
    """Each target with its flips. The attack is called at once, so that it may refuse."""
    parts = (zip(part.targets.tolist(), attack(part), strict=True) for part in as_seen(job))
    return itertools.chain(next(parts, ()), itertools.chain.from_iterable(parts))


def _judge(problem: Problem, job: Job, target: int, flips: np.ndarray | None, hid: bool) -> Case:
    dataset, threat, scorer = problem.dataset, problem.threat, problem.scorer
    stuck = flips is not None and not len(flips) and threat.count_moves(target, flips) == 0
    flips = as_flips() if flips is None else flips
    threat.check(np.array([target]), flips[None])
    if len(flips) and problem.victim.cleanup is not None:
        problem.victim.cleanup.confirm(target, flips)
    nodes = np.array([target]) if job.oracle.group is None else job.oracle.group
    truth, before = dataset.y[nodes], scorer.clean[nodes].argmax(axis=1)[None]
    clean, after = before[0, 0], before
    if isinstance(scorer, Poisoning):
        before, after = (scorer.judged(edits)[:, nodes] for edits in (as_flips(), flips))
    elif threat.whole:
        after = scorer.everywhere(flips)[nodes].argmax(axis=1)[None]
    elif len(flips):
        after = np.array([[scorer.plain(target, flips).argmax()]])
    was, still = before == truth, after == truth
    tally = Tally(was.size, int(was.sum()), int(still.sum()), int((was & ~still).sum()))
    labels = [truth[0], clean, np.bincount(after[:, 0]).argmax() if len(flips) else clean]
    names = [None] * 3 if threat.whole else list(map(dataset.class_name, labels))
    edits, queries = dataset.graph.edits(target, flips), int(job.oracle.queries[target])
    outcome = (edits, queries, tally, stuck, hid, problem)
    return Case(problem.case_id(target), names[0], names[1], names[2], *outcome)


def _against_defense(attack: Attack, job: Job) -> str:
    blind = isinstance(attack, FunctionAttack) and not job.oracle.queries.any()
    if blind or attack.knowledge == Knowledge.NONE:
        return "oblivious"
    if isinstance(attack, AgentAttack):
        return "transfer" if set(attack.differences()) - {"threat"} else "adaptive"
    sees = attack.knowledge in (Knowledge.BLACK_BOX, Knowledge.WHITE_BOX)
    return "adaptive" if sees and not job.transfer else "transfer"


def _blind_accuracy(problem: Problem, targets: np.ndarray) -> float | None:
    """Of an MLP on the features, which is a GCN on no edges."""
    dataset = problem.dataset.with_pairs(as_flips())
    if dataset.unsplit and not len(targets := np.intersect1d(targets, dataset.test)):
        return None  # it would be scored on its own training cases
    recipe = replace(problem.recipe, victim="gcn", defenses=(), poisoned=False, output=None)
    return recipe.model(dataset, problem.victim_seed)[1].accuracy(dataset, targets)


def _notes(problem: Problem, entrant: Entrant, job: Job, cases: list[Case]) -> list[str]:
    name, attacked = entrant.name, len(job.targets)
    notes = [f"data: {note}" for note in problem.dataset.notes]
    notes += [*problem.victim.notes, *_about_the_split(problem)]
    if sum(case.tally.after - case.tally.before for case in cases) > 0:
        notes.append(f"{name} raised the accuracy, so it has failed and shows no robustness")
    if len(np.unique(job.oracle.clean_labels)) == 1:
        notes.append("the victim predicts one class for every case, so its robustness means little")
    if stuck := sum(case.no_legal_move for case in cases):
        notes.append(f"{stuck:,} of the {attacked:,} attacked cases have no legal move")
    if hidden := sum(case.window_hid_move for case in cases):
        notes.append(f"the window hid legal moves from {name} in {hidden:,} cases")
    if job.transfer and not entrant.transfer:
        notes.append(f"the victim has no edge gradients, so {name} used a surrogate GCN")
    if job.box is not None and (dead := list(job.box.live.values()).count(False)):
        notes.append(f"dead gradients: {name} got only zeros in {dead:,} of {attacked:,} cases")
    if isinstance(entrant.attack, AgentAttack | Replay):
        notes += entrant.attack.notes(job.targets if job.oracle.group is None else job.oracle.group)
    return notes


def _about_the_split(problem: Problem) -> list[str]:
    if problem.dataset.unsplit:
        return [
            "the data has no split, so all cases are judged, and it is not known which of them the "
            "model was trained on. Name a split with ga.load_dataset(..., split=...)"
        ]
    if problem.dataset.drawn and not (problem.recipe.built_in or problem.runs):
        return ["ga.load_dataset drew the split, which holds only for a model trained on it"]
    return []


@functools.cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}
