"""Metattack (Zügner and Günnemann 2019): poisoning by the gradient through a surrogate's training.

Each flip is the legal one with the largest `(1 - 2A)` times the meta-gradient of the attacker's
loss. The surrogate starts afresh each time, and no node loses its last edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.attacks.surrogate import Surrogate, twice
from graphattack_env.attacks.unnoticeable import degrees_pass
from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.progress import track
from graphattack_env.core.settings import require_among, require_counts
from graphattack_env.core.threat import Threat
from graphattack_env.victims.links import Links
from graphattack_env.victims.tape import Tape

MOST_NODES = 10_000  # it holds four matrices of nodes by nodes
SELF_SHARE = {"self": 1.0, "train": 0.0, "both": 0.5}


@dataclass(frozen=True)
class Metattack(Attack):
    loss: str = "self"  # on the surrogate's own labels for the attacked nodes; "train"; or "both"
    degree_test: bool = True
    at_once: int = 1  # flips for each meta-gradient

    name = "metattack"
    knowledge = Knowledge.GRAY_BOX

    def __post_init__(self) -> None:
        require_among(SELF_SHARE, loss=self.loss)
        require_among((True, False), degree_test=self.degree_test)
        require_counts(at_once=self.at_once)

    def require(self, threat: Threat) -> None:
        self.refuse(not threat.whole, "attacks many nodes at once", "GlobalEdgeFlip-v0, or nettack")
        self.refuse(threat.edits == "none", "flips edges", "pgd")
        reason = f"is dense, and its limit is {MOST_NODES:,} nodes"
        self.refuse(threat.graph.num_nodes > MOST_NODES, reason, "prbcd")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        surrogate, group = Surrogate(job.data, job.rng(GROUP)), job.oracle.group
        assert group is not None
        return (self.poison(job.threat, job.data, surrogate, group) for _ in job.targets)

    def poison(
        self, threat: Threat, data: Dataset, surrogate: Surrogate, group: np.ndarray
    ) -> np.ndarray:
        graph, flips, degrees = threat.graph, as_flips(), threat.graph.degrees.copy()
        clean = twice(surrogate.clean, surrogate.x @ surrogate.fit(surrogate.inputs))
        labels = torch.where(torch.tensor(data.y >= 0), torch.tensor(data.y), clean.argmax(1))
        pairs = graph.structural(threat.moves(GROUP, flips)[:, 0])
        signs = np.zeros((graph.num_nodes,) * 2, np.int8)  # 1 to add, -1 to remove, 0 if illegal
        signs[pairs.min(axis=1), pairs.max(axis=1)] = 1 - 2 * graph.has_edges(pairs)
        for step in track(range(min(threat.budgets[GROUP], len(pairs))), self.name):
            if step % self.at_once == 0:
                edges = torch.as_tensor(graph.edge_index(GROUP, flips))
                scores = self.meta_gradient(surrogate, edges, labels, group).numpy()
                scores *= signs
            if (pair := self._best(scores, signs, graph.degrees, degrees)) is None:
                break
            degrees[list(pair)] += signs[pair]
            flips, signs[pair], scores[pair] = np.vstack([flips, as_flips([pair])]), 0, 0
        return flips

    @torch.enable_grad()
    def meta_gradient(
        self, surrogate: Surrogate, edges: Tensor, labels: Tensor, group: np.ndarray
    ) -> Tensor:
        weight, tape = torch.ones(edges.shape[1], requires_grad=True), Tape()
        loss = self.loss_after_training(surrogate, Links(edges, weight, tape), labels, group)
        return tape.backward(loss, weight)[1].matrix()

    def loss_after_training(
        self, surrogate: Surrogate, links: Links, labels: Tensor, group: np.ndarray
    ) -> Tensor:
        logits = twice(links, surrogate.x @ surrogate.fit(surrogate.inputs_on(links)))
        errors, share = F.cross_entropy(logits, labels, reduction="none"), SELF_SHARE[self.loss]
        return share * errors[group].mean() + (1 - share) * errors[surrogate.train].mean()

    def _best(
        self, scores: np.ndarray, signs: np.ndarray, clean: np.ndarray, now: np.ndarray
    ) -> tuple[int, int] | None:
        """The highest positive score among the flips that pass the tests."""

        def passes(a: np.ndarray, b: np.ndarray, change: np.ndarray | int) -> np.ndarray:
            unnoticed = degrees_pass(clean, now, a, b, change) if self.degree_test else True
            return (np.minimum(a, b) + change > 0) & unnoticed

        best, peaks = None, scores.max(axis=1)
        for u in np.argsort(-peaks, kind="stable"):
            least = 0 if best is None else scores[best]
            if peaks[u] <= least:
                break
            v = np.flatnonzero(scores[u] > least)
            if len(v := v[passes(np.full(len(v), now[u]), now[v], signs[u, v])]):
                best = int(u), int(v[scores[u, v].argmax()])
        return best
