"""A reward after each move, for how far it has lowered the victim's margin."""

import numpy as np

from graphattack_env.threats.oracle import Oracle


class MoveRewards:
    """An episode's gains add up to the fall in its margin, squashed to between -1 and 1."""

    def __init__(self, oracle: Oracle, count: int) -> None:
        self.oracle, self._clean = oracle, oracle.clean_scores()
        self.margins = np.zeros(count)

    def start(self, episodes: np.ndarray, targets: np.ndarray) -> None:
        self.margins[episodes] = self._squashed(
            targets, self._clean[self.oracle.task.at_stake(targets)]
        )

    def gains(self, episodes: np.ndarray, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        before, self.margins[episodes] = self.margins[episodes], self._squashed(targets, outputs)
        return before - self.margins[episodes]

    def _squashed(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        oracle = self.oracle
        margins = oracle.goal.margins(outputs, oracle.clean_labels[oracle.task.at_stake(targets)])
        return np.tanh(margins / oracle.margin_unit).reshape(len(targets), -1).mean(axis=1)
