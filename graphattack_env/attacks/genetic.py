"""Genetic black-box search (Dai et al. 2018): selection, crossover and mutation of whole attacks.

Fitness is the oracle's damage. With labels alone and one target, it is a random search.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.random import extended, random_flips
from graphattack_env.attacks.search import Trials
from graphattack_env.core.flips import WIDTH, flip_keys, no_flips
from graphattack_env.core.settings import Share
from graphattack_env.threats.threat import Threat


@dataclass(frozen=True)
class Genetic(Attack):
    population: Annotated[int, Meta(ge=2)] = 10
    mutation: Share = 0.2  # the share of a child's moves that are new; at least one is

    name = "genetic"
    knowledge = Knowledge.BLACK_BOX

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (self._attack(context, target) for target in context.targets)

    def _attack(self, context: AttackContext, target: int) -> np.ndarray:
        trials, rng = Trials(context.oracle, target), context.rng(target)
        alive: list[tuple[float, np.ndarray]] = []  # fittest first, and among equals newest first
        while trials.open:
            if len(alive) < self.population:
                child = random_flips(context.threat, target, rng)
            else:
                winners = rng.integers(len(alive), size=(2, 2)).min(axis=1)
                child = self._breed(context.threat, target, [alive[i][1] for i in winners], rng)
            alive = sorted([(trials.damage(child), child), *alive], key=lambda one: -one[0])
            del alive[self.population :]
        return trials.best

    def _breed(
        self, threat: Threat, target: int, parents: list[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        budget, size = int(threat.budgets[target]), threat.flips_per_move
        genes = rng.permutation(np.vstack(parents).reshape(-1, size, WIDTH))
        firsts = np.unique(flip_keys(genes[:, 0]), return_index=True)[1]
        genes = genes[np.sort(firsts)][: max(0, budget - max(1, round(self.mutation * budget)))]
        child = threat.filled(target, no_flips(), genes, len(genes))
        return extended(threat, target, child, budget - len(child) // size, rng)
