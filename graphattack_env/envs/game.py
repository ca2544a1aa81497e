"""An environment as its player knows it: the rules and the oracle, but no victim and no label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.features import Features
from graphattack_env.envs.window import WindowLimits
from graphattack_env.observations.observer import CleanAnswers, Observer, WindowPlan
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat


@dataclass(frozen=True, eq=False)
class Game:
    """Episodes, vector environments and agents are all made from one."""

    threat: Threat
    x: Features
    limits: WindowLimits
    description: dict[str, Any]  # plain data that tells it from any other
    cases: Callable[[str], np.ndarray]  # of a split
    oracle: Callable[..., Oracle]  # given a split, and perhaps `max_queries`
    has_validation: bool

    @property
    def longest_episode(self) -> int:
        """In steps."""
        return self.limits.moves * (self.threat.flips_per_move + 1)

    @cached_property
    def observer(self) -> Observer:
        task, oracle = self.threat.task, self.oracle("train")
        confidence = np.zeros(task.num_cases)
        if oracle.feedback == "scores":
            confidence = oracle.goal.confidence(oracle.clean_scores())
        labels, winning = oracle.goal.as_classes(oracle.clean_labels, oracle.num_classes)
        answers = CleanAnswers(labels, confidence, winning)
        return task.observer(task.graph, task.cases, self.x, answers)

    @cached_property
    def window_plan(self) -> WindowPlan:
        depth = self.limits.depth if self.limits.depth >= 0 else None
        plan = self.observer.plan(self.limits.nodes, depth, self.threat.radius)
        if self.threat.controlled is None or depth is not None:
            return plan
        return plan.favouring(self.threat.controlled, self.threat.task.cases, self.limits.nodes)

    @cached_property
    def in_degrees(self) -> np.ndarray:
        graph = self.threat.graph
        if not graph.directed:
            return graph.degrees
        return np.bincount(graph.flippable.indices, minlength=graph.num_nodes)


def game_of(env: Any) -> Game:
    """Of an environment of this package, single or vector, wrapped or not."""
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    if not isinstance(game, Game):
        raise TypeError(f"expected an environment from gym.make('GraphAttack/...'), not {env!r}")
    return game
