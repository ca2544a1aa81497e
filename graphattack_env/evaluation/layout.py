"""Which axes of a study are the rows and the columns of its table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphattack_env.core.naming import unknown
from graphattack_env.evaluation.axes import AXES

MODEL = ("victim", "defense")


@dataclass(frozen=True)
class Layout:
    """The user's choice. Without the attack on either side, a cell is the worst case of them."""

    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    budget_names: dict[str, str] = field(default_factory=dict)  # by the text of each budget

    @classmethod
    def parse(cls, given: Any, budget_names: dict[str, str]) -> "Layout":
        if not isinstance(given, dict):
            raise ValueError("table must be a table with the lists rows and columns")
        for key, axes in given.items():
            if key not in ("rows", "columns"):
                raise ValueError(unknown("key of table", key, ["rows", "columns"]))
            if not isinstance(axes, list) or not axes:
                raise ValueError(f"the table's {key} must be a list of axes, not {axes!r}")
        sides = {key: [_axis(word) for word in words] for key, words in given.items()}
        chosen = [axis for axes in sides.values() for axis in axes]
        if len(set(chosen)) < len(chosen):
            raise ValueError("the table names an axis twice")
        return cls(**sides, budget_names=budget_names)

    def sides(self, varied: set[str]) -> tuple[list[str], list[str]]:
        """The axes of the rows and of the columns. Any other that varies joins the rows."""
        taken = [*(self.rows or ()), *(self.columns or ())]
        columns = list(self.columns or ([] if "budget" in taken else ["budget"]))
        rest = [axis for axis in AXES if axis in varied and axis not in (*taken, *columns)]
        if varied & set(MODEL) or (self.rows and self.columns):
            rest = [axis for axis in rest if axis != "attack"]
        rows = [*rest, *(self.rows or ())]
        if not rows:
            rows = [next(axis for axis in ("attack", *MODEL, *AXES) if axis not in columns)]
        return rows, columns


def _axis(word: object) -> str:
    """The file's own keys are in the plural."""
    axis = str(word).removesuffix("s")
    if axis not in AXES:
        raise ValueError(unknown("axis", word, AXES))
    return axis
