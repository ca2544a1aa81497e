"""Which generator draws the next case of each episode in a vector environment."""

from collections.abc import Sequence

import numpy as np
from gymnasium.utils import seeding


class Draws:
    """Episodes share one generator, which is fast, until a list of seeds gives each its own."""

    def __init__(self) -> None:
        self.generators: dict[int, np.random.Generator] = {}
        self.seeds: dict[int, int] = {}

    def separate(self, episodes: np.ndarray, seeds: Sequence[int | None]) -> None:
        """Seed some episodes as single environments are seeded. `None` leaves one as it is."""
        for e in episodes.tolist():
            if seeds[e] is not None:
                self.generators[e], self.seeds[e] = seeding.np_random(seeds[e])

    def share(self, episodes: np.ndarray) -> None:
        for e in self.generators.keys() & set(episodes.tolist()):
            del self.generators[e], self.seeds[e]

    def draw(self, episodes: np.ndarray, count: int, shared: np.random.Generator) -> np.ndarray:
        """A number below `count` for each of the episodes."""
        if not self.generators:
            return shared.integers(count, size=len(episodes))
        return np.array([self.generators.get(e, shared).integers(count) for e in episodes.tolist()])
