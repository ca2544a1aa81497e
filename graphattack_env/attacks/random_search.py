"""Query distinct random perturbations until one works: the fair rival of an agent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.random import random_flips
from graphattack_env.attacks.search import Trials


@dataclass(frozen=True)
class RandomSearch(Attack):
    name = "random-search"
    knowledge = Knowledge.BLACK_BOX

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        for target in context.targets:
            trials = Trials(context.oracle, target)
            draws = _draws(context, target, trials.left)
            while trials.open and (flips := next(draws, None)) is not None:
                trials.damage(flips)
            yield trials.best


def _draws(context: AttackContext, target: int, wanted: int) -> Iterator[np.ndarray]:
    threat, rng = context.threat, context.rng(target)
    if threat.budgets[target] == 1:
        yield from threat.draw(target, wanted, rng)
        return
    while True:
        yield random_flips(threat, target, rng)
