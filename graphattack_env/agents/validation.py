"""Scoring an agent while it trains, by changed predictions, which needs no label."""

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.graph_imitation import ImitatedVictim
from graphattack_env.agents.planning import proposals
from graphattack_env.core.flips import stack_flips
from graphattack_env.envs.game import Game


class Validation:
    """Up to `limit` validation cases, or training cases where there are none."""

    def __init__(self, game: Game, limit: int) -> None:
        split = "val" if game.has_validation else "train"
        self.game, self.oracle = game, game.oracle(split)
        cases, oracle = game.cases(split), self.oracle
        can_fall = oracle.goal.reachable(oracle.clean_labels[cases], oracle.num_classes)
        if can_fall.any() and not oracle.task.is_global:
            cases = cases[can_fall]
        cases = np.random.default_rng(0).permutation(cases)[:limit]
        _, self.cases = self.oracle.task.targets(cases, right=np.ones(len(cases), bool))

    def wins(self, agent: Agent, imitated: ImitatedVictim | None = None) -> np.ndarray:
        """Of one attempt at each case, for a query each."""
        plans = proposals(agent, self.game, self.oracle, self.cases, 1, imitated)
        labels = self.oracle.labels(self.cases, stack_flips([plan.ranked[0] for plan in plans]))
        return self.oracle.won(self.cases, labels)


def is_clearly_worse(wins: np.ndarray, other_wins: np.ndarray) -> bool:
    """By a sign test, at one standard deviation."""
    only_own, only_other = np.sum(wins & ~other_wins), np.sum(other_wins & ~wins)
    return bool(only_other - only_own > np.sqrt(only_own + only_other))
