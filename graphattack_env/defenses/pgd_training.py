"""Min-max training against the PGD topology attack (Xu et al. 2019).

Before each step of training, the attack on the training labels goes on from where it was.
"""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphattack_env.attacks.pgd import ascend
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.settings import require_counts, require_numbers
from graphattack_env.core.threat import Threat
from graphattack_env.defenses.kinds import Training
from graphattack_env.victims.gradients import GAINS, Relaxed, WhiteBox
from graphattack_env.victims.links import GraphModel
from graphattack_env.victims.training import Lesson, Loss, Step

PAIRS = 200_000  # drawn once, from those at a training node, to which the edges are added
RATE = 0.3


@dataclass(frozen=True)
class PGDTraining(Training):
    budget: float = 0.05  # a share of the edges
    steps: int = 2

    name = "pgd-training"
    needs_nodes = needs_built_in = True

    def __post_init__(self) -> None:
        require_numbers(1, budget=self.budget)
        require_counts(steps=self.steps)

    def loss(self, lesson: Lesson) -> Loss:
        data, graph = lesson.dataset, lesson.dataset.graph
        threat = Threat(graph, self.budget, hops=None, whole=True)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        drawn = [rng.choice(data.train, PAIRS), rng.integers(graph.num_nodes, size=PAIRS)]
        pairs = np.vstack([graph.pairs(), np.column_stack(drawn).astype(np.int32)])
        pairs = pairs[np.unique(graph.keys(pairs), return_index=True)[1]]
        pairs = pairs[threat.allows(GROUP, pairs[:, None])]
        state = np.zeros(len(pairs), np.float32)

        @functools.cache
        def relaxed(model: GraphModel) -> Relaxed:
            box = WhiteBox(model, lesson.x, graph)
            return Relaxed(box, data.train, data.y[data.train], GAINS["ce"], pairs)

        def under_attack(model: GraphModel, step: Step) -> Tensor:
            for _ in range(self.steps):
                state[:] = ascend(relaxed(model), state, threat.budgets[GROUP], RATE)
            links = lesson.purify(lesson.x, relaxed(model).links(state), None)
            return lesson.loss(model, step._replace(links=links))

        return under_attack
