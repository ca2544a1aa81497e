"""The defenses that have names. A new one is a file and a line here."""

import inspect
from collections.abc import Callable
from typing import Any

from graphattack_env.core.naming import build, split_names
from graphattack_env.core.references import is_reference, load_reference, name_of
from graphattack_env.defenses.edge_drop import EdgeDrop
from graphattack_env.defenses.function import OwnPurifier, OwnTraining
from graphattack_env.defenses.gnnguard import GNNGuard
from graphattack_env.defenses.graph_at import GraphAT
from graphattack_env.defenses.jaccard import Jaccard
from graphattack_env.defenses.kinds import Defense
from graphattack_env.defenses.latent_at import LatentAT
from graphattack_env.defenses.pa_gnn import PAGNN
from graphattack_env.defenses.pgd_training import PGDTraining
from graphattack_env.defenses.pro_gnn import ProGNN
from graphattack_env.defenses.rgcn import RGCN
from graphattack_env.defenses.soft_median import SoftMedian
from graphattack_env.defenses.svd import SVD

DEFENSES: dict[str, Callable[..., Defense]] = {
    defense.name: defense
    for defense in (
        EdgeDrop,
        PGDTraining,
        GraphAT,
        LatentAT,
        Jaccard,
        SVD,
        RGCN,
        PAGNN,
        ProGNN,
        SoftMedian,
        GNNGuard,
    )
}


def as_defenses(given: Any) -> tuple[Defense, ...]:
    """From a name, names joined by "+", a function, a `Defense`, or a list of those."""
    if given is None or given == "none":
        return ()
    if isinstance(given, str) and len(parts := split_names(given)) > 1:
        given = parts
    if isinstance(given, list | tuple):
        return tuple(defense for part in given for defense in as_defenses(part))
    if isinstance(given, Defense):
        return (given,)
    if is_reference(given):
        given = load_reference(given)
    if isinstance(given, str):
        return (build("defense", given, DEFENSES),)
    if not callable(given):
        raise TypeError(f"a defense is a name, a function or a list of them, not {given!r}")
    if isinstance(given, type) and issubclass(given, Defense):
        return (given(),)
    return (_from_function(given),)


def _from_function(function: Callable[..., Any]) -> Defense:
    name, signature = name_of(function), inspect.signature(function)
    kinds = "A defense is a purifier f(x, edge_index), or a training method f(model, data)"
    if isinstance(function, type):
        raise TypeError(f"{name} is a class; if it is a model, pass it as the victim. {kinds}")
    try:
        signature.bind("first", "second")
    except TypeError:
        raise TypeError(f"{name}{signature} cannot be called with two arguments. {kinds}") from None
    trains = next(iter(signature.parameters), None) == "model"
    return (OwnTraining if trains else OwnPurifier)(name, function)
