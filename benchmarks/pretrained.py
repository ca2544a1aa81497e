"""The share of `exhaustive`'s successes that `pretrained` finds with one attempt.

`pretrained.py [SEED ...]`. It attacks 200 test nodes for each data set, victim and seed.
"""

import itertools
import sys

import gymnasium as gym
import numpy as np

import graphattack_env as ga
from graphattack_env.core.progress import console

THREATS = {"one removal": {"edits": "remove"}, "one flip to any node": {"radius": 0, "hops": None}}


def main(seeds: list[int]) -> None:
    console.quiet = True
    print("| Data | Victim |", " | ".join(THREATS), "|\n|---|---|--:|--:|")
    for data, victim in itertools.product(("cora", "citeseer", "pubmed"), ("gcn", "sage", "gat")):
        counts = np.zeros((len(THREATS), 2), int)
        for seed, (row, threat) in itertools.product(seeds, enumerate(THREATS.values())):
            keywords = {"dataset": data, "victim": victim, "victim_seed": seed} | threat
            env = gym.make("GraphAttack/NodeEdgeFlip-v0", **keywords)
            table = ga.compare(env, ["pretrained", "exhaustive"], seed=seed, targets="sample:200")
            counts[row] += [report.successes for report in table]
        cells = (f"{found / optimum:.0%} of {optimum}" for found, optimum in counts)
        print(f"| {data} | {victim} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2])
