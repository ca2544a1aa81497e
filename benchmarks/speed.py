"""Queries, episodes, training and exact search, as multiples of the plain loop.

Needs Cora, CiteSeer, MUTAG, REDDIT-BINARY and Bitcoin-Alpha. Arguments keep the rows that contain
them all.
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch
import zoo
from plain import Work, against, plain_loop, random_queries, rate
from play import single_episodes, vector_episodes
from rival import deeprobust_episodes
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

import graphattack_env as ga
from graphattack_env.core.threads import THREADS
from graphattack_env.envs.single import problem_of

NODE, GRAPH, REWIRE, LINK = (
    f"GraphAttack/{n}-v0" for n in ("NodeEdgeFlip", "GraphEdgeFlip", "GraphRewire", "LinkEdgeFlip")
)
INJECT = "GraphAttack/NodeInject-v0"
CORA = {"dataset": "cora", "edits": "remove"}
Rates = tuple[float, float]


def raw(env_id: str, **keywords: Any) -> Rates:
    problem = problem_of(gym.make(env_id, **keywords))
    oracle, queries = problem.oracle_on("test"), random_queries(problem)
    return against(plain_loop(problem), lambda: len(oracle.labels(*queries)))


def stock(model: type) -> Rates:
    torch.manual_seed(0)
    return raw(NODE, victim=model(1433, 16, 2, 7), **CORA)


def hand_written(name: str) -> Rates:
    model = zoo.trained(name, ga.to_pyg(ga.load_dataset("cora")))
    return raw(INJECT, dataset="cora", victim=model)


def episodes(play: Callable[[Any], Work], env: Any) -> Rates:
    return against(plain_loop(problem_of(env)), play(env))


def vector(env_id: str, **keywords: Any) -> Rates:
    return episodes(vector_episodes, gym.make_vec(env_id, num_envs=256, **keywords))


def once(env: Any, warm_up: Callable[[], object], job: Callable[[], int]) -> Rates:
    """For work that is too long to repeat: time the plain loop before it and after it."""
    baseline = plain_loop(problem_of(env))
    warm_up()
    rate(baseline)
    before, started = rate(baseline, 2), time.perf_counter()
    ours = job() / (time.perf_counter() - started)
    return (before + rate(baseline, 2)) / 2, ours


def training(**settings: int) -> Rates:
    env = gym.make(NODE, **CORA)

    def job(episodes: int = 100_000) -> int:
        """Without probes, so that every episode is played by the network and learnt from."""
        ga.train(env, episodes=episodes, probes=0, **settings)
        return episodes

    return once(env, lambda: job(500), job)


def exact(**threat: Any) -> Rates:
    """The whole evaluation counts as 3,000 queries, so a multiple above 1 meets the target."""
    env = gym.make(NODE, dataset="cora", **threat)

    def job() -> int:
        print(f"  {ga.evaluate(env, 'exhaustive')}", file=sys.stderr)
        return 3000

    return once(env, lambda: ga.evaluate(env, "exhaustive", targets="sample:5"), job)


row = functools.partial
ROWS: dict[str, tuple[float | None, Callable[[], Rates]]] = {
    "Queries: Cora, GCN, one removal": (1000, row(raw, NODE, **CORA)),
    **{
        f"Queries: Cora, {name}, 3 layers, 3 edits": (
            200,
            row(raw, NODE, dataset="cora", victim=f"{name}:layers=3", budget=3),
        )
        for name in ("gcn", "sage", "gin", "gat")
    },
    **{
        f"Queries: Cora, stock {m.__name__}, one removal": (200, row(stock, m))
        for m in (GCN, GraphSAGE, GIN, GAT)
    },
    **{
        f"Queries: {data}, GCN, one new node": (1000, row(raw, INJECT, dataset=data.lower()))
        for data in ("Cora", "CiteSeer")
    },
    **{
        f"Queries: Cora, hand-written {name}, one new node": (None, row(hand_written, name))
        for name in ("GCNConv", "SAGEConv, mean", "GATv2Conv", "GraphNorm")
    },
    **{
        f"Queries: {data}, {name}": (20, row(raw, LINK, dataset=data, victim=name))
        for data in ("drift", "bitcoin-alpha")
        for name in ("evolvegcn-h", "evolvegcn-o")
    },
    "Episodes: Cora, one env": (30, lambda: episodes(single_episodes, gym.make(NODE, **CORA))),
    "Episodes: Cora, vector env": (200, row(vector, NODE, **CORA)),
    "Episodes: Cora, one new node, vector env": (None, row(vector, INJECT, dataset="cora")),
    "Episodes: components, vector env": (10, row(vector, GRAPH, edits="add")),
    "Episodes: MUTAG, rewiring, vector env": (10, row(vector, REWIRE, dataset="MUTAG")),
    "Episodes: REDDIT-BINARY, rewiring, vector env": (
        5,
        row(vector, REWIRE, dataset="REDDIT-BINARY"),
    ),
    "Episodes: Cora, DeepRobust's env": (
        None,
        lambda: episodes(deeprobust_episodes, gym.make(NODE, **CORA)),
    ),
    "Training: RL-S2V on Cora": (25, training),
    "Training: the same with 2 layers of message passing": (None, row(training, layers=2)),
    "Exact, in 3,000 queries: Cora, any new edge": (
        1,
        row(exact, edits="add", radius=0, hops=None),
    ),
    "Exact, in 3,000 queries: Cora, any two removals": (1, row(exact, edits="remove", budget=2)),
}


def main() -> None:
    torch.set_num_threads(THREADS)
    print(f"Threads: {THREADS}\n")
    print("| Work | Plain loop, a second | Measured, a second | Multiple | Target |")
    print("|---|--:|--:|--:|--:|")
    for name, (target, measure) in ROWS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        try:
            plain, ours = measure()
        except ModuleNotFoundError as error:
            print(f"| {name} | | needs {error.name} | | |")
            continue
        multiple = f"{ours / plain:,.{0 if ours > 20 * plain else 1}f}"
        print(f"| {name} | {plain:,.0f} | {ours:,.0f} | {multiple} | {target or ''} |", flush=True)


if __name__ == "__main__":
    main()
