"""The default goal: any other class than the reference."""

from typing import Any

from graphattack_env.goals.goal import Goal


class Misclassify(Goal):
    name = "misclassify"

    def reached(self, predictions: Any, references: Any) -> Any:
        return predictions != references
