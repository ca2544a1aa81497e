"""The baseline of every benchmark, and the stopwatch."""

import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

import graphattack_env as ga
from graphattack_env.attacks.random import random_flips
from graphattack_env.core.flips import flipped_pairs, no_flips, stack_flips
from graphattack_env.envs.problem import Problem

Work = Callable[[], int]
"""Does a little work and returns how many queries or episodes that was."""


def rate(work: Work, seconds: float = 0.4) -> float:
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        count += work()
    return count / elapsed


def against(baseline: Work, work: Work, rounds: int = 5) -> tuple[float, float]:
    """The median rates of the two, timed in turns after a warm-up."""
    pairs = [(rate(baseline), rate(work)) for _ in range(rounds + 1)][1:]
    plain, ours = zip(*pairs, strict=True)
    return statistics.median(plain), statistics.median(ours)


def random_queries(problem: Problem, count: int = 4096) -> tuple[np.ndarray, np.ndarray]:
    """Test cases, each with legal random moves up to its budget."""
    rng, threat = np.random.default_rng(0), problem.threat
    cases = [t for t in problem.dataset.test if threat.count_candidates(t, no_flips())]
    targets = rng.choice(cases, count)
    return targets, stack_flips([random_flips(threat, target, rng) for target in targets])


def _whole_history(problem: Problem) -> Work:
    upcoming = itertools.cycle(zip(*random_queries(problem, 256), strict=True))
    return lambda: len(problem.victim.plain(*next(upcoming))[:1])


def _one_new_node(problem: Problem) -> Work:
    """It overwrites one spare row of `x`, and so never copies the others."""
    model, data = problem.victim.model.function.eval(), ga.to_pyg(problem.dataset)
    targets, batch = random_queries(problem, 256)
    upcoming = itertools.cycle(zip(targets.tolist(), batch[:, 0].tolist(), strict=True))
    x, new = torch.cat([data.x, data.x[:1]]), data.num_nodes

    @torch.no_grad()
    def query() -> int:
        target, (partner, source, _) = next(upcoming)
        x[new] = x[source]
        edges = torch.cat([data.edge_index, torch.tensor([[new, partner], [partner, new]])], dim=1)
        model(x, edges)[target].argmax().item()
        return 1

    return query


def plain_loop(problem: Problem) -> Work:
    """Edit `edge_index`, run the whole PyG model, once a query."""
    if problem.task.labels == "link":
        return _whole_history(problem)
    if problem.injects:
        return _one_new_node(problem)
    model, graph = problem.victim.model.function.eval(), problem.dataset.graph
    data = ga.to_pyg(problem.dataset)
    targets, batch = random_queries(problem, 256)
    queries, of_nodes = [], problem.task.labels == "node"
    for target, flips in zip(targets, batch, strict=True):
        first = problem.task.nodes_of(target).start
        pairs = flipped_pairs(flips).tolist()
        edits = [(graph.has_edge(u, v), u - first, v - first) for u, v in pairs]
        queries.append((data, target, edits) if of_nodes else (data[target], 0, edits))
    upcoming = itertools.cycle(queries)

    @torch.no_grad()
    def query() -> int:
        case, row, edits = next(upcoming)
        edges = case.edge_index
        for present, u, v in edits:
            if present:
                hit = ((edges[0] == u) & (edges[1] == v)) | ((edges[0] == v) & (edges[1] == u))
                edges = edges[:, ~hit]
            else:
                edges = torch.cat([edges, torch.tensor([[u, v], [v, u]])], dim=1)
        model(case.x, edges)[row].argmax().item()
        return 1

    return query
