"""From the keyword `poisoned` to a stage."""

from graphattack_env.stages.evasion import Evasion
from graphattack_env.stages.poisoning import Poisoning
from graphattack_env.stages.stage import Stage


def find_stage(poisoned: bool | int) -> Stage:
    """`poisoned` is False, True, or a number of fresh seeds."""
    if not poisoned:
        return Evasion()
    return Poisoning() if poisoned is True else Poisoning(int(poisoned))
