"""Masks under the user's `allow`, which kernels cannot call."""

import numpy as np

from graphattack_env.core.nodeset import workspace
from graphattack_env.envs.transitions import EpisodeBuffers, Setting, list_next_picks
from graphattack_env.moves.picks import NO_PICK
from graphattack_env.threats.threat import Threat


class _Picks:
    """The move that one episode is making."""

    def __init__(self, threat: Threat, setting: Setting, buffers: EpisodeBuffers, e: int) -> None:
        self.threat, self.setting, self.buffers, self.episode = threat, setting, buffers, e
        status = buffers.status[e]
        self.target, self.flips = int(buffers.targets[e]), buffers.flips[e, : status["flips"]]
        slots = [slot for slot in (status["first"], status["second"]) if slot != NO_PICK]
        self.made: list[int] = buffers.window[e, slots].tolist()

    def can_be_completed(self, picks: list[int]) -> bool:
        """Whether some move that starts with these nodes ends in an allowed graph."""
        if len(picks) < self.setting.move.picks:
            return any(self.can_be_completed([*picks, v]) for v in self._next(*picks))
        move = self.threat.graph.flips([(picks[0], v) for v in picks[1:]])
        return self.threat.accepts(self.target, np.concatenate([self.flips, move]))

    def _next(self, first: int, second: int = NO_PICK) -> list[int]:
        nodes = np.empty(self.buffers.window.shape[1], np.int64)
        sets = workspace(self.threat.graph.num_nodes)[0]
        count = list_next_picks(
            self.setting, self.buffers, sets, self.episode, first, second, nodes
        )
        return nodes[:count].tolist()


def narrow_masks(
    threat: Threat, setting: Setting, buffers: EpisodeBuffers, episodes: np.ndarray
) -> None:
    """Forbid the picks that lead to no allowed graph."""
    for e in episodes[~buffers.status["stuck"][episodes]].tolist():
        picks, mask = _Picks(threat, setting, buffers, e), buffers.mask[e]
        for slot in np.flatnonzero(mask).tolist():
            mask[slot] = picks.can_be_completed([*picks.made, int(buffers.window[e, slot])])
        if not mask.any():
            buffers.status["stuck"][e] = mask[0] = 1


def end_stuck_episodes(setting: Setting, buffers: EpisodeBuffers) -> None:
    """As `advance` ends those that its own masks leave without a move."""
    ended = buffers.status["stuck"] & ~buffers.done
    buffers.done[ended] = True
    if not setting.move.asks_each_move:
        buffers.rewards[ended] = setting.failure_reward
        buffers.due[ended] = buffers.status["flips"][ended] > 0
