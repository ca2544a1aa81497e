"""The goals that have names. A new one is a file and a line here."""

import pkgutil
from collections.abc import Sequence

from graphattack_env.core.naming import unknown
from graphattack_env.goals.goal import Goal

DEFAULT_GOAL = "misclassify"
GOALS = {
    "misclassify": "misclassify:Misclassify",
    "class": "force_class:ForceClass",
}


def find_goal(text: str, classes: Sequence[object]) -> Goal:
    name, _, argument = text.partition(":")
    if name not in GOALS:
        raise ValueError(unknown("goal", name, GOALS))
    return pkgutil.resolve_name(f"{__package__}.{GOALS[name]}").parse(argument, classes)
