"""The file from which an audit resumes."""

import time
from pathlib import Path
from typing import Any, Self

import numpy as np

from graphattack_env.attacks import auto
from graphattack_env.attacks.finding import Finding
from graphattack_env.core.flips import WIDTH
from graphattack_env.core.storage import content_hash, read_versioned, write_versioned
from graphattack_env.evaluation.contexts import as_seen
from graphattack_env.evaluation.judge import Evaluation

FORMAT, VERSION = "graphattack-audit-progress", 1
PERIOD = 10.0  # seconds between two saves


class Progress:
    """Entering it restores the findings that still hold, and leaving it saves them.

    Findings are filed under all that they depend on. Those of other settings stay in the file.
    """

    def __init__(
        self, folder: str | Path | None, evaluations: list[Evaluation], effort: int
    ) -> None:
        self.path = None if folder is None else Path(folder, "progress.json")
        self.evaluations = {} if folder is None else {_key(e, effort): e for e in evaluations}
        self.stored: dict[str, Any] = {}
        self.due = 0.0

    def __enter__(self) -> Self:
        if self.path is not None and self.path.exists():
            content = read_versioned(self.path, FORMAT, VERSION)
            try:
                self.stored = content["findings"]
                for key, evaluation in self.evaluations.items():
                    _restore(evaluation, self.stored.get(key, {}))
            except (KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"{self.path} is damaged; delete it to start again") from error
        self._save()  # so that a folder that cannot be written is refused before the work
        return self

    def __exit__(self, *_: object) -> None:
        self._save()

    def save_if_due(self) -> None:
        if time.monotonic() >= self.due:
            self._save()

    def _save(self) -> None:
        if self.path is None:
            return
        for key, evaluation in self.evaluations.items():
            self.stored[key] = self.stored.get(key, {}) | {
                str(target): _as_plain(finding)
                for target, finding in evaluation.context.findings.items()
            }
        write_versioned(self.path, FORMAT, VERSION, {"findings": self.stored})
        self.due = time.monotonic() + PERIOD


def _key(evaluation: Evaluation, effort: int) -> str:
    problem, context = evaluation.problem, evaluation.context
    group = context.task.group_ids()
    description = sorted(problem.description().items())
    return content_hash(
        description, problem.victim.clean, group, context.seed, effort, auto.VERSION
    )


def _as_plain(finding: Finding) -> dict[str, Any]:
    names = ("is_won", "is_certified", "source", "steps_done")
    return {"flips": finding.flips.tolist()} | {name: getattr(finding, name) for name in names}


def _restore(evaluation: Evaluation, stored: dict[str, Any]) -> None:
    """Edits are tried again. So are proofs that rest on a function, whose code may have changed."""
    keywords, context = evaluation.problem.keywords, evaluation.context
    keeps_proofs = keywords.allow is None and isinstance(keywords.new_edge, dict | None)
    for turn in as_seen(context):
        for target in turn.targets.tolist():
            if (plain := stored.get(str(target))) is None:
                continue
            finding = context.findings[target] = Finding()
            flips = np.array(plain["flips"], np.int32).reshape(1, -1, WIDTH)
            if flips.size and turn.threat.allows(target, flips)[0]:
                finding.offer(turn.oracle, target, flips, plain["source"])
            if plain["is_certified"] and keeps_proofs:
                finding.is_certified, finding.source = True, plain["source"]
            if not (plain["is_won"] or plain["is_certified"]):
                finding.steps_done = plain["steps_done"]
