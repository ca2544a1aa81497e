"""Masks under the user's `allow`, which kernels cannot call."""

import numpy as np

from graphattack_env.core.flips import WIDTH
from graphattack_env.core.nodeset import workspace
from graphattack_env.envs.buffers import EpisodeBuffers, Setting
from graphattack_env.envs.transitions import mark_next_picks, write_moves
from graphattack_env.moves.picks import NO_PICK
from graphattack_env.threats.threat import Threat


class _Picks:
    """The move that one episode is making."""

    def __init__(self, threat: Threat, setting: Setting, buffers: EpisodeBuffers, e: int) -> None:
        self.threat, self.setting, self.buffers, self.episode = threat, setting, buffers, e
        status = buffers.status[e]
        self.target, self.flips = int(buffers.targets[e]), buffers.flips[e, : status["flips"]]
        self.made = [int(slot) for slot in (status["first"], status["second"]) if slot != NO_PICK]

    def can_be_completed(self, slots: list[int]) -> bool:
        """Whether some move that starts with these picks ends in an allowed graph."""
        if len(slots) < self.setting.move.picks:
            return any(self.can_be_completed([*slots, slot]) for slot in self._next(*slots))
        second = slots[1] if len(slots) > 2 else NO_PICK
        picks = np.array([[self.episode, slots[0], second, slots[-1]]])
        move = np.empty((1, self.threat.flips_per_move, WIDTH), np.int32)
        write_moves(self.setting, self.buffers, picks, move)
        return self.threat.accepts(self.target, np.concatenate([self.flips, move[0]]))

    def _next(self, first: int, second: int = NO_PICK) -> list[int]:
        mask, sets = np.zeros_like(self.buffers.mask[0]), workspace(self.threat.graph.num_nodes)[0]
        mark_next_picks(self.setting, self.buffers, sets, self.episode, first, second, mask)
        return np.flatnonzero(mask).tolist()


def narrow_masks(
    threat: Threat, setting: Setting, buffers: EpisodeBuffers, episodes: np.ndarray
) -> None:
    """Forbid the picks that lead to no allowed graph."""
    for e in episodes[~buffers.status["stuck"][episodes]].tolist():
        picks, mask = _Picks(threat, setting, buffers, e), buffers.mask[e]
        for slot in np.flatnonzero(mask).tolist():
            mask[slot] = picks.can_be_completed([*picks.made, slot])
        if not mask.any():
            buffers.status["stuck"][e] = mask[0] = 1


def end_stuck_episodes(setting: Setting, buffers: EpisodeBuffers) -> None:
    """As `advance` ends those that its own masks leave without a move."""
    ended = buffers.status["stuck"] & ~buffers.done
    buffers.done[ended] = True
    if not setting.move.asks_each_move:
        buffers.rewards[ended] = setting.failure_reward
        buffers.due[ended] = buffers.status["flips"][ended] > 0
