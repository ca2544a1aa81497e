"""The state of a batch of episodes, as kernels see it."""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.moves.rules import Rules

STATUS = np.dtype(
    [
        ("near", "i8"),  # slots within the radius
        ("first", "i8"),  # the slots picked so far in this move, or NO_PICK
        ("second", "i8"),
        ("moves_left", "i8"),
        ("flips", "i8"),
        ("stuck", "?"),  # no legal move: the mask allows slot 0, and any action ends the episode
    ],
    align=True,
)


class EpisodeBuffers(NamedTuple):
    """The state of n episodes. The fields from `nodes` to `mask` are their observations."""

    targets: np.ndarray  # int64 (n,)
    status: np.ndarray  # STATUS (n,)
    window: np.ndarray  # int32 (n, slots): the node in each slot
    closeness: np.ndarray  # float32 (n, slots): see `Windows`
    flips: np.ndarray  # int32 (n, k, 3), padded
    changes: np.ndarray  # int16 (n, k, 3): see `Windows`
    nodes: np.ndarray  # float32 (n, slots, columns)
    edges: np.ndarray  # int16 (n, edges, 2), padded with -1
    sizes: np.ndarray  # int32 (n, 2): how many nodes and edges are real
    progress: np.ndarray  # float32 (n, 3)
    mask: np.ndarray  # int8 (n, slots)
    rewards: np.ndarray  # float64 (n,): of the last step, unless the attack has won
    done: np.ndarray  # bool (n,)
    due: np.ndarray  # bool (n,): whether the last step calls for the victim's verdict


class Setting(NamedTuple):
    """What stays the same through all episodes."""

    move: Any  # see `Picking`
    rules: Rules
    most_moves: int  # in an episode
    most_edges: int  # of the clean graph in a window
    old_slots: int  # of a window. Any others are for new nodes
    failure_reward: float
    in_degrees: np.ndarray  # int64 (nodes,), which a directed graph shows as its degrees
