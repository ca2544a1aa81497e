"""Metattack (Zügner and Günnemann 2019): poisoning by the gradient through a surrogate's training.

Each flip is the legal one with the largest `(1 - 2A)` times the meta-gradient of the attacker's
loss. The surrogate starts afresh each time, and no node loses its last edge.

Pushing a node away from a wrong guess at its label helps the victim. So with `weighted`, which is
not in the paper, the guesses are smoothed over the graph, and each counts as much as it is sure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.attacks.surrogate import Surrogate, twice
from graphattack_env.attacks.unnoticeable import degrees_pass
from graphattack_env.core.flips import edge_flips, flipped_pairs, no_flips
from graphattack_env.core.progress import track
from graphattack_env.core.settings import Positive
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.goals.goal import Goal
from graphattack_env.threats.threat import MOST_REFUSALS, Threat
from graphattack_env.victims.operators import EdgeOperator
from graphattack_env.victims.tape import Tape

MOST_NODES = 10_000  # it holds four matrices of nodes by nodes
SELF_SHARE = {"self": 1.0, "train": 0.0, "both": 0.5}


@dataclass(frozen=True)
class Metattack(Attack):
    loss: Literal["self", "train", "both"] = "self"  # on its own labels for the attacked nodes
    weighted: bool = False
    degree_test: bool = True
    at_once: Positive = 1  # flips for each meta-gradient

    name = "metattack"
    knowledge = Knowledge.GRAY_BOX
    needs: ClassVar[Needs] = {
        Trait.MANY_TARGETS: "GlobalEdgeFlip-v0, or nettack",
        **dict.fromkeys((Trait.EDGE_MOVES, Trait.UNDIRECTED, Trait.CLASSES), "pgd"),
    }

    def require(self, threat: Threat) -> None:
        super().require(threat)
        if threat.graph.num_nodes > MOST_NODES:
            raise Mismatch(f"metattack is dense, and its limit is {MOST_NODES:,} nodes; use prbcd")

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        (target,) = context.targets
        surrogate = Surrogate(context.data, context.rng(target))
        known = torch.tensor(context.data.y)
        weights = self.node_weights(surrogate, known, context.task.at_stake(target).copy())
        return (
            self.poison(context.threat, context.goal, surrogate, weights, target)
            for _ in context.targets
        )

    def poison(
        self, threat: Threat, goal: Goal, surrogate: Surrogate, weights: Tensor, target: int
    ) -> np.ndarray:
        graph, flips, degrees = threat.graph, no_flips(), threat.graph.degrees.copy()
        pairs = flipped_pairs(threat.of_edges().candidates(target, flips)[:, 0])
        signs = np.zeros((graph.num_nodes,) * 2, np.int8)  # 1 to add, -1 to remove, 0 if illegal
        signs[pairs.min(axis=1), pairs.max(axis=1)] = 1 - 2 * graph.has_edges(pairs)
        clean = surrogate.clean.edge_index.numpy()
        for step in track(range(min(threat.budgets[target], len(pairs))), self.name):
            if step % self.at_once == 0:
                edges = torch.as_tensor(graph.edited(clean, flips))
                scores = self.meta_gradient(surrogate, edges, goal, weights).numpy()
                scores *= signs
            for _ in range(MOST_REFUSALS):
                pair = self._best(scores, signs, graph.degrees, degrees)
                if pair is None or threat.accepts(target, np.vstack([flips, edge_flips(pair)])):
                    break
                signs[pair], scores[pair], pair = 0, 0, None
            if pair is None:
                break
            degrees[list(pair)] += signs[pair]
            flips, signs[pair], scores[pair] = np.vstack([flips, edge_flips(pair)]), 0, 0
        return flips

    def node_weights(self, surrogate: Surrogate, known: Tensor, attacked: np.ndarray) -> Tensor:
        """How much the loss counts of each node, with each class as its label."""
        adjacency, classes, share = surrogate.clean, surrogate.classes, SELF_SHARE[self.loss]
        fits = (surrogate.fit(surrogate.inputs) for _ in range(3 if self.weighted else 1))
        guess = torch.stack([twice(adjacency, surrogate.x @ w).softmax(1) for w in fits]).mean(0)
        guess[known >= 0] = F.one_hot(known[known >= 0], classes).float()
        chances = guess
        for _ in range(3 if self.weighted else 0):
            chances = twice(adjacency, chances).lerp(guess, 0.2)
        top, labels = F.normalize(chances, p=1).topk(2)
        sure = top[attacked, 0] - top[attacked, 1] if self.weighted else 1.0
        weights = torch.zeros_like(guess)
        weights[attacked, labels[attacked, 0]] = share * sure / len(attacked)
        weights[surrogate.train, surrogate.y] += (1 - share) / len(surrogate.train)
        return weights

    @torch.enable_grad()
    def meta_gradient(
        self, surrogate: Surrogate, edges: Tensor, goal: Goal, weights: Tensor
    ) -> Tensor:
        weight, tape = torch.ones(edges.shape[1], requires_grad=True), Tape()
        loss = self.loss_after_training(surrogate, EdgeOperator(edges, weight, tape), goal, weights)
        return tape.backward(loss, weight)[1].matrix()

    def loss_after_training(
        self, surrogate: Surrogate, adjacency: EdgeOperator, goal: Goal, weights: Tensor
    ) -> Tensor:
        logits = twice(adjacency, surrogate.x @ surrogate.fit(surrogate.inputs_on(adjacency)))
        nodes, labels = weights.nonzero(as_tuple=True)
        return weights[nodes, labels] @ self.node_losses(goal, logits[nodes], labels)

    def node_losses(self, goal: Goal, logits: Tensor, labels: Tensor) -> Tensor:
        return goal.cross_entropy(logits, labels)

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
