"""Attacks that know the weakness of a defense. So far, all are against `svd` in factored form.

Each proposes lists of flips. More flips may do less harm here, so their prefixes are tried too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattack_env.attacks.attack import AttackContext, Proposer
from graphattack_env.attacks.gradient import Gradient, steepest_in_turn
from graphattack_env.core.flips import KIND, after_each, no_flips
from graphattack_env.defenses.kinds import Purified, Purifier
from graphattack_env.defenses.svd import SVD, LowRank
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.gradients import WhiteBox
from graphattack_env.victims.operators import EdgeOperator
from graphattack_env.victims.tape import Tape

SUNK_NODES = 6  # those of the lowest degrees, which are tried one at a time
SUNK_DEGREE = -1.2
MOST_STEPS, SHORTLIST = 20, 3


def adaptive_attacks(white_box: WhiteBox) -> tuple[Proposer, ...]:
    module, graph, x = white_box.module, white_box.task.graph, white_box.x
    if not (isinstance(module, Purified) and module.factored):
        return ()
    *others, svd = module.purifiers
    if not isinstance(svd, SVD):
        return ()
    edges = torch.as_tensor(graph.rows(np.arange(graph.num_nodes)), device=x.device)
    clean = Purified(module.base, others, factored=False).purify(x, EdgeOperator(edges), None)
    low_rank: Any = svd.purify(x, clean, factored=True)
    stand_in = Purified(module.base, [*others, WeightedFlips(low_rank, clean)], factored=True)
    greedy = WeightedGreedy(replace(white_box, module=stand_in, _scorer=None, live={}))
    return NegativeDegrees(white_box), greedy


@dataclass(frozen=True)
class NegativeDegrees:
    """Sink one node's degree below -1, where a GCN's normalisation blows up every logit.

    A few flips do that if they follow the slopes of the degree. Those of a loss show it too late.
    """

    white_box: WhiteBox

    def __call__(self, context: AttackContext, target: int) -> Iterator[np.ndarray]:
        if not context.task.is_global:
            return
        moves = context.threat.of_edges().candidates(target, no_flips())[:, 0]
        if self.white_box.edge_filter is not None:
            moves = moves[self.white_box.edge_filter(moves[:, :KIND])]
        for node in self._degrees(self._edges(no_flips())).argsort()[:SUNK_NODES].tolist():
            yield self._sink(context.threat, target, node, moves)

    def _sink(self, threat: Threat, target: int, node: int, moves: np.ndarray) -> np.ndarray:
        flips, signs = no_flips(), 1 - 2 * threat.graph.has_edges(moves).astype(np.float32)
        for _ in range(min(MOST_STEPS, threat.budgets[target], len(moves))):
            slopes = self._slopes(node, flips, moves) * signs
            steepest = np.argpartition(slopes, min(SHORTLIST, len(moves)) - 1)[:SHORTLIST]
            batch = after_each(flips, moves[steepest, None])
            if not (is_legal := threat.allows(target, batch)).any():
                break
            depths = [float(self._degrees(self._edges(row))[node]) for row in batch[is_legal]]
            flips = batch[is_legal][np.argmin(depths)]
            signs[steepest[is_legal][np.argmin(depths)]] = 0
            if min(depths) < SUNK_DEGREE:
                break
        return flips

    @torch.enable_grad()
    def _slopes(self, node: int, flips: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Of the node's degree, for the weight of each move's edge."""
        edges, tape = self._edges(flips), Tape()
        weight = edges.weights(self.white_box.x).requires_grad_()
        degree = self._degrees(EdgeOperator(edges.edge_index, weight, tape))[node]
        ends = torch.as_tensor(moves[:, :KIND].T, device=weight.device).long()
        return tape.backward(degree, weight)[1].at(*ends).cpu().numpy()

    def _edges(self, flips: np.ndarray) -> EdgeOperator:
        graph = self.white_box.task.graph
        edges = graph.edited(graph.rows(np.arange(graph.num_nodes)), flips)
        return EdgeOperator(torch.as_tensor(edges, device=self.white_box.x.device))

    def _degrees(self, edges: EdgeOperator) -> Tensor:
        """Before the defense's floor."""
        module: Any = self.white_box.module
        low_rank = module.purify(self.white_box.x, edges, None)
        return low_rank.left @ low_rank.right.sum(dim=0)


@dataclass(frozen=True)
class WeightedGreedy:
    """The attack of Mujkanovic et al. (2022), which never differentiates the decomposition."""

    stand_in: WhiteBox

    def __call__(self, context: AttackContext, target: int) -> Iterator[np.ndarray]:
        indirect = replace(context, white_box=self.stand_in, transfer=True)
        if context.task.is_global:
            yield steepest_in_turn(indirect, target, "tanh")
        else:
            yield from Gradient()(replace(indirect, targets=np.array([target])))


class WeightedFlips(Purifier):
    """The clean graph's low-rank matrix, plus each flip as far as its ends lie in that span."""

    name = "weighted flips"

    def __init__(self, low_rank: LowRank, clean: EdgeOperator) -> None:
        self.low_rank, self.clean = low_rank, clean

    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        return _WithFlips(**vars(self.low_rank), clean=self.clean, edited=adjacency)


@dataclass(frozen=True)
class _WithFlips(LowRank):
    clean: EdgeOperator = field(kw_only=True)
    edited: EdgeOperator = field(kw_only=True)

    def sum(self, h: Tensor) -> Tensor:
        shares = self.right.norm(dim=1, keepdim=True)  # a flip weighs the mean at its two ends
        both = torch.cat([h, shares * h], dim=1)
        plain, weighed = (self.edited.sum(both) - self.clean.sum(both)).chunk(2, dim=1)
        return super().sum(h) + (shares * plain + weighed) / 2
