"""Query distinct random perturbations until one works: the fair rival of an agent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.random import random_flips
from graphattack_env.attacks.search import Trials
from graphattack_env.core.graph import as_flips


@dataclass(frozen=True)
class RandomSearch(Attack):
    name = "random-search"
    knowledge = Knowledge.BLACK_BOX

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        for target in job.targets:
            trials = Trials(job.oracle, target)
            draws = _draws(job, target, trials.left)
            while trials.open and (flips := next(draws, None)) is not None:
                trials.damage(flips)
            yield trials.best


def _draws(job: Job, target: int, wanted: int) -> Iterator[np.ndarray]:
    threat, rng = job.threat, job.rng(target)
    if threat.budgets[target] != 1:
        while True:
            yield random_flips(threat, target, rng)
    elif threat.rewire:
        moves = threat.moves(target, as_flips())
        yield from moves[rng.choice(len(moves), min(wanted, len(moves)), replace=False)]
    else:
        yield from threat.draw(target, wanted, rng)[:, None]
