"""Nettack (Zügner, Akbarnejad and Günnemann 2018): greedy flips against a linear surrogate.

Every candidate is scored exactly, in closed form. No node loses its last edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.surrogate import Surrogate
from graphattack_env.attacks.unnoticeable import Cooccurrence, degrees_pass
from graphattack_env.core.features import Features, values_at
from graphattack_env.core.flips import (
    edge_flips,
    flip_keys,
    flipped_features,
    flipped_pairs,
    is_edge,
    no_flips,
    touched_nodes,
)
from graphattack_env.core.graph import Graph
from graphattack_env.core.settings import Count
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.threats.threat import Threat


@dataclass(frozen=True)
class Nettack(Attack):
    influencers: Count = 0  # edit at up to so many neighbours, and never at the target; 0 is direct
    degree_test: bool = True
    cooccurrence_test: bool = True

    name = "nettack"
    knowledge = Knowledge.GRAY_BOX
    needs: ClassVar[Needs] = {
        Trait.ONE_TARGET: "metattack",
        **dict.fromkeys(
            (Trait.NODE_LABELS, Trait.SINGLE_FLIPS, Trait.UNDIRECTED, Trait.CLASSES), "gradient"
        ),
    }

    def require(self, threat: Threat) -> None:
        super().require(threat)
        if self.influencers > 0 and threat.radius == 0:
            raise Mismatch("nettack cannot reach influencers at radius 0; use radius=1")

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        surrogate = Surrogate(context.data, np.random.default_rng(context.seed))
        return self._attack(context, surrogate.fit(surrogate.inputs).double().numpy())

    def _attack(self, context: AttackContext, weights: np.ndarray) -> Iterator[np.ndarray]:
        graph, x = context.threat.graph, context.data.x
        z, at_node = x @ weights, replace(context.threat, radius=0)
        checks_words = context.threat.other_moves and self.cooccurrence_test
        words = Cooccurrence(x) if checks_words else None
        for target in context.targets:
            state = Linear(graph, x, weights, z, target)
            options = self._candidates(context, at_node, state, words)
            for _ in range(min(context.threat.budgets[target], len(options))):
                gains = _gains(context, state, options)
                gains[~self._passes(state, options)] = -np.inf
                ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > -np.inf)]
                allowed = context.threat.accepted(target, state.flips, options[ranked, None])
                if (place := next(allowed, None)) is None:
                    break
                best = ranked[place]
                state.flip(options[best])
                options = np.delete(options, best, axis=0)
            yield state.flips

    def _candidates(
        self, context: AttackContext, at_node: Threat, state: "Linear", words: Cooccurrence | None
    ) -> np.ndarray:
        attackers = np.array([target := state.target])
        if self.influencers:  # the neighbours without which the target would do worst
            attackers = state.graph.neighbours(target)
            harm = _gains(context, state, edge_flips([(target, v) for v in attackers]))
            attackers = attackers[np.argsort(-harm, kind="stable")[: self.influencers]]
        flips = np.vstack(
            [no_flips(), *(at_node.candidates(a, no_flips())[:, 0] for a in attackers)]
        )
        if self.influencers:
            flips = flips[np.unique(flip_keys(flips), return_index=True)[1]]
            flips = flips[(touched_nodes(flips) != target).all(axis=1)]
        if words is not None:
            edges, features = flips[is_edge(flips)], flips[~is_edge(flips)]
            flips = np.vstack([edges, features[words.allows(*flipped_features(flips).T)]])
        return flips

    def _passes(self, state: "Linear", flips: np.ndarray) -> np.ndarray:
        graph, passes = state.graph, np.ones(len(flips), bool)
        edges, pairs = is_edge(flips), flipped_pairs(flips)
        change, (a, b) = 1 - 2 * graph.has_edges(pairs), state.degrees[pairs.T]
        passes[edges] = np.minimum(a, b) + change > 0
        if self.degree_test:
            passes[edges] &= degrees_pass(graph.degrees, state.degrees, a, b, change)
        return passes


def _gains(context: AttackContext, state: "Linear", flips: np.ndarray) -> np.ndarray:
    """How far each flip would take the surrogate towards the goal."""
    label = context.oracle.clean_labels[state.target]
    return -context.goal.margins(state.logits_after(flips), np.full(len(flips), label))


class Linear:
    """A target's row of `Â²·Z`, where `Z = X·W`, as flips are made.

    With `s = (degree + 1) ** -0.5`, the row is `s[t] · Σ_j q[j]·R[j]`. Here `R = (A + I)·(s·Z)`,
    and `q[j]` is `s[j]²` for the target and its neighbours, and otherwise 0.
    """

    def __init__(
        self, graph: Graph, x: Features, weights: np.ndarray, z: np.ndarray, target: int
    ) -> None:
        self.graph, self.x, self.weights, self.z, self.target = graph, x, weights, z.copy(), target
        indptr, indices = graph.adjacency
        self.clean = sp.csr_array((np.ones(len(indices)), indices, indptr), (len(z), len(z)))
        self.degrees, self.flips = graph.degrees.copy(), no_flips()

    def flip(self, flip: np.ndarray) -> None:
        self.flips = np.vstack([self.flips, flip])
        for v, column in flipped_features(flip[None]):
            self.z[v] += (1 - 2.0 * self.x[v, column]) * self.weights[column]
        for pair in flipped_pairs(flip[None]):
            self.degrees[pair] += 1 - 2 * self.graph.has_edge(*pair)

    def logits_after(self, flips: np.ndarray) -> np.ndarray:
        """The target's logits after each of some flips that have not been made yet."""
        t, z, s = self.target, self.z, (self.degrees[:, None] + 1.0) ** -0.5
        beside = self._closed_sum(np.arange(len(z))[:, None] == t)
        q, sums = beside * s**2, self._closed_sum(s * z)
        reach, total = self._closed_sum(q), q[:, 0] @ sums
        logits, edges = np.empty((len(flips), z.shape[1])), is_edge(flips)

        v, column = flipped_features(flips).T
        change = (1 - 2.0 * values_at(self.x, v, column)[:, None]) * self.weights[column]
        logits[~edges] = s[t] * (total + reach[v] * s[v] * change)

        ends = flipped_pairs(flips).T  # each array below has one layer for each end of the flip
        joined = self.graph.has_edges(ends.T)[:, None]
        sign = 1 - 2 * joined
        new_s = (self.degrees[ends, None] + 1.0 + sign) ** -0.5
        shift = (new_s - s[ends]) * z[ends]
        shifted = sums[ends] + shift + joined * shift[::-1]
        new_q = (beside[ends] + sign * (ends[::-1, :, None] == t)) * new_s**2
        new_sums = shifted + sign * (new_s * z[ends])[::-1]
        row = total + (reach[ends] * shift + new_q * new_sums - q[ends] * shifted).sum(axis=0)
        logits[edges] = row * (s[t] + ((ends[..., None] == t) * (new_s - s[t])).sum(axis=0))
        return logits

    def _closed_sum(self, values: np.ndarray) -> np.ndarray:
        """`(A + I)·values` on the edited graph."""
        out, made = self.clean @ values + values, flipped_pairs(self.flips)
        sign = 1 - 2 * self.graph.has_edges(made)[:, None]
        np.add.at(out, made.T, sign * values[made.T[::-1]])
        return out
