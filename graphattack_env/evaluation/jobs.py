"""Handing an attack what its knowledge allows, and nothing more."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from graphattack_env.attacks.job import Job, Knowledge
from graphattack_env.core.dataset import Dataset
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.settings import require_counts
from graphattack_env.defenses.kinds import Purifier
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.attackers import Entrant, Replay
from graphattack_env.victims.gradients import WhiteBox
from graphattack_env.victims.temporal.model import by_snapshot


def job_for(
    problem: Problem, entrant: Entrant, judged: np.ndarray, seed: int, max_queries: int | None
) -> Job:
    """The job of attacking all the judged cases. An attack gets it through `as_seen`."""
    require_counts(0, seed=seed, max_queries=0 if max_queries is None else max_queries)
    knowledge, dataset = entrant.attack.knowledge, problem.dataset
    oracle = problem.oracle(max_queries if knowledge == Knowledge.BLACK_BOX else 0, judged)
    given = replace(dataset.given, uncleaned=None, extras=())  # either may hold labels
    data = replace(dataset, y=np.full_like(dataset.y, -1), given=given)
    if knowledge == Knowledge.GRAY_BOX:
        known = _to_learn_from(problem, judged)
        data.y[known.train] = known.y[known.train]
    cases = np.array([GROUP]) if problem.threat.whole else judged
    job = Job(problem.threat, cases, oracle, seed, data)
    if knowledge != Knowledge.WHITE_BOX or isinstance(entrant.attack, Replay):
        return job
    box = None if entrant.transfer else WhiteBox.of(problem.victim)
    if box is not None:
        return replace(job, box=box)
    return replace(job, box=_stand_in(problem, judged, entrant.transfer), transfer=True)


def as_seen(job: Job) -> Iterator[Job]:
    """The job itself, or for links one job a snapshot, oldest first, that holds only its past."""
    if job.threat.graph.task != "link":
        yield job
        return
    for snapshot, targets in by_snapshot(job.threat.graph, job.targets).items():
        data = job.data.before(snapshot)
        threat, box = replace(job.threat, graph=data.graph), job.box
        if box is not None:
            box = replace(box, graph=data.graph, x=box.x[: data.graph.num_nodes].clone())
        oracle = job.oracle.for_first_cases(threat)
        yield replace(job, threat=threat, targets=targets, oracle=oracle, data=data, box=box)


def _to_learn_from(problem: Problem, judged: np.ndarray) -> Dataset:
    """The data with the victim's prediction for each training label that is under judgement."""
    dataset = problem.dataset
    learnt = np.append(dataset.train, dataset.val)
    hidden = learnt if dataset.unsplit else np.intersect1d(learnt, judged)
    if not len(hidden):
        return dataset
    y, predicted = dataset.y.copy(), problem.victim.clean[hidden].argmax(axis=1)
    y[hidden] = np.where(predicted < len(dataset.classes), predicted, -1)
    train, val = (cases[y[cases] >= 0] for cases in (dataset.train, dataset.val))
    return replace(dataset, y=y, train=train, val=val)


def _stand_in(problem: Problem, judged: np.ndarray, on_purpose: bool) -> WhiteBox:
    """The victim without its defenses if that was asked for, or else a GCN like it."""
    recipe, seed = problem.recipe, problem.victim_seed
    recipe = replace(recipe, poisoned=False, device=problem.victim.model.x.device)
    if on_purpose and recipe.defenses:
        box = WhiteBox.of(replace(recipe, defenses=()).fit(problem.dataset, seed))
        if box is not None:
            return box
    purifiers = () if on_purpose else tuple(recipe.some(Purifier))
    recipe = replace(recipe, victim="gcn", defenses=purifiers, output=None)
    box = WhiteBox.of(recipe.fit(_to_learn_from(problem, judged), seed + 1))
    assert box is not None
    return box
