"""A copy of the user's model to train: with its weights, or for poisoning with none of them."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from graphattack_env.core.traits import Mismatch


def trainable_copy(model: nn.Module) -> nn.Module:
    """Frozen parameters stay frozen, unless the whole model was frozen for inference."""
    twin = copy.deepcopy(model)
    if not any(parameter.requires_grad for parameter in twin.parameters()):
        twin.requires_grad_()
    return twin


@torch.no_grad()
def fresh_copy(model: nn.Module, factory: Callable[[], Any] | None) -> nn.Module:
    """Every trainable parameter is drawn again, so nothing learnt on the clean graph is left."""
    twin = trainable_copy(model)
    frozen = [(p, p.clone()) for p in twin.parameters() if not p.requires_grad]
    for parameter in twin.parameters():
        if parameter.requires_grad:
            parameter.fill_(torch.nan)
    for part in reversed(list(twin.modules())):  # a module's own scheme comes after its parts'
        for method in ("_reset_parameters", "reset_parameters"):
            getattr(part, method, lambda: None)()
    for parameter, value in frozen:
        parameter.copy_(value)
    stale = [name for name, parameter in twin.named_parameters() if parameter.isnan().any()]
    if not stale:
        return twin
    if factory is not None:
        first, second = factory(), factory()
        if not all(map(torch.equal, first.parameters(), second.parameters())):
            return trainable_copy(first)
    raise Mismatch(
        f"poisoning trains from fresh weights, and no reset_parameters() draws {stale[0]!r} again. "
        "Give its module that method, or pass a factory as the victim: a function of no arguments "
        "that returns a model with new random weights"
    )
