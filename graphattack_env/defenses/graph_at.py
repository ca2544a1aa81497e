"""GraphAT (Feng et al. 2019): stay close to the neighbours' predictions under hostile features."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.settings import Amount, Positive
from graphattack_env.core.traits import Needs
from graphattack_env.defenses.kinds import FOR_NODES, Training
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import Loss, Step, TrainingSetup


@dataclass(frozen=True)
class GraphAT(Training):
    epsilon: Amount = 0.01  # the norm of a node's perturbation, where rows sum to 1 on average
    beta: Amount = 1.0
    neighbours: Positive = 2  # sampled for each node

    name = "graph-at"
    needs: ClassVar[Needs] = FOR_NODES
    revision = 2

    def loss(self, setup: TrainingSetup) -> Loss:
        graph, features = setup.dataset.graph, setup.x.to_dense()
        nodes = graph.degrees.nonzero()[0].repeat(self.neighbours)
        norm = self.epsilon * features.abs().sum(dim=1).mean()

        def regularised(model: GraphModel, step: Step) -> Tensor:
            places = (torch.rand(len(nodes)).double().numpy() * graph.degrees[nodes]).astype(int)
            others = graph.adjacency.indices[graph.adjacency.indptr[nodes] + places]
            x = features.detach().requires_grad_()
            logits = step._replace(x=x).logits(model)
            wanted = logits.detach()[others].softmax(1)

            def divergence(logits: Tensor) -> Tensor:
                total = F.kl_div(logits[nodes].log_softmax(1), wanted, reduction="sum")
                return total / max(1, len(nodes))

            (slope,) = torch.autograd.grad(divergence(logits), x)
            hostile = features + norm * F.normalize(slope, dim=1, eps=1e-30)
            penalty = divergence(step._replace(x=hostile).logits(model))
            return setup.loss(model, step) + self.beta * penalty

        return regularised
