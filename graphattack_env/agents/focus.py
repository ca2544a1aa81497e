"""Spending episodes on the cases that teach most.

Most cases cannot be won at all, and some are won every time. So a case fades while it is never won,
and once it has been, it counts as much as it is still being lost.
"""

import numpy as np

PATIENCE = 40  # episodes without a win that halve a case's weight
LEAST, RATE = 0.05, 0.1
POOL = 10_000  # cases that are weighed for one draw, however many there are


class Focus:
    def __init__(self, cases: np.ndarray) -> None:
        self.cases, size = cases, cases.max() + 1
        self.plays, self.win_rate = np.zeros(size), np.zeros(size)
        self.won = np.zeros(size, bool)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        cases = self.cases if len(self.cases) <= POOL else rng.choice(self.cases, POOL)
        hope = np.maximum(LEAST, 1 / (1 + self.plays[cases] / PATIENCE))
        weights = np.where(self.won[cases], 1 + LEAST - self.win_rate[cases], hope)
        return rng.choice(cases, count, p=weights / weights.sum())

    def record(self, cases: np.ndarray, wins: np.ndarray) -> None:
        np.add.at(self.plays, cases, 1)
        self.won[cases[wins]] = True
        self.win_rate[cases] += RATE * (wins - self.win_rate[cases])
