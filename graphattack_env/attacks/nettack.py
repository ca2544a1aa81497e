"""Nettack (Zügner, Akbarnejad and Günnemann 2018): greedy flips against a linear surrogate.

Every candidate is scored exactly, in closed form. No node loses its last edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.surrogate import Surrogate
from graphattack_env.attacks.unnoticeable import Cooccurrence, degrees_pass
from graphattack_env.core.features import Features, values_at
from graphattack_env.core.graph import Graph, as_flips
from graphattack_env.core.settings import require_among, require_counts
from graphattack_env.core.threat import Threat


@dataclass(frozen=True)
class Nettack(Attack):
    influencers: int = 0  # edit at up to so many neighbours, and never at the target; 0 is direct
    degree_test: bool = True
    cooccurrence_test: bool = True

    name = "nettack"
    knowledge = Knowledge.GRAY_BOX

    def __post_init__(self) -> None:
        require_counts(0, influencers=self.influencers)
        tests = {"degree_test": self.degree_test, "cooccurrence_test": self.cooccurrence_test}
        require_among((True, False), **tests)

    def require(self, threat: Threat) -> None:
        self.refuse(threat.whole, "attacks one node at a time", "metattack")
        self.refuse(not threat.single_node or threat.rewire, "flips edges near a node", "gradient")
        indirect = self.influencers > 0 and threat.radius == 0
        self.refuse(indirect, "cannot reach influencers at radius 0", "radius=1")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        surrogate = Surrogate(job.data, np.random.default_rng(job.seed))
        return self._attack(job, surrogate.fit(surrogate.inputs).double().numpy())

    def _attack(self, job: Job, weights: np.ndarray) -> Iterator[np.ndarray]:
        graph, x = job.threat.graph, job.data.x
        z, at_node = x @ weights, replace(job.threat, radius=0)
        words = Cooccurrence(x) if job.threat.columns and self.cooccurrence_test else None
        for target in job.targets:
            state = Linear(graph, x, weights, z, target)
            pairs = self._candidates(job, at_node, state, words)
            for _ in range(min(job.threat.budgets[target], len(pairs))):
                gains = state.gains(pairs, job.oracle.clean_labels[target])
                gains[~self._passes(state, pairs)] = -np.inf
                if gains[best := gains.argmax()] == -np.inf:
                    break
                state.flip(pairs[best])
                pairs = np.delete(pairs, best, axis=0)
            yield state.flips

    def _candidates(
        self, job: Job, at_node: Threat, state: "Linear", words: Cooccurrence | None
    ) -> np.ndarray:
        graph, target = state.graph, state.target
        attackers = np.array([target])
        if self.influencers:  # the neighbours without which the target would do worst
            attackers = graph.neighbours(target)
            cuts = as_flips(np.column_stack([np.full(len(attackers), target), attackers]))
            harm = state.gains(cuts, job.oracle.clean_labels[target])
            attackers = attackers[np.argsort(-harm, kind="stable")[: self.influencers]]
        pairs = np.vstack([as_flips(), *(at_node.moves(a, as_flips())[:, 0] for a in attackers)])
        if self.influencers:
            pairs = pairs[np.unique(graph.keys(pairs), return_index=True)[1]]
            pairs = pairs[(pairs != target).all(axis=1)]
        if words is not None:
            edges = pairs[:, 1] < graph.num_nodes
            pairs = np.vstack([pairs[edges], pairs[~edges][words.allows(*graph.featural(pairs).T)]])
        return pairs

    def _passes(self, state: "Linear", pairs: np.ndarray) -> np.ndarray:
        graph, passes = state.graph, np.ones(len(pairs), bool)
        edges = pairs[:, 1] < graph.num_nodes
        change, (a, b) = 1 - 2 * graph.has_edges(pairs[edges]), state.degrees[pairs[edges].T]
        passes[edges] = np.minimum(a, b) + change > 0
        if self.degree_test:
            passes[edges] &= degrees_pass(graph.degrees, state.degrees, a, b, change)
        return passes


class Linear:
    """A target's row of `Â²·Z`, where `Z = X·W`, as flips are made.

    With `s = (degree + 1) ** -0.5`, the row is `s[t] · Σ_j q[j]·R[j]`. Here `R = (A + I)·(s·Z)`,
    and `q[j]` is `s[j]²` for the target and its neighbours, and otherwise 0.
    """

    def __init__(
        self, graph: Graph, x: Features, weights: np.ndarray, z: np.ndarray, target: int
    ) -> None:
        self.graph, self.x, self.weights, self.z, self.target = graph, x, weights, z.copy(), target
        indptr, indices, *_ = graph.adjacency
        self.clean = sp.csr_array((np.ones(len(indices)), indices, indptr), (len(z), len(z)))
        self.degrees, self.flips = graph.degrees.copy(), as_flips()

    def flip(self, pair: np.ndarray) -> None:
        self.flips = np.vstack([self.flips, pair])
        for v, column in self.graph.featural(pair[None]):
            self.z[v] += (1 - 2.0 * self.x[v, column]) * self.weights[column]
        if pair[1] < self.graph.num_nodes:
            self.degrees[pair] += 1 - 2 * self.graph.has_edge(*pair)

    def gains(self, pairs: np.ndarray, label: int) -> np.ndarray:
        logits = self.logits_after(pairs)
        return np.delete(logits, label, axis=1).max(axis=1) - logits[:, label]

    def logits_after(self, pairs: np.ndarray) -> np.ndarray:
        """The target's logits after each of some flips that have not been made yet."""
        t, z, s = self.target, self.z, (self.degrees[:, None] + 1.0) ** -0.5
        beside = self._closed_sum(np.arange(len(z))[:, None] == t)
        q, sums = beside * s**2, self._closed_sum(s * z)
        reach, total = self._closed_sum(q), q[:, 0] @ sums
        logits, edges = np.empty((len(pairs), z.shape[1])), pairs[:, 1] < len(z)

        v, column = self.graph.featural(pairs).T
        change = (1 - 2.0 * values_at(self.x, v, column)[:, None]) * self.weights[column]
        logits[~edges] = s[t] * (total + reach[v] * s[v] * change)

        ends = pairs[edges].T  # each array below has one layer for each end of the flip
        joined = self.graph.has_edges(pairs[edges])[:, None]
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
        out, made = self.clean @ values + values, self.graph.structural(self.flips)
        sign = 1 - 2 * self.graph.has_edges(made)[:, None]
        np.add.at(out, made.T, sign * values[made.T[::-1]])
        return out
