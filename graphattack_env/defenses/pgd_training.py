"""Min-max training against the PGD topology attack (Xu et al. 2019).

Before each step of training, the attack on the training labels goes on from where it was.
"""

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
from graphattack_env.victims.training import Loss, Step, TrainingSetup

PAIRS = 200_000  # drawn once, from those at a training node, to which the edges are added
RATE = 0.3


@dataclass(frozen=True)
class PGDTraining(Training):
    budget: Share = 0.05  # a share of the edges
    steps: Positive = 2

    name = "pgd-training"
    needs: ClassVar[Needs] = FOR_NODES
    needs_built_in = True

    def loss(self, setup: TrainingSetup) -> Loss:
        data, graph = setup.dataset, setup.dataset.graph
        threat = Threat(AllNodesTask(graph), self.budget, hops=None)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        drawn = [rng.choice(data.train, PAIRS), rng.integers(graph.num_nodes, size=PAIRS)]
        pairs = edge_flips(np.vstack([graph.pairs(), np.column_stack(drawn)]))
        pairs = pairs[np.unique(flip_keys(pairs), return_index=True)[1]]
        target = data.train[0]  # any node stands for them all
        pairs = pairs[threat.allows(target, pairs[:, None])]
        state = np.zeros(len(pairs), np.float32)

        @functools.cache
        def relaxed(model: GraphModel) -> Relaxed:
            white_box = WhiteBox(model, setup.x, data.task, Misclassify())
            return Relaxed(white_box, data.train, data.y[data.train], GAINS["ce"], pairs)

        def under_attack(model: GraphModel, step: Step) -> Tensor:
            for _ in range(self.steps):
                state[:] = ascend(relaxed(model), state, threat.budgets[target], RATE)
            adjacency = setup.purify(setup.x, relaxed(model).adjacency(state), None)
            return setup.loss(model, step._replace(adjacency=adjacency))

        return under_attack
