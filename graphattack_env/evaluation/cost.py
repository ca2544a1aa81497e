"""Refusing an exhaustive search that would not end in a reasonable time."""

import math
import time

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext
from graphattack_env.attacks.exhaustive import ASTRONOMICAL, SearchTooLarge, count_perturbations
from graphattack_env.core.flips import WIDTH, no_flips
from graphattack_env.stages.stage import StagedScorer
from graphattack_env.threats.threat import Threat

MOST_SECONDS = 30 * 60
SAMPLED_CASES, SAMPLED_QUERIES, SECONDS_A_CASE = 12, 512, 0.02
LONGEST_BATCH = 0.1  # in seconds, after which no larger one is tried
ADVICE = "Lower the budget, radius or hops, attack fewer targets, or say 'exhaustive:limit=N'"


def require_affordable(attack: Attack, context: AttackContext, victim: StagedScorer) -> None:
    """Count the queries. Unless the attack has a limit of its own, time some of them too."""
    if not attack.exact:
        return
    counts = _count(context, victim.search_limit if attack.limit is None else attack.limit)
    total = sum(counts)
    slowest = victim.pass_seconds + _seconds_to_ask(context)
    if attack.limit is not None or total * slowest < MOST_SECONDS / 4:
        return
    # Cases are drawn by their share of the queries, since those near a hub have both more and
    # dearer ones.
    rng = np.random.default_rng(0)
    drawn = rng.choice(context.targets, SAMPLED_CASES, p=np.array(counts) / total)
    costs = [_seconds_a_query(context.threat, victim, case, rng) for case in drawn]
    # The first may have loaded a kernel.
    seconds = np.mean(costs[1:]) + slowest - victim.pass_seconds
    if total * seconds > MOST_SECONDS:
        raise SearchTooLarge(
            f"exhaustive would need up to {total:,} queries at {1000 * seconds:,.3g} ms each, "
            f"about {total * seconds / 3600:,.1f} hours, and its limit is {MOST_SECONDS // 60} "
            f"minutes. {ADVICE}"
        )


def _seconds_to_ask(context: AttackContext) -> float:
    """What `allow` takes for one graph."""
    threat = context.threat
    if threat.allow is None or not len(context.targets):
        return 0.0
    target = context.targets[0]
    moves = threat.draw_candidates(target, 2 * SAMPLED_CASES, np.random.default_rng(1))
    started = time.perf_counter()
    threat.first_allowed(target, no_flips(), moves)
    return (time.perf_counter() - started) / max(1, len(moves))


def _count(context: AttackContext, limit: float) -> list[int]:
    """The most queries for each target."""
    threat, cap = context.threat, context.oracle.max_queries
    counts: list[int] = []
    total = listed = 0
    for target in context.targets:
        moves = threat.count_candidates(target, no_flips())
        count = count_perturbations(threat, target)
        counts.append(count if cap is None else min(count, cap))
        total, listed = total + counts[-1], listed + moves
        if total > limit and listed > 10**8:  # even counting them all would be slow
            break
    if total > limit:
        size = f"more than {ASTRONOMICAL:.0e}" if total >= ASTRONOMICAL else f"{total:,}"
        raise SearchTooLarge(
            f"exhaustive would need {'about' if threat.order_matters else 'up to'} {size} queries "
            f"for {len(counts):,} of {len(context.targets):,} cases, "
            f"and its limit is {limit:,.0f}. {ADVICE}"
        )
    return counts


def _seconds_a_query(
    threat: Threat, victim: StagedScorer, target: int, rng: np.random.Generator
) -> float:
    """From ever larger batches of random perturbations, until one takes long enough to trust.

    A call can take long whatever its size, as on a busy GPU. So it goes on while size still pays.
    """
    moves, size = rng.permutation(threat.candidates(target, no_flips())), 1
    if not threat.order_matters:
        budget = min(int(threat.budgets[target]), len(moves))
        moves = moves[: len(moves) // budget * budget].reshape(-1, budget, WIDTH)
    best = math.inf
    while size <= SAMPLED_QUERIES:
        batch = np.ascontiguousarray(moves[np.arange(size) % len(moves)])
        started = time.perf_counter()
        victim.scores(np.full(size, target), batch)
        seconds = time.perf_counter() - started
        size_pays = seconds / size < best / 2
        best, size = min(best, seconds / size), 8 * size
        if seconds > (LONGEST_BATCH if size_pays else SECONDS_A_CASE):
            break
    return best
