"""What a GPU gains over the same machine's CPU: `devices.py [words]`.

The CPU has two threads, as in the other benchmarks. Each side is warmed up on a small graph.
"""

import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
import zoo

import graphattack_env as ga
from graphattack_env.core.storage import cache_folder

THREADS = 2
SMALL = "sbm:nodes=300"
Work = Callable[[], Any]


def make(name: str, dataset: Any, **keywords: Any) -> gym.Env[Any, Any]:
    return gym.make(f"GraphAttack/{name}-v0", dataset=dataset, **keywords)


def victim_training(dataset: str, device: str, **keywords: Any) -> Work:
    return partial(make, "NodeEdgeFlip", dataset, device=device, **keywords)


def global_attack(dataset: str, device: str, attack: str, victim: str) -> Work:
    env = make("GlobalEdgeFlip", dataset, victim=victim, device=device)
    return partial(ga.evaluate, env, attack)


def own_search(dataset: str, device: str, model: str) -> Work:
    data = ga.to_pyg(ga.load_dataset(dataset))
    moved = copy.deepcopy(zoo.trained(model, data)).to(device)
    env = make("NodeEdgeFlip", data, victim=moved, edits="remove")
    return partial(ga.evaluate, env, "exhaustive", targets="sample:30")


def agent_training(dataset: str, device: str) -> Work:
    env = make("NodeEdgeFlip", dataset, edits="remove")
    episodes = 500 if dataset == SMALL else 10_000
    return partial(ga.train, env, "rl-s2v", episodes=episodes, device=device)


ROWS: dict[str, Callable[[str, str], Work]] = {
    "training `gcn`": victim_training,
    "training `gnnguard`": partial(victim_training, defense="gnnguard"),
    "`pgd` on all nodes: `gcn`": partial(global_attack, attack="pgd", victim="gcn"),
    "`pgd` on all nodes: `gat`": partial(global_attack, attack="pgd", victim="gat"),
    "`exhaustive`: a hand-written GCNConv": partial(own_search, model="GCNConv"),
    "`exhaustive`: GCNII": partial(own_search, model="GCNII"),
    "training RL-S2V": agent_training,
}


def seconds(prepare: Callable[[str, str], Work], device: str) -> float:
    prepare(SMALL, device)()
    work = prepare("cora", device)
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def main(*words: str) -> None:
    torch.set_num_threads(THREADS)
    kernels = cache_folder("kernels")
    kernels.mkdir(parents=True, exist_ok=True)
    print("| On Cora | CPU, seconds | GPU, seconds | Multiple |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:  # so that no victim is there already
        Path(cache, "kernels").symlink_to(kernels)
        os.environ["GRAPHATTACK_CACHE"] = cache
        for name, prepare in ROWS.items():
            if all(word in name for word in words):
                cpu, gpu = seconds(prepare, "cpu"), seconds(prepare, "cuda")
                print(f"| {name} | {cpu:.2f} | {gpu:.2f} | {cpu / gpu:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
