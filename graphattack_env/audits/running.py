"""Running `auto` for all settings at once: each step everywhere, before the next anywhere."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any

import numpy as np

from graphattack_env.attacks.attack import AttackContext
from graphattack_env.attacks.auto import Auto
from graphattack_env.attacks.finding import Finding
from graphattack_env.audits.audit import Audit
from graphattack_env.audits.progress import Progress
from graphattack_env.audits.settings import Setting, problems_for
from graphattack_env.audits.weakness import facts_of
from graphattack_env.core.progress import track
from graphattack_env.core.settings import Amount, check
from graphattack_env.evaluation.contexts import as_seen
from graphattack_env.evaluation.judge import Evaluation
from graphattack_env.evaluation.targets import Targets, select


def audit(
    data: Any,
    model: Any = None,
    *,
    budgets: Iterable[int | float] | None = None,
    threats: Iterable[str] | None = None,
    targets: Targets = "all",
    seed: int = 0,
    seconds: float | None = None,
    split: str = "test",
    effort: float = 1,
    out: str | Path | None = None,
    **keywords: Any,
) -> Audit:
    """Bound a model's worst-case accuracy from above by attacks, and from below by proofs.

    Args:
        data: Anything that `gym.make` takes as its `dataset`.
        model: Anything that it takes as its `victim`.
        budgets: Numbers of moves, by default 1, 2 and 4. A global threat takes shares of the edges.
        threats: Of "direct", "local", "removal", "anywhere", "rewire", "global", "inject" and
            "global-inject".
        targets: As for `evaluate`.
        seconds: After so long, no new step starts, and the best bounds so far are judged.
        effort: Multiplies the work for each case.
        out: A folder for the results. The same call resumes from it.
        keywords: Others of `gym.make`, such as `goal`, `defense` or `controlled`.
    """
    check(Amount | None, seconds=seconds)
    deadline = monotonic() + (math.inf if seconds is None else seconds)
    attack = AsFound(effort=effort)
    problems = problems_for(data, model, threats, budgets, keywords)
    first = next(iter(problems.values()))
    judged = select(first, split, targets, seed)
    evaluations = {
        setting: Evaluation(problem, attack, judged, split, seed, None)
        for setting, problem in problems.items()
    }
    search = _Search(attack, evaluations)
    with Progress(out, list(evaluations.values()), effort) as progress:
        for _ in search.run():
            progress.save_if_due()
            if monotonic() >= deadline:
                break
    reports = {
        setting: replace(evaluation.run(), seconds=search.seconds[setting])
        for setting, evaluation in evaluations.items()
    }
    result = Audit(reports, facts_of(first, judged))
    if out is not None:
        result.save(out)
    return result


@dataclass(frozen=True)
class AsFound(Auto):
    """It gives the judge what its steps have found so far, and runs no more of them."""

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (context.findings.get(target, Finding()).flips for target in context.targets)


class _Search:
    def __init__(self, attack: Auto, evaluations: dict[Setting, Evaluation]) -> None:
        self.attack = attack
        self.contexts = {setting: one.context for setting, one in evaluations.items()}
        self.seconds = dict.fromkeys(evaluations, 0.0)

    def run(self) -> Iterator[None]:
        """It pauses before each step on each case."""
        for setting, context in self.contexts.items():
            for target in list(context.findings):  # those of an earlier run
                self._share(setting, target)
        most = max(len(self.attack.steps(context)) for context in self.contexts.values())
        for count in range(1, most + 1):
            for setting in sorted(self.contexts, key=lambda setting: setting.budget):
                yield from self._step(setting, count)

    def _step(self, setting: Setting, count: int) -> Iterator[None]:
        context = self.contexts[setting]
        if count > len(steps := self.attack.steps(context)):
            return
        known = {t: context.findings.get(t, Finding()) for t in context.targets.tolist()}
        due = [t for t, one in known.items() if not one.is_settled and one.steps_done < count]
        if not due:
            return
        turns = as_seen(replace(context, targets=np.array(due)))
        cases = ((turn, target) for turn in turns for target in turn.targets.tolist())
        title = f"{setting.threat}, budget {setting.budget}: {steps[count - 1].name}"
        for turn, target in track(cases, title, len(due)):
            yield
            started = perf_counter()
            self.attack.advance(turn, target, count)
            self._share(setting, target)
            self.seconds[setting] += perf_counter() - started

    def _share(self, setting: Setting, target: int) -> None:
        """Edits serve wherever they are legal, and a proof serves each smaller budget."""
        context = self.contexts[setting]
        found = context.findings[target]
        for other, theirs in self.contexts.items():
            if other == setting or theirs.task.name != context.task.name:
                continue
            known = theirs.findings.setdefault(target, Finding())
            if len(found.flips) and theirs.threat.allows(target, found.flips[None])[0]:
                known.take(found)
            is_narrower = other.threat == setting.threat and other.budget < setting.budget
            if found.is_certified and is_narrower and not known.is_certified:
                known.is_certified, known.source = True, found.source
