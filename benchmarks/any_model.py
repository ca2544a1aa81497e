"""Hand-written models on Cora: how fast their queries are, and how much their gradients find.

`any_model.py queries`, `gradients`, `training` or `kernels`. More arguments keep the models that
they name.
"""

import functools
import itertools
import sys
import time
from typing import Any

import gymnasium as gym
import torch
from plain import against, plain_loop, random_queries
from torch_geometric.data import Data
from zoo import DEEPEST, ZOO, trained

import graphattack_env as ga
from graphattack_env.core.progress import console
from graphattack_env.core.threads import THREADS
from graphattack_env.envs.single import problem_of
from graphattack_env.victims.backends.backend import Backend
from graphattack_env.victims.backends.replayed import ReplayedBatches
from graphattack_env.victims.backends.spliced import Spliced

NODE, GRAPH = "GraphAttack/NodeEdgeFlip-v0", "GraphAttack/GraphEdgeFlip-v0"
TARGETS = {2: 300, 3: 100, None: 3}  # by hops
THREATS: dict[str, dict[str, Any]] = {"nearby": {}, "to any node": {"radius": 0, "hops": None}}
DEFENSES = ("soft-median", "rgcn")


def similar_ends(x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
    """A purifier as a user writes one."""
    return edge_index[:, torch.cosine_similarity(x[edge_index[0]], x[edge_index[1]]) > 0.05]


def victims(data: Data, others: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The keywords for each row."""
    names = [n for n in [*ZOO, *others] if not sys.argv[2:] or any(w in n for w in sys.argv[2:])]
    return {name: others.get(name) or {"victim": trained(name, data)} for name in names}


def queries(data: Data) -> None:
    print("| Model | Queries run on | Plain loop, a second | Here, a second | Multiple | Target |")
    print("|---|---|--:|--:|--:|--:|")
    others: dict[str, dict[str, Any]] = {f"`{name}`": {"defense": name} for name in DEFENSES}
    others["`gcn` behind an own purifier"] = {"defense": similar_ends}
    others |= {name: {} for name in DEEPEST}
    for name, keywords in victims(data, others).items():
        problem = problem_of(gym.make(NODE, dataset=data, **keywords))
        hops = (ZOO | DEEPEST)[name].hops if name in ZOO | DEEPEST else 2
        oracle, batch = problem.oracle_on("test"), random_queries(problem, 4096 if hops else 128)
        plain, ours = against(plain_loop(problem), lambda o=oracle, b=batch: len(o.labels(*b)), 3)
        multiple = f"{ours / plain:,.{0 if ours > 20 * plain else 1}f}"
        figures = f"{plain:,.0f} | {ours:,.0f} | {multiple} | {TARGETS[hops]}"
        print(f"| {name} | {problem.victim.backend} | {figures} |", flush=True)


def gradients(data: Data) -> None:
    """With one flip. To any node there are 2,707 for each target, so a sample is attacked."""
    print(f"| Model | Accuracy | {' | '.join(f'Found, {threat}' for threat in THREATS)} |")
    print("|---|--:|--:|--:|")
    for name, keywords in victims(data, {"built-in `gat`": {"victim": "gat"}}).items():
        cells = []
        for threat in THREATS.values():
            env = gym.make(NODE, dataset=data, **keywords, **threat)
            is_deep = name in ZOO and ZOO[name].hops is None
            targets = f"sample:{(20 if threat else 100) if is_deep else 200}"
            found, exact = (
                ga.evaluate(env, attack, targets=targets)
                for attack in ("gradient", "exhaustive:limit=1e9")
            )
            assert found.knowledge == "white box"
            cells.append(f"{found.successes} of {exact.successes}")
        problem = problem_of(env)
        right = (problem.predictions == problem.dataset.y)[problem.dataset.test]
        print(f"| {name} | {right.mean():.1%} | {' | '.join(cells)} |", flush=True)


def training(data: Data) -> None:
    """RL-S2V with its default settings, against the stock model first."""
    print("| Victim | Seconds | Multiple |\n|---|--:|--:|")
    rows = {"stock `GCN`": trained("wrapped stock GCN", data).inner}
    rows |= {
        name: trained(name, data)
        for name in sys.argv[2:] or ("GCNConv", "GATv2Conv", "SAGEConv, max")
    }
    times = []
    for name, model in rows.items():
        env = gym.make(NODE, dataset=data, victim=model, edits="remove")
        ga.train(env, episodes=500)
        started = time.perf_counter()
        ga.train(env)
        times.append(time.perf_counter() - started)
        print(f"| {name} | {times[-1]:.0f} | {times[-1] / times[0]:.2f} |", flush=True)


def kernels(data: Data) -> None:
    """How many times as fast each kind of compiled layer is as the same one, recorded."""
    print("| Victim | 4,096 queries at once | 256 | One |\n|---|--:|--:|--:|")
    rows = [(NODE, data, Spliced, name) for name in ("gcn", "sage", "gin", "gat", "s2v")]
    rows += [(GRAPH, "MUTAG", ReplayedBatches, name) for name in ("gcn", "gat", "s2v")]
    for env_id, dataset, kind, name in rows:
        problem = problem_of(gym.make(env_id, dataset=dataset, victim=name))
        victim, (targets, batch) = problem.victim, random_queries(problem)
        backends = kind(victim.forms.tracer), victim.backend
        ratios = []
        for size in (4096, 256, 1):
            starts = itertools.cycle(range(0, len(targets), size))

            def ask(backend: Backend, size: int = size, starts: Any = starts) -> int:
                some = slice(start := next(starts), start + size)
                return len(backend.scores(targets[some], batch[some]))  # noqa: B023

            recorded, compiled = against(*(functools.partial(ask, b) for b in backends), 3)
            ratios.append(f"{compiled / recorded:.1f}")
        print(f"| `{name}`, {problem.task.labels} labels | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    console.quiet = True
    parts = {part.__name__: part for part in (queries, gradients, training, kernels)}
    parts[sys.argv[1]](ga.to_pyg(ga.load_dataset("cora")))
