"""The goal "class:NAME": the victim must predict that class."""

from collections.abc import Sequence
from typing import Any

from graphattack_env.core.naming import unknown
from graphattack_env.goals.goal import Goal


class ForceClass(Goal):
    """A case that starts in the wanted class cannot be won."""

    name = "class"

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted

    @classmethod
    def parse(cls, argument: str, classes: Sequence[object]) -> Goal:
        names = [str(name) for name in classes]
        if argument not in names:
            raise ValueError(unknown("class", argument, names))
        return cls(names.index(argument))

    def reached(self, predictions: Any, references: Any) -> Any:
        return (predictions == self.wanted) & (references != self.wanted)
