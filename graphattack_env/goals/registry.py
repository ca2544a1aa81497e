"""The goals that have names, for each kind of label. A new one is a class and an entry here."""

from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.naming import unknown
from graphattack_env.core.traits import Mismatch
from graphattack_env.goals.classes import ForceClass, Misclassify
from graphattack_env.goals.columns import AnyLabel, ErrorAbove, ForceLabel, OneLabel
from graphattack_env.goals.goal import Goal, Outputs
from graphattack_env.goals.typical_error import TypicalError

DEFAULT_GOAL = "misclassify"
GOALS: dict[LabelKind, tuple[type[Goal], ...]] = {
    LabelKind.CLASSES: (Misclassify, ForceClass),
    LabelKind.MULTI_LABEL: (AnyLabel, ForceLabel, OneLabel),
    LabelKind.VALUES: (ErrorAbove, TypicalError),
}
SPELLINGS = {"class": "class:NAME", "label": "label:NAME", "error": "error:T"}


def kinds_for(text: str) -> list[LabelKind]:
    """The kinds of label that a goal serves."""
    name = text.partition(":")[0]
    kinds = [kind for kind, goals in GOALS.items() if name in (goal.name for goal in goals)]
    if not kinds:
        known = dict.fromkeys(goal.name for goals in GOALS.values() for goal in goals)
        raise ValueError(unknown("goal", name, known))
    return kinds


def goal_class(text: str, kind: LabelKind) -> type[Goal]:
    if kind not in kinds_for(text):
        names = (goal.name for goal in GOALS[kind] if goal is not TypicalError)
        choices = " or ".join(repr(SPELLINGS.get(name, name)) for name in names)
        raise Mismatch(
            f"the goal {text} does not suit labels that are {kind}. Say goal={choices}, or load "
            f"the data with label_kind='{kinds_for(text)[0]}'"
        )
    return next(goal for goal in GOALS[kind] if goal.name == text.partition(":")[0])


def find_goal(text: str, kind: LabelKind, outputs: Outputs) -> Goal:
    return goal_class(text, kind)(text.partition(":")[2], outputs)
