"""The attacks that have names. A new one is a file and a line here."""

from collections.abc import Callable

from graphattack_env.attacks.attack import Attack
from graphattack_env.attacks.auto import Auto
from graphattack_env.attacks.beam import Beam
from graphattack_env.attacks.dice import DICE
from graphattack_env.attacks.exhaustive import Exhaustive
from graphattack_env.attacks.genetic import Genetic
from graphattack_env.attacks.gradient import Gradient
from graphattack_env.attacks.greedy import Greedy
from graphattack_env.attacks.inject_gradient import InjectGradient
from graphattack_env.attacks.integrated_gradients import IntegratedGradients
from graphattack_env.attacks.metattack import Metattack
from graphattack_env.attacks.nettack import Nettack
from graphattack_env.attacks.none import NoAttack
from graphattack_env.attacks.pgd import PGD
from graphattack_env.attacks.prbcd import PRBCD
from graphattack_env.attacks.random import Random, RandomDirect
from graphattack_env.attacks.random_search import RandomSearch

ATTACKS: dict[str, Callable[..., Attack]] = {
    attack.name: attack
    for attack in (
        NoAttack,
        Random,
        RandomDirect,
        RandomSearch,
        Greedy,
        Genetic,
        Exhaustive,
        DICE,
        Nettack,
        Metattack,
        Gradient,
        IntegratedGradients,
        PGD,
        PRBCD,
        InjectGradient,
        Beam,
        Auto,
    )
}
