"""`max_episode_steps` for a batch of episodes, as Gymnasium's `TimeLimit` applies it to one."""

import numpy as np


class StepLimit:
    def __init__(self, limit: int, count: int) -> None:
        self.limit = limit
        self.steps = np.zeros(count, np.int64)
        self.cut_short = np.zeros(count, bool)

    def restart(self, episodes: np.ndarray) -> None:
        self.steps[episodes] = 0
        self.cut_short[episodes] = False

    def count_step(self, stepped: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the episodes at the limit as `done`, and return `terminated` and `truncated`."""
        self.steps += stepped
        truncated = self.steps >= self.limit
        self.cut_short |= truncated & ~done
        done |= truncated
        return done & ~self.cut_short, truncated
