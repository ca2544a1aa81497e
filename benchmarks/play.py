"""Episodes of random legal picks, with observations and masks, as a user would play them."""

from typing import Any

import numpy as np
from plain import Work


def single_episodes(env: Any) -> Work:
    rng = np.random.default_rng(0)
    env.reset(seed=0)

    def episode() -> int:
        observation, _ = env.reset()
        done = False
        while not done:
            (legal,) = observation["action_mask"].nonzero()
            observation, _, done, _, _ = env.step(legal[int(rng.random() * len(legal))])
        return 1

    return episode


def vector_episodes(envs: Any) -> Work:
    rng = np.random.default_rng(0)
    masks = envs.reset(seed=0)[0]["action_mask"]

    def step() -> int:
        nonlocal masks
        (legal,) = masks.view(bool).ravel().nonzero()
        bounds = np.searchsorted(legal, np.arange(len(masks) + 1) * masks.shape[1])
        actions = legal[rng.integers(bounds[:-1], bounds[1:])] % masks.shape[1]
        observation, _, done, _, _ = envs.step(actions)
        masks = observation["action_mask"]
        return int(done.sum())

    return step
