"""Set-up, episodes, training and judging on generated graphs of degree 20.

Each size runs in its own process with an empty victim cache, so times and peak memory are its own.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

SIZES = (10_000, 100_000, 1_000_000)


def measure(nodes: int, hubs: bool) -> dict[str, float]:
    import gymnasium as gym
    from plain import rate
    from play import vector_episodes

    import graphattack_env as ga

    def make(count: int) -> gym.vector.VectorEnv:
        dataset = f"sbm:nodes={count},degree=20,hubs={hubs}"
        keywords = {"dataset": dataset, "victim": "fastgcn", "edits": "remove"}
        return gym.make_vec("GraphAttack/NodeEdgeFlip-v0", num_envs=256, **keywords)

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    with (
        tempfile.TemporaryDirectory() as cache,
        patch("graphattack_env.defenses.recipe.cache_folder", lambda _: Path(cache)),
    ):
        small = vector_episodes(make(SIZES[0]))
        rate(small)
        started, before = time.perf_counter(), peak()
        envs = make(nodes)
    result = {"set-up": time.perf_counter() - started, "set-up memory": peak() - before}
    large = vector_episodes(envs)
    rates = [(rate(small, 1), rate(large, 1)) for _ in range(5)]
    result["episodes"] = sorted(ours for _, ours in rates)[2]
    result["slowdown"] = sorted(reference / ours for reference, ours in rates)[2]
    if nodes == SIZES[-1]:
        started = time.perf_counter()
        agent = ga.train(envs, "rl-s2v")
        result["training"] = time.perf_counter() - started
        print(ga.compare(envs, ["random", agent, "exhaustive"]), file=sys.stderr)
        result["judging"] = time.perf_counter() - started - result["training"]
    return result | {"peak": peak()}


def main() -> None:
    print(
        "| Nodes | Hubs | Set-up s | Set-up GiB | Episodes a second "
        "| Slowdown | Agent s | Judging s | Peak GiB |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|--:|--:|")
    for hubs in ("no", "yes"):
        for nodes in SIZES[1:]:
            output = subprocess.check_output([sys.executable, __file__, str(nodes), hubs])
            row = json.loads(output)
            agent = " | ".join(
                f"{row[key]:.0f}" if key in row else "" for key in ("training", "judging")
            )
            print(
                f"| {nodes:,} | {hubs} | {row['set-up']:.1f} | {row['set-up memory']:.2f} | "
                f"{row['episodes']:,.0f} | {row['slowdown']:.1f} | {agent} | {row['peak']:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(int(sys.argv[1]), sys.argv[2] == "yes")))
    else:
        main()
