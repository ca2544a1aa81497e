"""Metattack (Zügner and Günnemann 2019): poisoning by the gradient through a surrogate's training.

Each flip is the legal one with the largest `(1 - 2A)` times the meta-gradient of the attacker's
loss. The surrogate starts afresh each time, and no node loses its last edge.

Pushing a node away from a wrong guess at its label helps the victim. So with `weighted`, which is
not in the paper, the guesses are smoothed over the graph, and each counts as much as it is sure.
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
    weighted: bool = False
    degree_test: bool = True
    at_once: int = 1  # flips for each meta-gradient

    name = "metattack"
    knowledge = Knowledge.GRAY_BOX

    def __post_init__(self) -> None:
        require_among(SELF_SHARE, loss=self.loss)
        require_among((True, False), weighted=self.weighted, degree_test=self.degree_test)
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
        goal = self.goal(surrogate, torch.tensor(data.y), group)
        pairs = graph.structural(threat.moves(GROUP, flips)[:, 0])
        signs = np.zeros((graph.num_nodes,) * 2, np.int8)  # 1 to add, -1 to remove, 0 if illegal
        signs[pairs.min(axis=1), pairs.max(axis=1)] = 1 - 2 * graph.has_edges(pairs)
        for step in track(range(min(threat.budgets[GROUP], len(pairs))), self.name):
            if step % self.at_once == 0:
                edges = torch.as_tensor(graph.edge_index(GROUP, flips))
                scores = self.meta_gradient(surrogate, edges, goal).numpy()
                scores *= signs
            if (pair := self._best(scores, signs, graph.degrees, degrees)) is None:
                break
            degrees[list(pair)] += signs[pair]
            flips, signs[pair], scores[pair] = np.vstack([flips, as_flips([pair])]), 0, 0
        return flips

    def goal(self, surrogate: Surrogate, known: Tensor, group: np.ndarray) -> Tensor:
        """How much the loss of each node and class counts."""
        links, classes, share = surrogate.clean, surrogate.classes, SELF_SHARE[self.loss]
        fits = (surrogate.fit(surrogate.inputs) for _ in range(3 if self.weighted else 1))
        chances = guess = torch.stack(
            [twice(links, surrogate.x @ w).softmax(1) for w in fits]
        ).mean(0)
        guess[known >= 0] = F.one_hot(known[known >= 0], classes).float()
        for _ in range(3 if self.weighted else 0):
            chances = twice(links, chances).lerp(guess, 0.2)
        top, labels = F.normalize(chances, p=1).topk(2)
        sure = top[group, 0] - top[group, 1] if self.weighted else 1.0
        goal = torch.zeros_like(guess)
        goal[group, labels[group, 0]] = share * sure / len(group)
        goal[surrogate.train, surrogate.y] += (1 - share) / len(surrogate.train)
        return goal

    @torch.enable_grad()
    def meta_gradient(self, surrogate: Surrogate, edges: Tensor, goal: Tensor) -> Tensor:
        weight, tape = torch.ones(edges.shape[1], requires_grad=True), Tape()
        loss = self.loss_after_training(surrogate, Links(edges, weight, tape), goal)
        return tape.backward(loss, weight)[1].matrix()

    def loss_after_training(self, surrogate: Surrogate, links: Links, goal: Tensor) -> Tensor:
        logits = twice(links, surrogate.x @ surrogate.fit(surrogate.inputs_on(links)))
        return -(goal * logits.log_softmax(1)).sum()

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
