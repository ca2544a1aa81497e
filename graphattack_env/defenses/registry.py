"""The defenses that have names. A new one is a file and a line here."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from graphattack_env.core.naming import build
from graphattack_env.core.references import is_reference, load_reference, name_of
from graphattack_env.defenses.edge_drop import EdgeDrop
from graphattack_env.defenses.function import OwnPurifier, OwnTraining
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
    )
}


def split_names(text: str) -> list[str]:
    """The parts of `"jaccard+edge-drop"`."""
    return [part.strip() for part in re.split(r"\+(?!\d)", text)]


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
    trains = next(iter(inspect.signature(given).parameters), None) == "model"
    return ((OwnTraining if trains else OwnPurifier)(name_of(given), given),)
