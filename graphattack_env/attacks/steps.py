"""The steps that `auto` is made of. Each adds to what is known of one target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext
from graphattack_env.attacks.beam import Beam
from graphattack_env.attacks.exhaustive import all_perturbations, count_perturbations
from graphattack_env.attacks.finding import Finding
from graphattack_env.attacks.margins import rival_gaps
from graphattack_env.attacks.pgd import MOST_PAIRS
from graphattack_env.core.flips import no_flips, stack_flips, touched_nodes
from graphattack_env.core.traits import Mismatch

MOST_PREFIXES = 32
WORK_A_QUERY = 5000  # the bounds' multiplications that take as long as a compiled query


class Step(ABC):
    name: str

    @abstractmethod
    def run(self, context: AttackContext, target: int, finding: Finding) -> None: ...


class Member(Step):
    """The first of some attacks that suits the threat, if any does."""

    def __init__(self, *attacks: Attack) -> None:
        self.name, self.attacks = attacks[0].name, attacks

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        for attack in self.attacks:
            if attack.needs_gradients and not attack.looks_inside and context.white_box is None:
                continue
            try:
                attack.require(context.threat)
                (flips,) = attack(replace(context, targets=np.array([target])))
            except Mismatch:
                continue
            return finding.offer(context.oracle, target, flips[None], attack.name)


@dataclass(frozen=True)
class Climb(Step):
    """Take the best move by exact margins each time, if the moves fit a share of the queries."""

    share: float

    name = Beam.name

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        moves = context.threat.count_candidates(target, no_flips())
        if moves <= self.share * context.inside.queries and context.inside.has_margins:
            Member(Beam(width=1)).run(context, target, finding)


@dataclass(frozen=True)
class Enumerate(Step):
    """Try every perturbation, if that takes no more than a share of a case's queries."""

    share: float

    name = "exhaustive"

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        left = self.share * context.inside.queries
        if count_perturbations(context.threat, target) > left:
            return
        for batch in all_perturbations(context.threat, target):
            finding.offer(context.oracle, target, batch, self.name)
            left -= len(batch)
            if finding.is_won or left < 0:  # where order matters, the count is an estimate
                return
        finding.is_certified, finding.source = True, self.name


@dataclass(frozen=True)
class Bound(Step):
    """Branch and bound, for about as long as a share of a case's queries would take."""

    share: float

    name = "bounds"

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        if (verifier := context.inside.verifier) is None:
            return
        # A proof for more graphs than the threat allows holds for those that it does.
        wider = replace(context.threat, allow=None, keep_components=False)
        if wider.other_moves or wider.flips_per_move > 1:
            return
        budget, moves = int(wider.budgets[target]), wider.candidates(target, no_flips())
        if len(moves) > context.inside.queries:
            return
        if len(moves) and budget:
            oracle = context.oracle.under(wider)
            margins = rival_gaps(oracle, target, moves)[0].min(axis=1)
            is_far = ~np.isin(touched_nodes(moves[:, 0]), wider.task.centres(target)).any(axis=1)
            moves = moves[np.lexsort((margins, is_far))]
        work = int(self.share * context.inside.queries * WORK_A_QUERY)
        is_proven, suspect = verifier.verify(target, moves[:, 0], budget, work)
        if is_proven:
            finding.is_certified, finding.source = True, self.name
        elif suspect is not None and context.threat.allows(target, suspect[None])[0]:
            finding.offer(context.oracle, target, suspect[None], self.name)


class Pretrained(Step):
    """An agent knows moves that only harm together, such as two that cut a node off."""

    name = "pretrained"

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        if (propose := context.inside.pretrained) is None:
            return
        if plans := list(propose(context, target))[: context.inside.queries]:
            finding.offer(context.oracle, target, stack_flips(plans), self.name)


class Adaptive(Step):
    """The attacks that are known against the victim's defense, each with some of its prefixes."""

    name = "adaptive"

    def run(self, context: AttackContext, target: int, finding: Finding) -> None:
        threat, size = context.threat, context.threat.flips_per_move
        if not context.inside.adaptive or threat.count_candidates(target, no_flips()) > MOST_PAIRS:
            return
        for propose in context.inside.adaptive:
            for flips in propose(context, target):
                lengths = np.linspace(0, len(flips) // size, MOST_PREFIXES + 1).astype(int)
                batch = stack_flips([flips[: size * length] for length in np.unique(lengths)])
                finding.offer(
                    context.oracle, target, batch[threat.allows(target, batch)], self.name
                )
                if finding.is_won:
                    return
