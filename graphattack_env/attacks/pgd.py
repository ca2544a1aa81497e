"""The PGD topology attack (Xu et al. 2019).

Each legal pair gets an amount s in [0, 1], with `sum(s) ≤ budget`. Projected ascent on the victim's
own predictions sets the amounts, and the best of several samples from them is the attack. The
projection keeps the largest amounts only, fewer with each step. So the relaxed graph stays sparse,
and little is lost when it is rounded. A node has thousands of nearly equal pairs, which would all
rise at once and overshoot, so in the global task a step admits one new pair for each attacked node.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.core.flips import no_flips
from graphattack_env.core.settings import Amount, Positive
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.gradients import Relaxed

MOST_PAIRS = 30_000_000
SUPPORT = 50  # pairs that may have an amount at first, for each flip of the budget


@dataclass(frozen=True)
class PGD(Attack):
    loss: Literal["tanh", "cw", "ce", "margin", "masked"] = "tanh"  # see `GAINS`
    steps: Positive = 100
    rate: Amount = 0.3  # how far the steepest pair moves in the first step
    samples: Positive = 20

    name = "pgd"
    knowledge = Knowledge.WHITE_BOX
    needs: ClassVar[Needs] = {Trait.SINGLE_FLIPS: "gradient"}

    def require(self, threat: Threat) -> None:
        super().require(threat)
        require_listable(self, threat)

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (context.best_of_aims(self.attack, target) for target in context.targets)

    def attack(self, context: AttackContext, target: int) -> np.ndarray:
        pairs = context.threat.candidates(target, no_flips())[:, 0]
        state = np.zeros(len(pairs), np.float32)
        return self.settle(context, target, pairs, state, range(self.steps))

    def step(
        self, relaxed: Relaxed, state: np.ndarray, budget: int, step: int, barred: np.ndarray
    ) -> np.ndarray:
        support = SUPPORT ** (1 - (step + 1) / self.steps)
        return ascend(relaxed, state, budget, self.rate / np.sqrt(step + 1), support, barred)

    def settle(
        self,
        context: AttackContext,
        target: int,
        pairs: np.ndarray,
        state: np.ndarray,
        steps: range,
    ) -> np.ndarray:
        """Ascend on these pairs, then sample."""
        budget = int(context.threat.budgets[target])
        if not budget or not len(pairs):
            return pairs[:0]
        relaxed = context.relax(target, pairs, self.loss)
        barred = np.zeros(0, np.int64)
        for step in steps:
            state = self.step(relaxed, state, budget, step, barred)
            barred = np.append(barred, take_refused(context.threat, target, pairs, state, budget))
            if step % 10 == 0 and len(relaxed.rows) == 1 and not context.transfer:
                largest = _legal(context.threat, target, pairs, _ranked(state), budget)
                if relaxed.outcome(largest)[1]:
                    return pairs[largest]
        ranked, rng = _ranked(state), context.rng(target)
        draws = [ranked[rng.random(len(ranked)) < state[ranked]] for _ in range(self.samples)]
        if len(ranked) < budget:  # the ascent was slow, so spend the rest on the steepest pairs
            slopes = relaxed.gradient(state) * (state == 0)
            slopes[barred] = 0
            steepest = _ranked(project(slopes / max(slopes.max(), 1e-30), budget, budget))
            draws.append(np.append(ranked, steepest))
        options = [_legal(context.threat, target, pairs, draw, budget) for draw in [ranked, *draws]]
        distinct = {option.tobytes(): option for option in options}.values()
        return pairs[max(distinct, key=lambda option: relaxed.outcome(option)[::-1])]


def require_listable(attack: Attack, threat: Threat) -> None:
    if (count := threat.count_candidates(0, no_flips())) > MOST_PAIRS:
        raise Mismatch(
            f"{attack.name} would hold all {count:,} legal flips in memory, and its limit is "
            f"{MOST_PAIRS:,}; use prbcd"
        )


def take_refused(
    threat: Threat, target: int, pairs: np.ndarray, state: np.ndarray, budget: int
) -> np.ndarray:
    """Set to 0 the leading amounts that `allow` refuses after the larger ones, and list them."""
    if threat.allow is None:
        return np.zeros(0, np.int64)
    ranked = _ranked(state)
    kept = _legal(threat, target, pairs, ranked, budget)
    asked = ranked if len(kept) < budget else ranked[: np.flatnonzero(ranked == kept[-1])[0]]
    refused = np.setdiff1d(asked, kept)
    state[refused] = 0
    return refused


def ascend(
    relaxed: Relaxed,
    state: np.ndarray,
    budget: int,
    rate: float,
    support: float = SUPPORT,
    barred: np.ndarray | None = None,
) -> np.ndarray:
    """The `barred` pairs stay at 0."""
    slopes = relaxed.gradient(state)
    if barred is not None:
        slopes[barred] = 0
    steepest = np.abs(slopes[state > 0]).max(initial=slopes.max())
    if steepest > 0:
        slopes /= steepest
        slopes *= np.float32(rate)
    if len(relaxed.rows) > 1:
        slopes *= (state > 0) | relaxed.steepest(slopes)
    return project(np.add(state, slopes, out=slopes), budget, int(support * budget) + 10)


def project(values: np.ndarray, budget: int, most: int) -> np.ndarray:
    """The nearest point of `0 ≤ s ≤ 1, sum(s) ≤ budget` with at most `most` amounts."""
    # Some `most` values of a thin sample bound the largest from below, and few others pass them.
    sample = values[:: max(1, len(values) // (20 * most))]
    floor = np.partition(sample, -most)[-most] if len(sample) > most else 0
    kept = np.flatnonzero(values >= floor if floor > 0 else values > 0)
    if len(kept) > most:
        kept = kept[np.argpartition(values[kept], -most)[-most:]]
    top, low = values[kept].astype(float), 0.0
    high = top.max() if np.minimum(top, 1).sum() > budget else 0.0
    while high - low > 1e-7 * (1 + high):
        middle = (low + high) / 2
        low, high = (middle, high) if (top - middle).clip(0, 1).sum() > budget else (low, middle)
    state = np.zeros(len(values), np.float32)
    state[kept] = (top - high).clip(0, 1)
    return state


def _ranked(state: np.ndarray) -> np.ndarray:
    active = np.flatnonzero(state != 0)
    return active[np.argsort(-state[active], kind="stable")]


def _legal(
    threat: Threat, target: int, pairs: np.ndarray, ranked: np.ndarray, budget: int
) -> np.ndarray:
    """The first of the ranked pairs that fit the budget and are legal together."""
    if not threat.order_matters and threat.allow is None:
        return ranked[:budget]
    kept: list[int] = []
    for index in ranked:
        if len(kept) == budget:
            break
        if threat.allows(target, pairs[None, [*kept, index]])[0]:
            kept.append(index)
    return np.array(kept, np.int64)
