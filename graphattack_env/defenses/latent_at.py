"""Latent adversarial training (Jin and Zhang 2019): perturb the output of the first layer."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.settings import Amount
from graphattack_env.core.traits import Mismatch
from graphattack_env.defenses.kinds import Training
from graphattack_env.victims.training import Loss, Step, TrainingSetup, cross_entropy


@dataclass(frozen=True)
class LatentAT(Training):
    norm: Amount = 0.1  # of each row of the perturbation
    weight: Amount = 0.1

    name = "latent-at"
    needs_built_in = True

    def loss(self, setup: TrainingSetup) -> Loss:
        def regularised(model: Any, step: Step) -> Tensor:
            hidden: list[Tensor] = []
            with model.first_hidden.register_forward_hook(lambda _, __, h: hidden.append(h)):
                clean = cross_entropy(model, step)
            if not hidden:
                raise Mismatch("latent-at needs a victim with a hidden layer; use layers=2")
            noise = self.norm * F.normalize(torch.autograd.grad(clean, hidden)[0], eps=1e-30)
            with model.first_hidden.register_forward_hook(lambda _, __, h: h + noise):
                hostile = cross_entropy(model, step)
            return setup.loss(model, step) + self.weight * hostile

        return regularised
