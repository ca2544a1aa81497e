"""A fixed ensemble: cheap steps first, and dearer ones only on the cases that still stand.

Each step's share of work is counted and never timed, so a result does not depend on the machine.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge, Record
from graphattack_env.attacks.beam import Beam
from graphattack_env.attacks.finding import Finding
from graphattack_env.attacks.genetic import Genetic
from graphattack_env.attacks.gradient import Gradient
from graphattack_env.attacks.inject_gradient import InjectGradient
from graphattack_env.attacks.members import (
    MOST_MOVES,
    BoundedMetattack,
    OverAllPairs,
    QuickGenetic,
    QuickMetattack,
)
from graphattack_env.attacks.mislabel import Mislabel
from graphattack_env.attacks.nettack import Nettack
from graphattack_env.attacks.one_by_one import OneByOne
from graphattack_env.attacks.pgd import PGD
from graphattack_env.attacks.prbcd import PRBCD
from graphattack_env.attacks.steps import (
    Adaptive,
    Bound,
    Climb,
    Enumerate,
    Member,
    Pretrained,
    Step,
)
from graphattack_env.core.traits import Trait

VERSION = 4  # to be raised by any change that alters its results

FOR_ONE_CASE: list[Step] = [
    Enumerate(share=0.05),
    Climb(share=0.05),
    Bound(share=0.02),
    Member(Gradient(most_moves=MOST_MOVES), PRBCD()),
    Adaptive(),
    Member(Beam()),
    Bound(share=0.2),
    Enumerate(share=1),
    Pretrained(),
    Member(QuickGenetic()),
    Bound(share=2),
]
FOR_MANY_CASES: list[Step] = [
    Member(OneByOne()),
    Adaptive(),
    Member(OverAllPairs(PGD()), PRBCD(steps=50, block=100_000)),
    Member(OverAllPairs(Gradient())),
    Member(Genetic()),
]
FOR_POISONING: list[Step] = [  # a query is a training, so each member gets just one
    Member(OneByOne(), Beam()),
    Member(OverAllPairs(PGD()), PRBCD(steps=50, block=100_000)),
    Member(QuickMetattack(), Nettack(degree_test=False, cooccurrence_test=False)),
    Member(BoundedMetattack()),
]
BY_INJECTION_GRADIENTS: list[Step] = [
    Member(InjectGradient()),
    Member(InjectGradient(similar=True)),
]
FOR_POISONING_BY_INJECTION: list[Step] = [
    *BY_INJECTION_GRADIENTS,
    Member(Mislabel(rarest=True)),
    Member(Mislabel(rarest=False)),
]
FOR_ONE_CASE_BY_INJECTION: list[Step] = [
    Enumerate(share=0.05),
    Climb(share=0.05),
    *BY_INJECTION_GRADIENTS,
    Member(Beam()),
    Enumerate(share=1),
    Member(QuickGenetic()),
]


@dataclass(frozen=True)
class Auto(Attack):
    exhaustive: bool = True  # whether it may search exhaustively, or by branch and bound
    effort: Annotated[float, Meta(gt=0, le=1e6)] = 1  # multiplies the work for each case

    name = "auto"
    knowledge = Knowledge.WHITE_BOX
    looks_inside = True
    may_pass = True  # it returns no edits where all that it tried would help the victim

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        for target in context.targets.tolist():
            yield self.advance(context, target, len(self.steps(context))).flips

    def steps(self, context: AttackContext) -> list[Step]:
        traits = context.threat.traits
        injects = Trait.NEW_NODES in traits
        if context.inside.retrains:
            return FOR_POISONING_BY_INJECTION if injects else FOR_POISONING
        if Trait.ONE_TARGET not in traits:
            return BY_INJECTION_GRADIENTS if injects else FOR_MANY_CASES
        steps = FOR_ONE_CASE_BY_INJECTION if injects else FOR_ONE_CASE
        can_prove = self.exhaustive and Trait.LISTED_MOVES in traits
        return [step for step in steps if can_prove or not isinstance(step, Enumerate | Bound)]

    def advance(self, context: AttackContext, target: int, count: int) -> Finding:
        """Run those of the first `count` steps that a target still needs."""
        finding = context.findings.setdefault(target, Finding())
        inside = replace(context.inside, queries=math.ceil(self.effort * context.inside.queries))
        for step in self.steps(context)[finding.steps_done : count]:
            if finding.is_settled:
                break
            step.run(replace(context, insight=inside), target, finding)
            finding.steps_done += 1
        return finding

    def record(self, context: AttackContext) -> Record:
        findings = {target: context.findings.get(target, Finding()) for target in context.targets}
        certified = {target for target, finding in findings.items() if finding.is_certified}
        is_refuted = any(findings[target].is_won for target in certified)
        return Record(
            notes=tuple(self._doubts(context, list(findings.values()))),
            certified=frozenset(() if is_refuted else certified),
            sources={target: one.source for target, one in findings.items()},
            version=VERSION,
        )

    def _doubts(self, context: AttackContext, findings: list[Finding]) -> Iterator[str]:
        if count := sum(finding.is_won and finding.is_certified for finding in findings):
            yield f"{_cases(count)} broke despite a certificate, so all of those are dropped"
        if not (unsettled := [finding for finding in findings if not finding.is_settled]):
            return
        finished = [one for one in unsettled if one.steps_done == len(self.steps(context))]
        if count := len(unsettled) - len(finished):
            yield f"time ran out on {_cases(count)}, so the attacked figure may be far too high"
        if Trait.ONE_TARGET in context.task.traits and context.inside.verifier is None:
            cause = "new nodes" if Trait.NEW_NODES in context.threat.traits else "this victim"
            yield f"there are no bounds for {cause}, so only exhaustive search could certify"
        if not context.inside.has_margins:
            yield "the victim returns labels alone, so auto had no margins to follow"
        sources = Counter(finding.source for finding in findings if finding.is_won)
        if Trait.ONE_TARGET not in context.task.traits:
            sources = Counter(finding.source for finding in findings)
        if count := sources[Genetic.name]:
            yield (
                f"auto's black-box search beat its white-box steps in {_cases(count)}, so the "
                "gradients mislead, and more cases may be breakable"
            )
        if count := sum(not len(finding.flips) for finding in finished):
            yield f"auto found no harmful edit at all in {_cases(count)} that it could not certify"


def _cases(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"
