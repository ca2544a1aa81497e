"""Genetic black-box search (Dai et al. 2018): selection, crossover and mutation of whole attacks.

Fitness is the oracle's damage. With labels alone and one target, it is a random search.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.random import extended, random_flips
from graphattack_env.attacks.search import Trials
from graphattack_env.core.settings import require_counts, require_numbers
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class Genetic(Attack):
    population: int = 10
    mutation: float = 0.2  # the share of a child's moves that are new; at least one is

    name = "genetic"
    knowledge = Knowledge.BLACK_BOX

    def __post_init__(self) -> None:
        require_counts(2, population=self.population)
        require_numbers(1, mutation=self.mutation)

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (self._attack(job, target) for target in job.targets)

    def _attack(self, job: Job, target: int) -> np.ndarray:
        trials, rng = Trials(job.oracle, target), job.rng(target)
        alive: list[tuple[float, np.ndarray]] = []  # fittest first, and among equals newest first
        while trials.open:
            if len(alive) < self.population:
                child = random_flips(job.threat, target, rng)
            else:
                winners = rng.integers(len(alive), size=(2, 2)).min(axis=1)
                child = self._breed(job.threat, target, [alive[i][1] for i in winners], rng)
            alive = sorted([(trials.damage(child), child), *alive], key=lambda one: -one[0])
            del alive[self.population :]
        return trials.best

    def _breed(
        self, threat: Threat, target: int, parents: list[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        budget, size = int(threat.budgets[target]), threat.flips_per_move
        genes = rng.permutation(np.vstack(parents).reshape(-1, size, 2))
        firsts = np.unique(threat.graph.keys(genes[:, 0]), return_index=True)[1]
        genes = genes[np.sort(firsts)][: max(0, budget - max(1, round(self.mutation * budget)))]
        child = genes.reshape(-1, 2)
        if threat.order_matters:
            child = child[:0]
            for gene in genes:
                longer = np.vstack([child, gene])
                child = longer if threat.allows(target, longer[None])[0] else child
        return extended(threat, target, child, budget - len(child) // size, rng)
