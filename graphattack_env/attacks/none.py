"""No attack: the clean accuracy as a row of the table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.core.flips import no_flips


@dataclass(frozen=True)
class NoAttack(Attack):
    name = "none"
    knowledge = Knowledge.NONE
    may_pass = True

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (no_flips() for _ in context.targets)
