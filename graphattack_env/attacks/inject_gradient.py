"""Choose new nodes' features and edges in turn, each by its slopes given the other.

The nodes share the budget evenly, and come in a few groups. Each sees what the earlier ones have
done. A step for the features goes to the allowed row that lies furthest along their slopes.

With `similar`, the two ends of every new edge are at least as alike as those of the graph's median
edge. That is the idea of Chen et al. (2022) against defenses that drop unlike edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.likeness import AnyLikeness, Likeness
from graphattack_env.core.features import dense
from graphattack_env.core.flips import no_flips
from graphattack_env.core.injections import NO_LABEL, NewNodes, injections
from graphattack_env.core.settings import Positive
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.edge_move import editable_nodes
from graphattack_env.moves.new_features import CopiedFeatures

MOST_GROUPS = 30
LOSS = "masked"  # see `GAINS`. It and the groups were chosen on validation nodes
MOST_PAIRS = 200_000  # of a group's nodes and their possible partners
MOMENTUM = 0.5
SHARED = 0.5  # of its slope is left to a partner that another node of the group has taken
PREFIXES = 6  # numbers of edges that are tried for one target, as each one dilutes the others


@dataclass(frozen=True)
class InjectGradient(Attack):
    similar: bool = False
    rounds: Positive = 4  # of a step for the features and a choice of edges

    name = "inject-gradient"
    knowledge = Knowledge.WHITE_BOX
    needs: ClassVar[Needs] = {Trait.NEW_NODES: "gradient, or NodeInject-v0 or GlobalInject-v0"}

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        likeness = Likeness(context.data) if self.similar else AnyLikeness()
        attack = partial(self._attack, likeness)
        return (context.best_of_aims(attack, target) for target in context.targets)

    def _attack(self, likeness: AnyLikeness, context: AttackContext, target: int) -> np.ndarray:
        threat, flips = context.threat, no_flips()
        budget, partners = int(threat.budgets[target]), editable_nodes(threat.rules, target)
        if not (count := min(threat.move.new_nodes, budget)) or not len(partners):
            return flips
        degrees = (budget + np.arange(count)[::-1]) // count
        rng, is_at_stake = context.rng(target), np.isin(partners, context.at_stake(target))
        for some in np.array_split(degrees, min(count, MOST_GROUPS)):
            at_stake_first = partners[np.lexsort((rng.random(len(partners)), ~is_at_stake))]
            group = _Group(self, likeness, context, target, flips, some, at_stake_first)
            flips, has_won = group.best()
            if has_won and not context.transfer:
                break
        return flips


class _Choice(NamedTuple):
    gain: float
    has_won: bool
    features: np.ndarray  # a row for each node of the group
    edges: list[np.ndarray]  # for each, the places of its partners


class _Group:
    """Some new nodes that follow others, relaxed over all their possible edges."""

    def __init__(
        self,
        settings: InjectGradient,
        likeness: AnyLikeness,
        context: AttackContext,
        target: int,
        made: np.ndarray,
        degrees: np.ndarray,
        partners: np.ndarray,
    ) -> None:
        self.settings, self.likeness, self.context = settings, likeness, context
        self.target, self.made, self.degrees = target, made, degrees
        self.move: Any = context.threat.move
        self.at_stake, nodes = context.at_stake(target), context.threat.graph.num_nodes
        self.partners = partners[: MOST_PAIRS // len(degrees)]

        earlier = NewNodes.of(made, nodes)
        self.earlier_features = dense(earlier.features(context.data.x, made))
        self.earlier_edges = np.arange(len(earlier.owners))
        own = nodes + len(earlier) + np.arange(len(degrees))
        pairs = np.column_stack([own.repeat(len(self.partners)), np.tile(self.partners, len(own))])
        # Each node starts as a copy of its first partner, which passes any test of likeness.
        turns = np.split(np.arange(degrees.sum()), degrees.cumsum()[:-1])
        self.first_edges = [np.unique(turn % len(self.partners)) for turn in turns]
        firsts = self.partners[[edges[0] for edges in self.first_edges]]
        self.first_features = dense(context.data.x[firsts])
        self.relaxed = context.relax_new_nodes(
            target,
            np.vstack([earlier.pairs(nodes), pairs]),
            np.vstack([self.earlier_features, self.first_features]),
            LOSS,
        )

    def best(self) -> tuple[np.ndarray, bool]:
        """The earlier flips with those of this group, if any help, and whether all is then won."""
        gain, has_won = self.relaxed.outcome(self.earlier_edges)
        choices: list[_Choice] = []
        first_slopes = self._feature_slopes(self.first_edges, len(self.at_stake) == 1)
        for allowed, slopes in product(self.move.features.parts, first_slopes):
            for choice in self._climb(allowed, slopes):
                choices += [choice] if choice.gain > gain else []
                if (
                    choice.has_won
                    and self.context.threat.allow is None
                    and not self.context.transfer
                ):
                    return self._flips(choice)[0], True
        for choice in sorted(choices, key=lambda choice: -choice.gain):
            flips, is_whole = self._flips(choice)
            if len(flips) > len(self.made):
                return flips, choice.has_won and is_whole
        return self.made, has_won

    def _climb(self, allowed: CopiedFeatures, slopes: np.ndarray) -> Iterator[_Choice]:
        direction, edges, seen = np.zeros_like(slopes), self.first_edges, set()
        for turn in range(self.settings.rounds):
            if turn:
                (slopes,) = self._feature_slopes(edges)
            direction = MOMENTUM * direction + _at_most_one(slopes)
            ends = [self.partners[own] for own in edges]
            features = self.likeness.steepest(allowed, _at_most_one(direction), ends)
            if features.tobytes() in seen:
                return
            seen.add(features.tobytes())
            self._use(features)
            steepest = self._steepest_edges(features)
            for option in self._options(steepest):
                yield _Choice(*self.relaxed.outcome(self._chosen(option)), features, option)
            edges = [new if len(new) else old for new, old in zip(steepest, edges, strict=True)]

    def _feature_slopes(self, edges: list[np.ndarray], for_each_rival: bool = False) -> np.ndarray:
        slopes = self.relaxed.feature_slopes(self._chosen(edges), for_each_rival)
        return slopes[:, len(self.earlier_features) :]

    def _steepest_edges(self, features: np.ndarray) -> list[np.ndarray]:
        state = np.zeros(len(self.relaxed.slots), np.float32)
        state[self.earlier_edges] = 1
        slopes = self.relaxed.rival_slopes(state).max(axis=0)[len(self.earlier_edges) :]
        slopes = slopes.reshape(len(features), -1) * self.likeness.joins(features, self.partners)
        edges = []
        for own, degree in zip(slopes, self.degrees, strict=True):
            places = np.argsort(-own, kind="stable")[:degree]
            edges.append(places[own[places] > 0])
            slopes[:, edges[-1]] *= SHARED
        return edges

    def _options(self, edges: list[np.ndarray]) -> list[list[np.ndarray]]:
        most = max(map(len, edges))
        lengths = np.geomspace(1, max(1, most), PREFIXES) if len(self.at_stake) == 1 else [most]
        return [
            [own[:length] for own in edges] for length in np.unique(np.rint(lengths)).astype(int)
        ]

    def _chosen(self, edges: list[np.ndarray]) -> np.ndarray:
        """Their places among the relaxed pairs, after those of the earlier nodes' edges."""
        starts = len(self.earlier_edges) + len(self.partners) * np.arange(len(edges))
        return np.concatenate([self.earlier_edges, *map(np.add, starts, edges)])

    def _use(self, features: np.ndarray) -> None:
        self.relaxed.set_features(np.vstack([self.earlier_features, features]))

    def _flips(self, choice: _Choice) -> tuple[np.ndarray, bool]:
        """With those edges that `allow` accepts, and whether that is all of them."""
        threat, flips, is_whole = self.context.threat, self.made, True
        for row, places, label in zip(
            choice.features, choice.edges, self._labels(choice), strict=True
        ):
            account, values = self.move.features.account(row, flips)
            edges, described = (
                injections(self.partners[places], account, label),
                np.vstack([flips, values]),
            )
            longer = np.vstack([described, edges])
            if len(edges) and not threat.accepts(self.target, longer):
                longer, is_whole = (
                    threat.filled(self.target, described, edges[:, None], len(edges)),
                    False,
                )
            flips = longer if len(longer) > len(described) else flips
        return flips, is_whole

    def _labels(self, choice: _Choice) -> list[int]:
        """For each node, the class towards which it pushes its partners."""
        if not self.move.gives_labels:
            return [NO_LABEL] * len(choice.edges)
        self._use(choice.features)
        before, after = map(
            self.relaxed.standings, (self.earlier_edges, self._chosen(choice.edges))
        )
        rises, labels = (after - before)[:, : len(self.move.classes)], []
        for places in choice.edges:
            own = np.isin(self.at_stake, self.partners[places])
            labels.append(int((rises[own] if own.any() else rises).sum(axis=0).argmax()))
        return labels


def _at_most_one(rows: np.ndarray) -> np.ndarray:
    return rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-30)
