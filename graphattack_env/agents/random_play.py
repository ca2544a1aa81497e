"""Random episodes, which cost no query."""

import numpy as np

from graphattack_env.envs.episodes import Episodes
from graphattack_env.envs.game import Game

SLOTS_AT_ONCE = 2**18


def random_episodes(game: Game, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A row of flips for each target."""
    at_once = min(len(targets), max(1, SLOTS_AT_ONCE // game.limits.nodes))
    episodes = Episodes(game, at_once, game.oracle("train", max_queries=0))
    buffers, flips = episodes.buffers, []
    for start in range(0, len(targets), at_once):
        some = targets[start : start + at_once]
        episodes.start(np.arange(len(some)), some)
        actions = np.zeros(at_once, np.int64)
        while len(live := np.flatnonzero(~buffers.done)):
            masks = buffers.mask[live, : buffers.sizes[live, 0].max()]
            actions[live] = (masks * (1 + rng.random(masks.shape, np.float32))).argmax(axis=1)
            episodes.pick(actions)
        flips.append(buffers.flips[: len(some)].copy())
    return np.concatenate(flips)
