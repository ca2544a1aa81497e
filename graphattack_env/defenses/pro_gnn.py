"""Pro-GNN (Jin et al. 2020): learn a sparse, low-rank, smooth graph S together with a GCN.

The authors' code does not square the distance to A: its pull stays bounded, so the shrinkage
adds up over the epochs. S stays symmetric, so the nuclear norm needs an eigendecomposition and no
SVD. That is the largest cost, so the shrinkage of `period` epochs is applied at once. The other
gradients are in closed form. The best epoch on validation is kept.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.progress import track
from graphattack_env.core.settings import Amount, Positive
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.kinds import AUTO, FOR_NODES, Design
from graphattack_env.victims.builtin.architectures import Architecture
from graphattack_env.victims.operators import EdgeOperator, GraphModel
from graphattack_env.victims.tape import Tape
from graphattack_env.victims.training import TrainingSetup

MOST_NODES = 10_000
INNER_STEPS, MOMENTUM, PATIENCE = 2, 0.9, 40


@dataclass(frozen=True)
class DenseOperator(EdgeOperator):
    matrix: Tensor = field(kw_only=True)
    row_sums: Tensor = field(kw_only=True)

    @property
    def plain(self) -> bool:
        return False

    def sum(self, h: Tensor) -> Tensor:
        return self.recorded(self.matrix @ h, h)

    def degrees(self, like: Tensor) -> Tensor:
        sums = self.row_sums.clone().requires_grad_(self.tape is not None)
        return self.recorded(sums, torch.ones_like(sums))


class LearntGraphGCN(GraphModel):
    """It answers from the graph that it has learnt, whatever edges it is given."""

    taped = False
    graph: Tensor

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.gcn = Architecture("gcn").network(dataset.x.shape[1], len(dataset.classes))
        self.register_buffer("graph", torch.zeros((dataset.graph.num_nodes,) * 2))

    def adjacency(self, tape: Tape | None = None) -> DenseOperator:
        none, sums = self.graph.new_zeros(2, 0), self.graph.sum(1, keepdim=True)
        return DenseOperator(none, tape=tape, matrix=self.graph, row_sums=sums)

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        own = adjacency if isinstance(adjacency, DenseOperator) else self.adjacency()
        return self.gcn.propagate(self.scaled(x), own, None)


@dataclass(frozen=True)
class ProGNN(Design):
    l1: Amount = 5e-4
    nuclear: Amount = 1.5
    smoothing: Amount | Literal["auto"] = "auto"
    rate: Amount = 0.01  # for S
    gcn_rate: Amount = 5e-4
    epochs: Positive = 200
    period: Positive = 20
    squared: bool = False  # the distance to A, as in the paper's equations

    name = "pro-gnn"
    needs: ClassVar[Needs] = {**FOR_NODES, Trait.RETRAINING: "wrappers.Poisoned or poisoned=True"}
    ignores_edits = True
    revision = 2

    def candidates(self, dataset: Dataset) -> list["ProGNN"]:
        if dataset.graph.num_nodes > MOST_NODES:
            raise Mismatch(f"pro-gnn is dense, and its limit is {MOST_NODES:,} nodes; use jaccard")
        if self.smoothing != AUTO:
            return [self]
        authors = replace(self, smoothing=1e-3)
        # Their slow rate suits Cora's many features, but leaves other GCNs half trained.
        brisk = replace(
            authors,
            gcn_rate=20 * self.gcn_rate,
            epochs=1 + self.epochs // 3,
            period=1 + self.period // 2,
        )
        # The features redraw a badly poisoned graph, and the square keeps some of the given one.
        heavy = replace(brisk, smoothing=13.0, squared=True)
        return [authors, brisk, heavy]

    def build(self, dataset: Dataset) -> GraphModel:
        return LearntGraphGCN(dataset)

    def train(self, model: LearntGraphGCN, setup: TrainingSetup) -> None:
        data, s, steps = setup.dataset, model.graph, setup.node_steps(model)
        step, val = steps(data.train), steps(data.val if len(data.val) else data.train)
        given = step.adjacency.sum(torch.eye(len(s)).to(s)).clamp(0, 1)
        s.copy_(given)
        x = model.scaled(setup.x)
        gram, speed, spare = (x @ x.T).to_dense(), torch.zeros_like(s), torch.empty_like(s)
        gram /= gram.std() + 1e-30  # so that `smoothing` does not depend on the features' units
        optimizer = torch.optim.Adam(
            model.parameters(), self.gcn_rate, weight_decay=5e-4, fused=True
        )
        best, since, weights = (-1.0, 0.0), 0, model.state_dict()
        for epoch in track(range(1, self.epochs + 1), "Learning the graph"):
            model.train()
            tape = Tape()
            loss = setup.loss(model, step._replace(adjacency=model.adjacency(tape)))
            left, right, _ = tape.backward(loss, next(model.parameters()))[1].terms[0]
            both = torch.cat([left, right], dim=1)
            speed.addmm_(both, both.roll(left.shape[1], dims=1).T, beta=MOMENTUM, alpha=0.5)
            torch.sub(s, given, out=spare)
            speed.add_(spare, alpha=2 if self.squared else 1 / (float(spare.norm()) + 1e-12))
            speed.add_(smoothness_gradient(s, gram, spare), alpha=float(self.smoothing))
            s.add_(speed, alpha=-self.rate)
            if epoch % self.period == 0:
                s.copy_(shrunk(s, self.period * self.rate * self.nuclear))
            s.sub_(self.rate * self.l1).clamp_(0, 1)

            adjacency = model.adjacency()
            for _ in range(INNER_STEPS):
                optimizer.zero_grad()
                setup.loss(model, step._replace(adjacency=adjacency)).backward()
                optimizer.step()
            with torch.no_grad():
                logits = val._replace(adjacency=adjacency).logits(model.eval())[val.rows]
            right_ones = float((logits.argmax(1) == val.labels).sum())
            if (score := (right_ones, -float(F.cross_entropy(logits, val.labels)))) > best:
                best, since, weights = score, epoch, copy.deepcopy(model.state_dict())
            if epoch - since >= PATIENCE:
                break
        model.load_state_dict(weights)


def smoothness_gradient(s: Tensor, gram: Tensor, out: Tensor) -> Tensor:
    """The gradient of `tr(XᵀLX)` for the normalised Laplacian L of S, where `gram = X·Xᵀ`."""
    r = (s.sum(1) + 1e-3).rsqrt()
    by_degree = r**3 * (torch.mul(s, gram, out=out) @ r) / 2
    torch.outer(-r, r, out=out).mul_(gram)
    return out.add_(by_degree).add_(by_degree[:, None])


def shrunk(s: Tensor, amount: float) -> Tensor:
    """The proximal step of the nuclear norm: every singular value less `amount`, down to 0."""
    values, vectors = torch.linalg.eigh(s)
    kept = values.abs() > amount
    return (vectors[:, kept] * F.softshrink(values[kept], amount)) @ vectors[:, kept].T
