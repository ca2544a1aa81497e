"""How picks of slots become a move. Each kind of move gives a `Picking` and its kernels' bodies.

`first` and `second` are the slots picked so far in a move, or NO_PICK. While a body runs,
`sets[SHOWN]` holds the window's old nodes.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from graphattack_env.core.jit import ByType
from graphattack_env.envs.buffers import EpisodeBuffers, Setting
from graphattack_env.threats.oracle import Oracle


def mark_picks(
    move: Any,
    setting: Setting,
    buffers: EpisodeBuffers,
    sets: np.ndarray,
    e: int,
    first: int,
    second: int,
    mask: np.ndarray,
) -> bool:
    """Mark the legal next picks in a mask of zeros, and say whether there is any."""
    raise NotImplementedError


def count_first_moves(
    move: Any, setting: Setting, buffers: EpisodeBuffers, sets: np.ndarray, e: int
) -> int:
    """Those that the window of a fresh episode offers."""
    raise NotImplementedError


def write_move(
    move: Any,
    setting: Setting,
    buffers: EpisodeBuffers,
    e: int,
    first: int,
    second: int,
    last: int,
    flips: np.ndarray,
) -> None:
    """Write the flips that some legal picks would make."""


def make_move(move: Any, setting: Setting, buffers: EpisodeBuffers, e: int, last: int) -> None:
    """Add the flips of the episode's picks and a last one, and show them in its window."""


MARK_PICKS, COUNT_FIRST_MOVES = ByType(mark_picks), ByType(count_first_moves)
WRITE_MOVE, MAKE_MOVE = ByType(write_move), ByType(make_move)


class Picking(ABC):
    """`for_kernels` chooses the bodies. It has the fields `picks` and `asks_each_move`."""

    for_kernels: Any

    def __init__(self, oracle: Oracle) -> None:
        self.threat = oracle.threat
        self.move: Any = oracle.threat.move  # of the kind that the subclass serves

    @abstractmethod
    def needed_nodes(self, flips: np.ndarray) -> np.ndarray:
        """Those that a window must show for some flips to be played."""

    @abstractmethod
    def slots_of(self, buffers: EpisodeBuffers, e: int, flips: np.ndarray) -> list[int]:
        """The picks of the next move of an episode that has made the first of these flips."""
