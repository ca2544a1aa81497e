"""The victims that learn their graph: how good they are, and how fast their queries.

`series.py models [test|val]` needs los-loop, BATADAL and Sachs, and trains for about half an hour.
`series.py queries` compares queries with one plain call each. More arguments keep the rows that
contain them all.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from plain import against
from torch import Tensor, nn

from graphattack_env.core.series import TEST, VAL
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.metrics import auc

SEEDS, CASES = (0, 1, 2), 4
GRAPHS = ("learned", "none", "given")


def problem_for(data: str, victim: Any, seed: int = 0) -> Problem:
    keywords = {"dataset": data, "victim": victim, "victim_seed": seed}
    return problem_of(gym.make("GraphAttack/SeriesEdgeFlip-v0", **keywords))


def outputs(problem: Any, ends: np.ndarray) -> np.ndarray:
    network, windows = problem.victim.model.function.network, problem.dataset.given.series.windows
    blocks = torch.tensor(windows(ends)).split(64)
    return torch.cat([network(block, network.adjacency) for block in blocks]).numpy()


def forecast_errors(problem: Any, part: int, repeats_last: bool = False) -> list[float]:
    """The MAE over all sensors and windows, at a quarter, half and all of the horizon."""
    series, horizon = problem.dataset.given.series, problem.task.horizon
    ends = series.ends(part, horizon)
    truth = series.observed[ends[:, None] + np.arange(1, horizon + 1)]
    forecasts = series.values[ends, None] if repeats_last else outputs(problem, ends)
    errors = np.nanmean(np.abs(forecasts - truth), axis=(0, 2))
    return [errors[-(-horizon // share) - 1] for share in (4, 2, 1)]


def alarm_auc(problem: Any, part: int) -> list[float]:
    series = problem.dataset.given.series
    ends = series.ends(part)
    return [auc(series.labels[ends] == 1, outputs(problem, ends))]


def hamming_distances(problem: Any, _: int) -> list[float]:
    """To the true DAG, of the learnt one and of the empty graph. A reversed arc counts once."""
    truth = problem.dataset.given.series.adjacency != 0
    differs = truth != (problem.victim.model.function.adjacency.numpy() != 0)
    return [np.triu(differs | differs.T).sum(), truth.sum()]


Figures = Callable[[Problem, int], list[float]]
MODELS: dict[tuple[str, str], tuple[Figures, tuple[str, ...], tuple[int, ...]]] = {
    ("los-loop", "gts"): (forecast_errors, GRAPHS, SEEDS),
    ("traffic", "gts"): (forecast_errors, GRAPHS, SEEDS),
    ("batadal", "ganf"): (alarm_auc, GRAPHS[:2], SEEDS),
    ("plant", "ganf"): (alarm_auc, GRAPHS, SEEDS),
    ("causal", "dag-gnn"): (hamming_distances, GRAPHS[:1], tuple(range(10))),
    ("sachs", "dag-gnn"): (hamming_distances, GRAPHS[:1], SEEDS),
}


def models(words: list[str]) -> Iterator[str]:
    part = VAL if "val" in words else TEST
    for (data, name), (figures, graphs, seeds) in MODELS.items():
        for victim in (f"{name}:graph={graph}" for graph in graphs):
            if not all(word in f"{data} {victim} val test" for word in words):
                continue
            rows, longest = [], 0.0
            for seed in seeds:
                started = time.perf_counter()
                problem = problem_for(data, victim, seed)
                longest = max(longest, time.perf_counter() - started)
                rows.append(figures(problem, part))
            yield f"{data}, {victim}: {summary(rows)}; gym.make took up to {longest:.0f} s"
            if figures is forecast_errors and victim.endswith("learned"):
                problems = (problem_for(data, victim, seed) for seed in seeds)
                rows = [forecast_errors(one, part, repeats_last=True) for one in problems]
                yield f"{data}, the last value: {summary(rows)}"


def summary(rows: list[list[float]]) -> str:
    return ", ".join(f"{c.mean():.3f} ({c.min():.3f} to {c.max():.3f})" for c in np.array(rows).T)


class Recurrent(nn.Module):
    """A forecaster as users write one: a GRU on each sensor's values and on its parents' mean."""

    def __init__(self) -> None:
        super().__init__()
        self.gru, self.change = nn.GRU(2, 16), nn.Linear(16, 1)

    def forward(self, window: Tensor, adjacency: Tensor) -> Tensor:
        z = (window - 55) / 10
        heard = z @ (adjacency / adjacency.sum(0).clamp(min=1))
        states, _ = self.gru(torch.stack([z, heard], dim=-1))
        return window[-1] + self.change(states[-1])[:, 0]


def linear_residuals(window: Tensor, adjacency: Tensor) -> Tensor:
    """An alarm as users write one."""
    return (window - window @ adjacency).square().mean()


QUERIED: dict[str, tuple[str, Any]] = {f"{data}, {name}": (data, name) for data, name in MODELS} | {
    "traffic, a hand-written GRU": ("traffic", Recurrent()),
    "los-loop, a hand-written GRU": ("los-loop", Recurrent()),
    "plant, a hand-written score": ("plant", linear_residuals),
}


def queries(words: list[str]) -> Iterator[str]:
    for name, (data, victim) in QUERIED.items():
        if all(word in name for word in words):
            yield f"{name}: {speed_of(problem_for(data, victim))}"


@torch.no_grad()
def speed_of(problem: Any) -> str:
    """Every single flip of a few cases. The plain loop has its edited matrices ready."""
    module, task, oracle = problem.victim.model.function, problem.task, problem.oracle_on("test")
    cases = problem.dataset.test[:: len(problem.dataset.test) // CASES][:CASES]
    batches = [problem.threat.candidates(case, np.zeros((0, 3), np.int32)) for case in cases]
    targets, batch = np.repeat(cases, list(map(len, batches))), np.vstack(batches)
    some = np.linspace(0, len(batch) - 1, 32).astype(int)
    inputs = [plain_inputs(problem, targets[query], *batch[query, 0, :2]) for query in some]

    def plain() -> int:
        return len([module.call.function(*pair) for pair in inputs])

    slow, fast = against(plain, lambda: len(oracle.labels(targets, batch)))
    rows = task.sensors[targets[some], 0] if task.sensors.size else np.zeros(len(some), int)
    expected = [float(module.values(*pair)[row]) for pair, row in zip(inputs, rows, strict=True)]
    found = problem.victim.backend.scores(targets[some], batch[some])[:, -1]
    error = np.abs(found - expected).max() / np.abs(expected).mean()
    return f"{fast:,.0f} a second, {fast / slow:.1f} times {slow:,.0f}; relative error {error:.0e}"


def plain_inputs(problem: Any, target: int, u: int, v: int) -> tuple[Tensor, Tensor]:
    matrix = problem.victim.model.function.adjacency.clone()
    matrix[u, v] = 0 if matrix[u, v] else float(problem.dataset.graph.new_edge.row["edge_weight"])
    return torch.tensor(problem.task.windows[target]), matrix


if __name__ == "__main__":
    for line in {"models": models, "queries": queries}[sys.argv[1]](sys.argv[2:]):
        print(line, flush=True)
