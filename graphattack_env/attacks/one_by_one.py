"""For the global task: break nodes one at a time, each by a few flips of its own edges.

Gradient attacks spend much of their budget on nodes with a narrow margin, which are often wrong
already. This starts with the surest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.margins import chances, rival_gaps
from graphattack_env.core.flips import KIND, after_each, no_flips
from graphattack_env.core.traits import Needs, Trait

MOST_FLIPS = 3  # for one node
QUERY_SHARE = 50  # a step tries one part in so many of the queries that a case is worth
LEAST_TRIES = 100


@dataclass(frozen=True)
class OneByOne(Attack):
    name = "one-by-one"
    knowledge = Knowledge.WHITE_BOX
    needs: ClassVar[Needs] = dict.fromkeys((Trait.MANY_TARGETS, Trait.EDGE_MOVES), "beam")
    looks_inside = True

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (_Campaign(context, target).run() for target in context.targets)


class _Campaign:
    def __init__(self, context: AttackContext, target: int) -> None:
        self.threat, self.target, self.rng = context.threat, target, context.rng(target)
        self.oracle, self.tries = context.inside.oracle, context.inside.queries // QUERY_SHARE
        self.direct = replace(self.threat.of_edges(), task=self.oracle.task, radius=0, allow=None)
        self.nodes = context.at_stake(target)
        self.flips = no_flips()

    def run(self) -> np.ndarray:
        if self.tries < LEAST_TRIES:
            return no_flips()
        sureness = chances(self.oracle, self.nodes).max(axis=1)
        order = self.nodes[np.argsort(-sureness, kind="stable")]
        for most in range(1, MOST_FLIPS + 1):
            for node in order.tolist():
                if len(self.flips) + most > self.threat.budgets[self.target]:
                    return self.flips
                longer = np.vstack([self.flips, self._breaking(node, most)])
                if self.threat.allows(self.target, longer[None])[0]:
                    self.flips = longer
        return self.flips

    def _breaking(self, node: int, most: int) -> np.ndarray:
        """Up to `most` flips that break a node, or none. Only nearby flips are taken into account.

        A partner serves once, since each new edge weakens what it does for the last.
        """
        around = [node, *self.threat.graph.neighbours(node)]
        nearby = self.flips[np.isin(self.flips[:, :KIND], around).any(axis=1)]
        if rival_gaps(self.oracle, node, nearby[None])[1][0]:
            return no_flips()
        used = np.setdiff1d(self.flips[:, :KIND], node)
        moves = self.direct.draw_candidates(node, self.tries, self.rng)
        moves, flips = moves[~np.isin(moves[:, 0, :KIND], used).any(axis=1)], nearby
        for _ in range(min(most, len(moves))):
            batch = after_each(flips, moves)
            gaps, won = rival_gaps(self.oracle, node, batch)
            ranked = np.argsort(gaps.min(axis=1), kind="stable")
            if won[ranked[0]]:
                return batch[ranked[0], len(nearby) :]
            flips, moves = batch[ranked[0]], moves[ranked[1:LEAST_TRIES]]
        return no_flips()
