"""The PGD topology attack (Xu et al. 2019).

Each legal pair gets an amount s in [0, 1], with `sum(s) ≤ budget`. Projected ascent on the victim's
own predictions sets the amounts, and the best of several samples from them is the attack. The
projection keeps the largest amounts only, fewer with each step. So the relaxed graph stays sparse,
and little is lost when it is rounded. A node has thousands of nearly equal pairs, which would all
rise at once and overshoot, so in the global task a step admits one new pair for each attacked node.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.oracle import GROUP
from graphattack_env.core.settings import require_among, require_counts, require_numbers
from graphattack_env.core.threat import Threat
from graphattack_env.victims.gradients import GAINS, Relaxed

MOST_PAIRS = 30_000_000
SUPPORT = 50  # pairs that may have an amount at first, for each flip of the budget


@dataclass(frozen=True)
class PGD(Attack):
    loss: str = "tanh"  # of the margin; or "cw", "ce", "margin" or "masked"
    steps: int = 100
    rate: float = 0.3  # how far the steepest pair moves in the first step
    samples: int = 20
    retry: bool = True  # in the global task, briefly try the plain margin too

    name = "pgd"
    knowledge = Knowledge.WHITE_BOX

    def __post_init__(self) -> None:
        require_among(GAINS, loss=self.loss)
        require_counts(steps=self.steps, samples=self.samples)
        require_numbers(rate=self.rate)
        require_among((True, False), retry=self.retry)

    def require(self, threat: Threat) -> None:
        self.refuse(threat.rewire, "flips single edges and cannot rewire", "gradient")
        require_listable(self, threat)

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        return (self.stronger(job, target) for target in job.targets)

    def stronger(self, job: Job, target: int) -> np.ndarray:
        """A capped loss is blind to a few flips that blow up every logit, as SVD allows."""
        flips = self.attack(job, target)
        if not (self.retry and job.threat.whole and self.loss != "margin" and len(flips)):
            return flips
        steps = max(1, 2 * self.steps // 5)  # whether rounding keeps a blow-up is a matter of luck
        other = replace(self, loss="margin", steps=steps, samples=5 * self.samples).attack(
            job, target
        )

        def harm(pairs: np.ndarray) -> float:
            return job.relax(target, pairs).outcome(np.arange(len(pairs)))[0]

        return max(filter(len, (flips, other)), key=harm)

    def attack(self, job: Job, target: int) -> np.ndarray:
        pairs = job.threat.moves(target, as_flips())[:, 0]
        return self.settle(job, target, pairs, np.zeros(len(pairs), np.float32), range(self.steps))

    def step(self, relaxed: Relaxed, state: np.ndarray, budget: int, step: int) -> np.ndarray:
        support = SUPPORT ** (1 - (step + 1) / self.steps)
        return ascend(relaxed, state, budget, self.rate / np.sqrt(step + 1), support)

    def settle(
        self, job: Job, target: int, pairs: np.ndarray, state: np.ndarray, steps: range
    ) -> np.ndarray:
        """Ascend on these pairs, then sample."""
        budget = int(job.threat.budgets[target])
        if not budget or not len(pairs):
            return pairs[:0]
        relaxed = job.relax(target, pairs, self.loss)
        for step in steps:
            state = self.step(relaxed, state, budget, step)
            if step % 10 == 0 and not job.threat.whole and not job.transfer:
                largest = _legal(job.threat, target, pairs, _ranked(state), budget)
                if relaxed.outcome(largest)[1]:
                    return pairs[largest]
        ranked, rng = _ranked(state), job.rng(target)
        draws = [ranked[rng.random(len(ranked)) < state[ranked]] for _ in range(self.samples)]
        if len(ranked) < budget:  # the ascent was slow, so spend the rest on the steepest pairs
            slopes = relaxed.gradient(state) * (state == 0)
            steepest = _ranked(project(slopes / max(slopes.max(), 1e-30), budget, budget))
            draws.append(np.append(ranked, steepest))
        options = [_legal(job.threat, target, pairs, draw, budget) for draw in [ranked, *draws]]
        distinct = {option.tobytes(): option for option in options}.values()
        return pairs[max(distinct, key=lambda option: relaxed.outcome(option)[::-1])]


def require_listable(attack: Attack, threat: Threat) -> None:
    count = threat.count_moves(GROUP, as_flips()) if threat.whole else 0
    reason = f"would hold all {count:,} legal flips in memory, and its limit is {MOST_PAIRS:,}"
    attack.refuse(count > MOST_PAIRS, reason, "prbcd")


def ascend(
    relaxed: Relaxed, state: np.ndarray, budget: int, rate: float, support: float = SUPPORT
) -> np.ndarray:
    slopes = relaxed.gradient(state)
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
    active = np.flatnonzero(state)
    return active[np.argsort(-state[active], kind="stable")]


def _legal(
    threat: Threat, target: int, pairs: np.ndarray, ranked: np.ndarray, budget: int
) -> np.ndarray:
    """The first of the ranked pairs that fit the budget and are legal together."""
    if not threat.order_matters:
        return ranked[:budget]
    kept: list[int] = []
    for index in ranked:
        if threat.allows(target, pairs[None, [*kept, index]])[0]:
            kept.append(index)
    return np.array(kept, np.int64)
