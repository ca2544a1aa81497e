"""Query distinct random perturbations until one works: the fair rival of an agent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Job, Knowledge
from graphattack_env.attacks.random import random_flips
from graphattack_env.attacks.search import first_success
from graphattack_env.core.graph import as_flips, edit_set

DEFAULT_QUERIES = 100
REPEATS = 20  # give up once draws have outnumbered distinct ones this many times over


@dataclass(frozen=True)
class RandomSearch:
    """Spends `max_queries` on a case, or 100 if there is no such cap."""

    name = "random-search"
    knowledge = Knowledge.BLACK_BOX

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        for target in job.targets:
            found = first_success(job.oracle, target, _draws(job, target))
            yield as_flips() if found is None else found


def _draws(job: Job, target: int) -> Iterator[np.ndarray]:
    threat, rng = job.threat, job.rng(target)
    wanted = DEFAULT_QUERIES if job.oracle.max_queries is None else job.oracle.max_queries
    if threat.budgets[target] == 1:
        moves = threat.moves(target, as_flips())
        yield from moves[rng.choice(len(moves), min(wanted, len(moves)), replace=False), None]
        return
    seen: set[frozenset[frozenset[int]]] = {frozenset()}
    drawn = 0
    while len(seen) <= wanted and (drawn := drawn + 1) <= REPEATS * len(seen):
        flips = random_flips(threat, target, rng)
        if (key := edit_set(flips)) not in seen:
            seen.add(key)
            yield flips[None]
