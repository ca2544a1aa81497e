"""Handing an attack what its knowledge allows, and nothing more."""

from dataclasses import replace

import numpy as np

from graphattack_env.attacks.job import Job, Knowledge
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.settings import require_counts
from graphattack_env.defenses.kinds import Purifier
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.attackers import Entrant, Replay
from graphattack_env.victims.gradients import WhiteBox


def job_for(
    problem: Problem, entrant: Entrant, targets: np.ndarray, seed: int, max_queries: int | None
) -> Job:
    require_counts(0, seed=seed, max_queries=0 if max_queries is None else max_queries)
    knowledge, dataset = entrant.attack.knowledge, problem.dataset
    oracle = problem.oracle(max_queries if knowledge == Knowledge.BLACK_BOX else 0, targets)
    data = replace(dataset, y=np.full_like(dataset.y, -1))
    if knowledge == Knowledge.GRAY_BOX:
        data.y[dataset.train] = dataset.y[dataset.train]
    cases = np.array([GROUP]) if problem.threat.whole else targets
    job = Job(problem.threat, cases, oracle, seed, data)
    if knowledge != Knowledge.WHITE_BOX or isinstance(entrant.attack, Replay):
        return job
    box = None if entrant.transfer else WhiteBox.of(problem.victim)
    return replace(job, box=box or _stand_in(problem, entrant.transfer), transfer=box is None)


def _stand_in(problem: Problem, on_purpose: bool) -> WhiteBox:
    """The victim without its defenses if that was asked for, or else a GCN like it."""
    recipe, dataset, seed = problem.recipe, problem.dataset, problem.victim_seed
    recipe = replace(recipe, poisoned=False, device=problem.victim.model.x.device)
    if on_purpose and recipe.defenses:
        box = WhiteBox.of(replace(recipe, defenses=()).fit(dataset, seed))
        if box is not None:
            return box
    purifiers = () if on_purpose else tuple(recipe.some(Purifier))
    box = WhiteBox.of(replace(recipe, victim="gcn", defenses=purifiers).fit(dataset, seed + 1))
    assert box is not None
    return box
