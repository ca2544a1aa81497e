"""The best that is known of one target: its most harmful flips, or a proof that none win."""

from dataclasses import dataclass, field

import numpy as np

from graphattack_env.attacks.margins import harms
from graphattack_env.core.flips import is_value, no_flips, unpad
from graphattack_env.threats.oracle import Oracle


@dataclass
class Finding:
    flips: np.ndarray = field(default_factory=no_flips)
    harm: float = -np.inf  # of the flips; see `harms`
    is_won: bool = False
    is_certified: bool = False
    source: str = ""  # what found the flips, or the proof
    steps_done: int = 0

    @property
    def is_settled(self) -> bool:
        return self.is_won or self.is_certified

    def offer(self, oracle: Oracle, target: int, batch: np.ndarray, source: str) -> None:
        """Ask about some rows of legal flips, and keep the best if it is better."""
        if self.harm == -np.inf:
            self.harm = float(harms(oracle, target, no_flips()[None])[0][0])
        found, won = harms(oracle, target, batch)
        best = np.lexsort((-found, ~won))[0]
        flips = unpad(batch[best])
        if self.take(Finding(flips, float(found[best]), bool(won[best]), source=source)):
            self._shrink(oracle, target)

    def take(self, other: "Finding") -> bool:
        """Keep its flips if they are better. Of two wins, that with fewer flips is."""
        if self.is_won:
            is_better = other.is_won and _size(other.flips) < _size(self.flips)
        else:
            is_better = other.is_won or other.harm > self.harm
        if is_better:
            self.flips, self.harm, self.is_won = other.flips, other.harm, other.is_won
            self.source = self.source if self.is_certified else other.source
        return is_better

    def _shrink(self, oracle: Oracle, target: int) -> None:
        """Leave out a move that a win does not need."""
        moves = np.flatnonzero(~is_value(self.flips)).reshape(-1, oracle.threat.flips_per_move)
        if not self.is_won or len(moves) < 2:
            return
        batch = np.array([np.delete(self.flips, move, axis=0) for move in moves])
        if len(batch := batch[oracle.threat.allows(target, batch)]):
            self.offer(oracle, target, batch, self.source)


def _size(flips: np.ndarray) -> int:
    """A new node's features cost nothing."""
    return int(np.count_nonzero(~is_value(flips)))
