"""The vector environment behind `gym.make_vec`."""

from typing import Any

from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.table import find_row
from graphattack_env.envs.vector import GameVectorEnv

OWN_KEYWORDS = ("num_envs", "split", "autoreset_mode", "copy", "max_episode_steps")


class AttackVectorEnv(GameVectorEnv):
    """It also has the problem behind its game, which `ga.evaluate` needs."""

    def __init__(self, row: str, **keywords: Any) -> None:
        if keywords.pop("render_mode", None) is not None:
            raise ValueError("the vector environment does not render; use gym.make for pictures")
        own = {name: keywords.pop(name) for name in OWN_KEYWORDS if name in keywords}
        self.problem = Problem.build(find_row(row), Keywords.parse(keywords))
        super().__init__(self.problem.game, **own)
