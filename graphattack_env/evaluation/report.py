"""What one attack did to each case."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from graphattack_env.core.graph import Edit
from graphattack_env.data import export
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.words import heading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORST_CASE = "worst case"


class Tally(NamedTuple):
    """Counts of predictions: one for each attacked node or graph, and each seed under poisoning."""

    total: int
    before: int  # that were right
    after: int
    fooled: int  # right before and wrong after


@dataclass(frozen=True)
class Case:
    """One target. Ids and labels are the user's own. A case that starts wrong is not attacked.

    The one case of the global task has the target "all" and no labels.
    """

    target: Any
    label: Any
    clean_label: Any
    attacked_label: Any
    edits: list[Edit]
    queries: int
    tally: Tally
    no_legal_move: bool = False
    window_hid_move: bool = False
    problem: Problem | None = field(default=None, repr=False, compare=False)

    @property
    def correct(self) -> bool:
        """Whether the victim was right before the attack."""
        return bool(self.clean_label == self.label)

    @property
    def fooled(self) -> bool:
        if self.label is None:
            return self.tally.after < self.tally.before
        return self.correct and bool(self.attacked_label != self.label)

    @property
    def outcome(self) -> tuple[Any, ...]:
        """All that the judge has found."""
        return self.label, self.clean_label, self.attacked_label, self.tally

    def to_pyg(self) -> Any:
        """The attacked graph as a PyG `Data`, or an attacked history as a list of them."""
        problem, target, flips = self._resolve()
        return export.case_to_pyg(problem.dataset, target, flips)

    def to_networkx(self) -> Any:
        """The attacked graph, with the node attributes `x` and `y`."""
        problem, target, flips = self._resolve()
        return export.case_to_networkx(problem.dataset, target, flips)

    def edge_table(self) -> pd.DataFrame:
        """The attacked graph with one row an edge, in the columns `source` and `target`."""
        problem, target, flips = self._resolve()
        return export.edge_table(problem.dataset.graph, target, flips)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the target's neighbourhood with the edits marked, and save it if given a path."""
        from graphattack_env.envs.drawing import draw_case, save_figure

        figure = draw_case(*self._resolve())
        if path is not None:
            save_figure(figure, path)
        return figure

    def _resolve(self) -> tuple[Problem, int, np.ndarray]:
        if self.problem is None:
            raise ValueError("a report file holds no graph: open it with ga.load_report(path, env)")
        target = int(self.problem.case_numbers([self.target])[0])
        return self.problem, target, self.problem.dataset.graph.flips(target, self.edits)


@dataclass(frozen=True, repr=False)
class Report:
    attack: str
    knowledge: str
    against_defense: str | None  # "adaptive", "transfer" or "oblivious", if there is a defense
    exact: bool  # no attack within the threat can do better on these cases
    cases: list[Case]
    nodes: list[Any] | None  # those that the global task attacks
    setting: dict[str, Any]  # the problem, with its threat and content hashes
    split: str
    seed: int
    max_queries: int | None
    training_queries: int
    learning_curve: list[dict[str, float]]
    seconds: float
    degree_shift: float | None  # see `footprint`
    homophily_shift: float | None
    mlp_accuracy: float | None  # of a model that sees no edges, if there is a defense
    notes: list[str]
    versions: dict[str, str]

    @property
    def attacked(self) -> list[Case]:
        return [case for case in self.cases if case.correct]

    @property
    def targets(self) -> int:
        """How many nodes, graphs or links are judged."""
        return len(self.cases if self.nodes is None else self.nodes)

    @cached_property
    def tally(self) -> Tally:
        return Tally(*map(sum, zip(*(case.tally for case in self.cases), strict=True)))

    @property
    def successes(self) -> int:
        return self.tally.fooled

    @property
    def clean_accuracy(self) -> float:
        return self.tally.before / self.tally.total

    @property
    def attacked_accuracy(self) -> float:
        return self.tally.after / self.tally.total

    @property
    def success_rate(self) -> float:
        """Over the cases that were right before the attack, and NaN if there were none."""
        return self.successes / self.tally.before if self.tally.before else math.nan

    @property
    def queries(self) -> float:
        """The mean for an attacked case. The one query on the clean graph is not among them."""
        return self._mean([case.queries for case in self.attacked])

    @property
    def edits(self) -> float:
        return self._mean([len(case.edits) for case in self.attacked])

    @property
    def no_legal_move(self) -> int:
        return sum(case.no_legal_move for case in self.cases)

    @property
    def window_hid_move(self) -> int:
        return sum(case.window_hid_move for case in self.cases)

    def edits_table(self) -> pd.DataFrame:
        """One row an edit, in the user's ids."""
        rows: list[Any] = [
            (case.target, case.fooled, step, *edit)
            for case in self.cases
            for step, edit in enumerate(case.edits, 1)
        ]
        columns = ["target", "fooled", "step", "edit", "u", "v"]
        if self.setting["env"].startswith("Link"):
            rows = [(*target, *rest, *u, v[1]) for target, *rest, u, v in rows]
            columns = [
                "target_snapshot",
                "target_u",
                "target_v",
                *columns[1:4],
                "snapshot",
                "u",
                "v",
            ]
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def save_edits(self, path: str | Path) -> None:
        export.write_csv(self.edits_table(), path)

    def save(self, path: str | Path) -> None:
        """Write versioned JSON, which `ga.load_report` reads."""
        from graphattack_env.evaluation.stored import save_report

        save_report(self, path)

    def __repr__(self) -> str:
        total, right, left, _ = self.tally
        knowledge = ", ".join(dict.fromkeys(filter(None, [self.knowledge, self.against_defense])))
        bound = "at most " if self.attack == WORST_CASE and not self.exact else ""
        headline = (
            f"{self.attack} ({knowledge}): accuracy {right}/{total} before, {bound}{left}/{total} "
            f"after{' (exact)' if self.exact else ''}; success {self.successes}/{right}; "
            f"{self.queries:.1f} queries a case"
        )
        return "\n".join([*heading(self), headline, *self.notes])

    @staticmethod
    def _mean(values: list[Any]) -> float:
        return sum(values) / len(values) if values else math.nan
