"""Min-max training against the PGD topology attack (Xu et al. 2019).

It is self-training: a plain copy of the model first labels the nodes that have no training label.
Before each step, the attack on all those labels goes on from where it was. The authors label the
test nodes too, which memorises their clean predictions; under evasion we never see them.
"""

import copy
import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from graphattack_env.attacks.pgd import ascend
from graphattack_env.core.flips import edge_flips, flip_keys
from graphattack_env.core.settings import Positive, Share
from graphattack_env.core.traits import Needs
from graphattack_env.defenses.kinds import FOR_NODES, Training
from graphattack_env.goals.classes import Misclassify
from graphattack_env.tasks.all_nodes import AllNodesTask
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.gradients import GAINS, Relaxed, WhiteBox
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import Loss, Step, TrainingSetup, train_on_nodes

PAIRS = 200_000  # drawn once, to which the edges are added
RATE = 0.3


@dataclass(frozen=True)
class PGDTraining(Training):
    budget: Share = 0.05  # a share of the edges
    steps: Positive = 2

    name = "pgd-training"
    needs: ClassVar[Needs] = FOR_NODES
    needs_built_in = True
    revision = 2

    def loss(self, setup: TrainingSetup) -> Loss:
        data, graph = setup.dataset, setup.dataset.graph
        threat = Threat(AllNodesTask(graph), self.budget, hops=None)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        drawn = rng.integers(graph.num_nodes, size=(PAIRS, 2))
        pairs = edge_flips(np.vstack([graph.pairs(), drawn]))
        pairs = pairs[np.unique(flip_keys(pairs), return_index=True)[1]]
        target = data.train[0]  # any node stands for them all
        pairs = pairs[threat.allows(target, pairs[:, None])]
        state = np.zeros(len(pairs), np.float32)

        nodes = np.arange(graph.num_nodes)

        @functools.cache
        def prepared(model: GraphModel) -> tuple[Relaxed, Tensor]:
            labels = self_training_labels(model, setup)
            white_box = WhiteBox(model, setup.x, data.task, Misclassify())
            return Relaxed(white_box, nodes, labels.cpu().numpy(), GAINS["ce"], pairs), labels

        def under_attack(model: GraphModel, step: Step) -> Tensor:
            relaxed, labels = prepared(model)
            for _ in range(self.steps):
                state[:] = ascend(relaxed, state, threat.budgets[target], RATE)
            adjacency = setup.purify(setup.x, relaxed.adjacency(state), None)
            on_all = step._replace(adjacency=adjacency, rows=torch.as_tensor(nodes), labels=labels)
            return setup.loss(model, on_all)

        return under_attack


def self_training_labels(model: GraphModel, setup: TrainingSetup) -> Tensor:
    """The training labels, and for the other nodes what a copy predicts after ordinary training."""
    teacher = copy.deepcopy(model).requires_grad_()
    train_on_nodes(teacher, setup)
    step = setup.node_steps(teacher)(setup.dataset.train)
    with torch.no_grad():
        labels = step.logits(teacher.eval()).argmax(dim=1)
    labels[step.rows] = step.labels
    return labels
