"""The file from which an audit resumes."""

import time
from pathlib import Path
from typing import Any, Self

import numpy as np

from graphattack_env.attacks import auto
from graphattack_env.attacks.finding import Finding
from graphattack_env.attacks.random import random_flips
from graphattack_env.core.flips import WIDTH, stack_flips
from graphattack_env.core.storage import content_hash, read_versioned, write_versioned
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.contexts import as_seen
from graphattack_env.evaluation.judge import Evaluation
from graphattack_env.victims.backends.compiled_network import CompiledNetwork

FORMAT, VERSION = "graphattack-audit-progress", 1
PERIOD = 10.0  # seconds between two saves
PROBES = 64


class Progress:
    """Entering it restores the findings that still hold, and leaving it saves them.

    Findings are filed under all that they depend on. Those of other settings stay in the file.
    """

    def __init__(
        self, folder: str | Path | None, evaluations: list[Evaluation], effort: float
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


def _key(evaluation: Evaluation, effort: float) -> str:
    problem, context = evaluation.problem, evaluation.context
    settings = sorted(problem.description().items()), context.seed, float(effort), auto.VERSION
    return content_hash(settings, context.task.group_ids(), *_behaviour(problem))


def _behaviour(problem: Problem) -> tuple[np.ndarray, ...]:
    """The victim's outputs, clean and under some legal edits. They show most changes of code."""
    rng = np.random.default_rng(0)
    cases = rng.choice(problem.dataset.task.num_cases, PROBES)
    batch = stack_flips([random_flips(problem.threat, case, rng) for case in cases])
    return problem.victim.clean, batch, problem.victim.scores(cases, batch)


def _runs_users_code(problem: Problem) -> bool:
    keywords, recipe = problem.keywords, problem.recipe
    is_known = recipe.is_built_in or isinstance(problem.victim.backend, CompiledNetwork)
    is_known &= all(defense.cacheable and defense.is_ours for defense in recipe.defenses)
    return not (is_known and keywords.allow is None and isinstance(keywords.new_edge, dict | None))


def _as_plain(finding: Finding) -> dict[str, Any]:
    names = ("is_won", "is_certified", "source", "steps_done")
    return {"flips": finding.flips.tolist()} | {name: getattr(finding, name) for name in names}


def _restore(evaluation: Evaluation, stored: dict[str, Any]) -> None:
    """Edits are tried again. So are proofs about the user's code, which may have changed unseen."""
    context, keeps_proofs = evaluation.context, not _runs_users_code(evaluation.problem)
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
