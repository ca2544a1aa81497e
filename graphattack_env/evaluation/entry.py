"""One cell of a study: its place in the table, its status, and its report once it is done."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphattack_env.evaluation.axes import SETTING_AXES
from graphattack_env.evaluation.report import Report

DONE, FAILED, MISSING, REFUSED = "done", "failed", "missing", "refused"


class Place(NamedTuple):
    """What tells one cell from the others."""

    dataset: str
    victim: str
    defense: str
    budget: Any
    attack: str
    seed: int

    def words(self) -> list[str]:
        return [str(value) for value in self]


class Entry(NamedTuple):
    """One cell of a study, under the names that the user gave."""

    dataset: str
    victim: str
    defense: str
    budget: Any
    attack: str
    seed: int
    status: str = MISSING
    reason: str = ""  # why it failed or was refused
    report: Report | None = None

    @classmethod
    def of(cls, report: Report) -> "Entry":
        return cls(
            dataset=report.setting["dataset"],
            victim=report.setting["victim"],
            defense=report.setting["defense"],
            budget=report.setting["threat"]["budget"],
            attack=report.attack,
            seed=report.seed,
            status=DONE,
            report=report,
        )

    @property
    def place(self) -> Place:
        return Place(self.dataset, self.victim, self.defense, self.budget, self.attack, self.seed)


def grouped(entries: Iterable[Entry], axes: Sequence[str]) -> list[list[Entry]]:
    """The entries that agree on some fields, in the order in which each group first occurs."""
    groups = defaultdict(list)
    for entry in entries:
        key = tuple(getattr(entry, axis) for axis in axes)
        groups[key].append(entry)
    return list(groups.values())


def rival_groups(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The entries that differ only in their attack, and so have the same victim and cases."""
    return grouped(entries, (*SETTING_AXES, "seed"))


def reports_of(entries: Iterable[Entry]) -> list[Report]:
    return [entry.report for entry in entries if entry.report is not None]
