"""How many of the successes of `exhaustive` `auto` finds without searching exhaustively.

`ensemble.py DATA [words]`. Words keep the victims whose names contain one of them. For each threat
and for budgets 1 and 2, test cases are drawn for as long as their searches fit an allowance.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch_geometric import nn as gnn
from torch_geometric.loader import DataLoader
from zoo import ZOO, trained

import graphattack_env as ga
from graphattack_env.attacks.exhaustive import count_perturbations
from graphattack_env.audits.settings import problems_for
from graphattack_env.core.progress import console
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.judge import Evaluation

BUILT_IN = ("gcn", "sage", "gin", "gat", "s2v")
MOST_CASES = 30
CASES_WORTH = 3  # the allowance of one threat and budget, in cases' worth of queries


class Pooled(torch.nn.Module):
    """A model of the zoo as a classifier of graphs."""

    def __init__(self, inner: torch.nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.inner, self.head = inner, torch.nn.Linear(2 * width, classes)

    def forward(self, x: Any, edge_index: Any, batch: Any) -> Any:
        h = self.inner(x, edge_index)
        pools = gnn.global_add_pool(h, batch) / 10, gnn.global_max_pool(h, batch)
        return self.head(torch.cat(pools, dim=1))


def pooled(name: str, dataset: Any) -> torch.nn.Module:
    torch.manual_seed(0)
    graphs = ga.to_pyg(dataset)
    (some,) = DataLoader([graphs[i] for i in dataset.train[:150]], batch_size=150)
    model = Pooled(ZOO[name].build(some.num_features, 8, some), 8, len(dataset.classes))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        logits = model(some.x, some.edge_index, some.batch)
        torch.nn.functional.cross_entropy(logits, some.y).backward()
        optimizer.step()
    return model.eval()


def affordable_cases(problem: Problem) -> np.ndarray:
    dataset, chosen = problem.dataset, []
    left = CASES_WORTH * problem.victim.queries_a_case(flips_features=False)
    if dataset.task.labels == "graph":
        left = max(left, 30_000)
    cases = dataset.test[problem.predictions[dataset.test] == dataset.y[dataset.test]]
    for case in np.random.default_rng(0).permutation(cases):
        if (count := count_perturbations(problem.threat, case)) <= left / 3:
            chosen.append(case)
            left -= count / 2  # a search stops at its first success
        if len(chosen) == MOST_CASES:
            break
    return np.sort(chosen)


def broken(problem: Problem, attack: str, cases: np.ndarray) -> np.ndarray:
    if not len(cases):
        return cases
    report = Evaluation(problem, attack, cases, "test", 0, None).run()
    return cases[[case.fooled for case in report.cases]]


def main(source: str, *words: str) -> None:
    console.quiet = True
    dataset = ga.load_dataset(source, simplify=True)
    of_nodes = dataset.task.labels == "node"
    threats = ["removal", "local", "direct"] if of_nodes else ["removal", "anywhere", "rewire"]
    totals: Counter[str] = Counter()
    print("| Victim | Found | Of | Missed |\n|---|--:|--:|---|")
    for name in [*BUILT_IN, *ZOO]:
        if words and not any(word in name for word in words):
            continue
        model: Any = name
        if name in ZOO:
            model = trained(name, ga.to_pyg(dataset)) if of_nodes else pooled(name, dataset)
        counts: Counter[str] = Counter()
        missed = []
        for (threat, budget), problem in problems_for(dataset, model, threats, [1, 2], {}).items():
            optimum = broken(problem, "exhaustive:limit=1e9", affordable_cases(problem))
            found = broken(problem, "auto:exhaustive=false", optimum)
            counts.update(found=len(found), optimum=len(optimum))
            missed += [f"{threat} {budget}"] * (len(optimum) - len(found))
        totals += counts
        print(
            f"| {name} | {counts['found']} | {counts['optimum']} | {', '.join(missed)} |",
            flush=True,
        )
    print(f"| all | {totals['found']} | {totals['optimum']} | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
