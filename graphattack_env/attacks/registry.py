"""The attacks that have names. A new one is a file and a line here."""

from collections.abc import Callable

from graphattack_env.attacks.exhaustive import Exhaustive
from graphattack_env.attacks.gradient import Gradient
from graphattack_env.attacks.job import Attack
from graphattack_env.attacks.none import NoAttack
from graphattack_env.attacks.random import Random
from graphattack_env.attacks.random_search import RandomSearch

ATTACKS: dict[str, Callable[..., Attack]] = {
    "none": NoAttack,
    "random": Random,
    "random-search": RandomSearch,
    "gradient": Gradient,
    "exhaustive": Exhaustive,
}
