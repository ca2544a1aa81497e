"""Fitting the imitation of a victim of graph labels, to its clean predictions and to probes.

A label says little about a margin. But of two attacks on one graph, one that wins has the lower
margin. So on the training graphs that some probes break and others do not, the imitation learns to
put those attacks in order.
"""

from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.agents.graph_imitation import ImitatedVictim
from graphattack_env.agents.random_play import random_episodes
from graphattack_env.core.flips import flip_set, no_flips, stack_flips, unpad
from graphattack_env.core.seeding import generator_lock
from graphattack_env.envs.game import Game

ROUNDS = 4
CHOICE = 3  # episodes that are played for each one that is asked about
CLEAN_GRAPHS, PROBED_GRAPHS, EACH_SIDE = 8, 4, 4  # in one update
LEARNING_RATE, SHARPNESS, TO_THE_BOUNDARY = 3e-3, 10.0, 0.1
CLEAN_UPDATES, PROBED_UPDATES = 3000, 5000  # the most, on clean predictions alone and with probes
WORK = 16_000_000  # the most nodes that pass through the updates of either kind

Attacks = dict[int, list[np.ndarray]]  # lists of flips for each case


@torch.enable_grad()
def imitate(
    game: Game, rng: np.random.Generator, most_updates: int = CLEAN_UPDATES
) -> ImitatedVictim:
    """From the clean predictions alone, which costs no query."""
    with generator_lock(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        victim = ImitatedVictim(game)
    updates = min(most_updates, CLEAN_UPDATES, 4 * len(victim.clean_labels))
    _fit(victim, {}, {}, updates, WORK, rng)
    return victim


@torch.enable_grad()
def probe_graphs(game: Game, victim: ImitatedVictim, probes: int, rng: np.random.Generator) -> int:
    """Improve the imitation by up to `probes` queries about training cases, and count them."""
    oracle = game.oracle("train")
    won: Attacks = defaultdict(list)
    lost: Attacks = defaultdict(list)
    asked: set[tuple[int, bytes]] = set()
    for turn in range(ROUNDS):
        if not (count := (probes + ROUNDS - 1 - turn) // ROUNDS):
            break
        cases = rng.choice(game.cases("train"), count)
        attacks = _promising_attacks(game, victim, cases, rng)
        fresh = []
        for i, (case, flips) in enumerate(zip(cases.tolist(), attacks, strict=True)):
            if len(flips) and (key := (case, flip_set(flips))) not in asked:
                asked.add(key)
                fresh.append(i)
        if not fresh:
            break
        cases, attacks = cases[fresh], [attacks[i] for i in fresh]
        wins = oracle.won(cases, oracle.labels(cases, stack_flips(attacks)))
        for case, flips, has_won in zip(cases.tolist(), attacks, wins.tolist(), strict=True):
            (won if has_won else lost)[case].append(flips)
        share = (turn + 1) / sum(range(ROUNDS + 1))  # later rounds have more to learn from
        updates = min(PROBED_UPDATES, int(oracle.threat.budgets[cases].mean() * probes) // 10)
        _fit(victim, won, lost, int(share * updates), int(share * WORK), rng)
    return int(oracle.queries.sum())


def _promising_attacks(
    game: Game, victim: ImitatedVictim, cases: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each case, the best of a few random episodes by the imitation."""
    repeated = np.repeat(cases, CHOICE)
    flips = random_episodes(game, repeated, rng)
    best = victim.margins(repeated, flips).reshape(-1, CHOICE).argmin(axis=1)
    return [unpad(flips[CHOICE * i + place]) for i, place in enumerate(best)]


def _fit(
    victim: ImitatedVictim,
    won: Attacks,
    lost: Attacks,
    updates: int,
    work: int,
    rng: np.random.Generator,
) -> None:
    """Small graphs are drawn more often, as they teach as much in less time."""
    weights, sizes = list(victim.imitation.parameters()), np.maximum(victim.graphs.sizes, 20)
    optimizer = torch.optim.AdamW(weights, LEARNING_RATE, fused=True)
    mixed = np.array(sorted(won.keys() & lost.keys()), np.int64)
    clean = _draw(np.arange(len(sizes)), sizes, (updates, CLEAN_GRAPHS), rng)
    probed = _draw(mixed, sizes, (updates, PROBED_GRAPHS if len(mixed) else 0), rng)
    nodes = sizes[clean].sum(axis=1) + (1 + 2 * EACH_SIDE) * sizes[probed].sum(axis=1)
    updates = int(np.searchsorted(nodes.cumsum(), work, "right"))
    for update in range(updates):
        attacks = [no_flips()] * CLEAN_GRAPHS
        for case in probed[update].tolist():
            attacks += [no_flips(), *_some(won[case], rng), *_some(lost[case], rng)]
        cases = np.append(clean[update], np.repeat(probed[update], 1 + 2 * EACH_SIDE))
        logits = victim.logits(cases, stack_flips(attacks))
        loss = F.cross_entropy(logits[:CLEAN_GRAPHS], victim.clean_labels[clean[update]])
        if len(mixed):
            loss = loss + _order_loss(victim.margins_of(logits, cases)[CLEAN_GRAPHS:])
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - update / updates))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()


def _order_loss(margins: Tensor) -> Tensor:
    """Each win should lie below each loss, and a graph that has both near the boundary."""
    clean, wins, losses = margins.view(PROBED_GRAPHS, -1).split([1, EACH_SIDE, EACH_SIDE], dim=1)
    disorder = F.softplus(SHARPNESS * (wins.unsqueeze(2) - losses.unsqueeze(1)))
    return disorder.mean() + TO_THE_BOUNDARY * clean.square().mean()


def _draw(
    cases: np.ndarray, sizes: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    if not len(cases):
        return np.zeros(shape, np.int64)
    return rng.choice(cases, shape, p=(1 / sizes[cases]) / (1 / sizes[cases]).sum())


def _some(attacks: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    return [attacks[i] for i in rng.integers(len(attacks), size=EACH_SIDE)]
