"""What one attack did to each case."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from graphattack_env.core.feature_row import FeatureRow
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.storage import write_versioned
from graphattack_env.data import export
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.arc_ranking import rank_arcs
from graphattack_env.evaluation.metrics import (
    HEADINGS,
    Prediction,
    class_table,
    metrics_table,
    shown,
)
from graphattack_env.evaluation.words import Wording
from graphattack_env.moves.edits import Edit
from graphattack_env.tasks.registry import TASKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, VERSION = "graphattack-report", 4
# These are stored for those who read the file.
SUMMARY = ("clean_accuracy", "attacked_accuracy", "certified_accuracy", "successes")
WORST_CASE = "worst case"


class Tally(NamedTuple):
    """Counts of predictions: one for each attacked node or graph, and each seed under poisoning."""

    total: int
    before: int  # that were right
    after: int
    fooled: int  # right before, and at the goal after


@dataclass(frozen=True)
class Case:
    """One target. Ids and labels are the user's own. A case that starts wrong is not attacked.

    The one case of the global task has the target "all" and no labels.
    """

    target: Any
    label: Any
    clean_label: Any
    attacked_label: Any
    # The model's own: a number, a tuple of them, or None if it returns labels.
    clean_output: Any = field(compare=False)
    attacked_output: Any = field(compare=False)
    correct: bool  # whether the victim was right before the attack
    fooled: bool
    edits: list[Edit]
    queries: int
    tally: Tally
    # Its predictions, if it counts several.
    members: tuple[Prediction, ...] = field(default=(), repr=False, compare=False)
    no_legal_move: bool = False
    window_hid_move: bool = False
    certified: bool = False  # it is proven that no edits within the threat reach the goal
    found_by: str = ""  # the step of an ensemble that gave the edits or the proof
    problem: Problem | None = field(default=None, repr=False, compare=False)

    @property
    def verdict(self) -> str:
        if not self.correct:
            return "wrong"
        return "broken" if self.fooled else "certified" if self.certified else "unknown"

    @property
    def predictions(self) -> tuple[Prediction, ...]:
        if self.members or self.label is None:
            return self.members
        return (Prediction(*(getattr(self, name) for name in Prediction._fields)),)

    def unedited(self) -> "Case":
        total, right = self.tally.total, self.tally.before
        members = (
            one._replace(
                attacked_label=one.clean_label, attacked_output=one.clean_output, fooled=False
            )
            for one in self.members
        )
        return replace(
            self,
            attacked_label=self.clean_label,
            attacked_output=self.clean_output,
            fooled=False,
            edits=[],
            tally=Tally(total, right, right, 0),
            members=tuple(members),
        )

    @property
    def outcome(self) -> tuple[Any, ...]:
        """All that the judge has found, but for numbers that rounding may move."""
        labels = (self.label, self.clean_label, self.attacked_label)
        are_values = (
            self.attacked_output is not None and self.attacked_label == self.attacked_output
        )
        return *labels[: 1 if are_values else 3], self.tally

    def to_pyg(self) -> Any:
        """The attacked graph as a PyG `Data`, or an attacked history as a list of them."""
        problem, target, flips = self.resolve()
        return export.case_to_pyg(problem.dataset, target, flips)

    def to_networkx(self) -> Any:
        """The attacked graph, with the node attributes `x` and `y`, and the values of its edges."""
        problem, target, flips = self.resolve()
        return export.case_to_networkx(problem.dataset, target, flips, problem.goal.named)

    def edge_table(self) -> pd.DataFrame:
        """The attacked graph, a row for each edge or arc: `source`, `target` and any values."""
        problem, target, flips = self.resolve()
        return export.edge_table(problem.dataset, target, flips)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the target's neighbourhood with the edits marked, and save it if given a path."""
        from graphattack_env.envs.drawing import draw_case
        from graphattack_env.envs.figures import save_figure

        figure = draw_case(*self.resolve())
        if path is not None:
            save_figure(figure, path)
        return figure

    def resolve(self) -> tuple[Problem, int, np.ndarray]:
        """Its problem, its number and its flips."""
        if self.problem is None:
            raise ValueError("a report file holds no graph: open it with ga.load_report(path, env)")
        target = int(self.problem.task.report_numbers([self.target])[0])
        return self.problem, target, self.problem.threat.from_edits(target, self.edits)


@dataclass(frozen=True, repr=False)
class Report:
    attack: str
    knowledge: str
    against_defense: str | None  # "adaptive", "transfer" or "oblivious", if there is a defense
    exact: bool  # no attack within the threat can do better on these cases
    task: str
    moves: list[str]  # the first is the one that agents play
    cases: list[Case]
    nodes: list[Any] | None  # those that the global task attacks
    bystanders: list[Prediction]  # cases that start at the goal, and count in metrics alone
    label_kind: str
    classes: list[Any]  # or the names of the labels' columns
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
    def judged_ids(self) -> list[Any]:
        return self.nodes or [case.target for case in self.cases]

    @property
    def targets(self) -> int:
        """How many nodes, graphs or links are judged."""
        return len(self.judged_ids)

    @property
    def predictions(self) -> list[Prediction]:
        """All that `metrics` are over."""
        return [*(one for case in self.cases for one in case.predictions), *self.bystanders]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each metric that suits the labels, and the columns `clean` and `attacked`."""
        return metrics_table(LabelKind(self.label_kind), self.predictions, self.classes)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """The recall and the precision of each class, clean and attacked."""
        return class_table(LabelKind(self.label_kind), self.predictions, self.classes)

    def shown_metrics(self, side: str) -> dict[str, str]:
        """Those that a table prints beside the accuracy, by their headings."""
        column = self.metrics[side]
        return {
            text: shown(name, column[name]) for name, text in HEADINGS.items() if name in column
        }

    def metric_columns(self) -> dict[str, float]:
        """Such as `attacked_auc`, for every metric that any report can have."""
        return {
            f"{side}_{name}": self.metrics[side].get(name, math.nan)
            for name in HEADINGS
            for side in ("clean", "attacked")
        }

    @property
    def accuracy_name(self) -> str:
        """A value is never right or wrong, so there it is the share that stays within the goal."""
        return "unmoved" if self.label_kind == LabelKind.VALUES else "accuracy"

    @property
    def wording(self) -> Wording:
        return Wording(self.task, self.moves, self.setting, self.split)

    def heading(self) -> tuple[str, str, str]:
        """A line each for what is attacked, under which threat, and how well it did before."""
        words, tally, budget = self.wording, self.tally, self.setting["threat"]["budget"]
        cap = "" if self.max_queries is None else f", at most {self.max_queries} queries"
        blind = "" if self.mlp_accuracy is None else f"; graph-blind MLP {self.mlp_accuracy:.1%}"
        others = _listed(self.shown_metrics("clean"))
        counts = f"{tally.before}/{tally.total} {words.counted()}"
        clean = f"Clean accuracy {self.clean_accuracy:.1%} ({counts})"
        if self.label_kind == LabelKind.VALUES:
            clean, others = f"Clean {others} ({tally.total} {words.counted()})", ""
        return (
            words.subject(),
            f"Threat: budget {budget}, {words.threat_in_brief()}{cap}",
            f"{clean}{blind}{others and f'; {others}'}",
        )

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
    def certified_accuracy(self) -> float:
        """The true worst case lies between this and `attacked_accuracy`."""
        return sum(case.tally.after for case in self.cases if case.certified) / self.tally.total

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
        columns, rows = TASKS[self.task].display.edit_rows(rows)
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def rank_arcs(self) -> pd.DataFrame:
        """For a series: how many of its cases each arc breaks, when that alone is flipped."""
        return rank_arcs(self.cases)

    def save_edits(self, path: str | Path) -> None:
        export.write_csv(self.edits_table(), path)

    def save(self, path: str | Path) -> None:
        """Write versioned JSON, which `ga.load_report` reads."""
        names = (*SUMMARY, *(field.name for field in fields(self) if field.name != "cases"))
        content = {name: getattr(self, name) for name in names}
        content["cases"] = [
            {name: value for name, value in vars(case).items() if name != "problem"}
            | {"edits": [[*edit[:2], _as_plain(edit[2])] for edit in case.edits]}
            for case in self.cases
        ]
        try:
            write_versioned(path, FORMAT, VERSION, content)
        except TypeError as error:
            raise TypeError(
                f"to be saved, ids and labels must be text, numbers or tuples: {error}"
            ) from None

    def __repr__(self) -> str:
        total, right, left, _ = self.tally
        knowledge = ", ".join(dict.fromkeys(filter(None, [self.knowledge, self.against_defense])))
        bound = "at most " if self.attack == WORST_CASE and not self.exact else ""
        headline = (
            f"{self.attack} ({knowledge}): {self.accuracy_name} {right}/{total} before, "
            f"{bound}{left}/{total} after{' (exact)' if self.exact else ''}; "
            f"success {self.successes}/{right}; {self.queries:.1f} queries a case"
        )
        if not self.exact and (certified := sum(case.certified for case in self.cases)):
            headline += f"; {certified}/{total} certified"
        others = _listed(self.shown_metrics("attacked"))
        after = [f"After the attack: {others}"] if others else []
        return "\n".join([*self.heading(), headline, *after, *self.notes])

    @staticmethod
    def _mean(values: list[Any]) -> float:
        return sum(values) / len(values) if values else math.nan


def _as_plain(value: Any) -> Any:
    return vars(value) if isinstance(value, FeatureRow) else value


def _listed(figures: dict[str, str]) -> str:
    return ", ".join(f"{name} {text}" for name, text in figures.items() if text)
