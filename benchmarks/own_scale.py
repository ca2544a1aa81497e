"""Hand-written models on a million nodes of degree 20: the exact figure for 1,000 targets.

Each row runs in its own process, whose peak memory includes generating the graph and training.
"""

import resource
import subprocess
import sys
import time

ROWS = [("GCNConv", "false"), ("GCNConv", "true"), ("GATv2Conv", "false"), ("index_add", "false")]
TRAINING_NODES = 150_000  # the first ones, with the edges among them


def measure(name: str, hubs: str) -> str:
    import gymnasium as gym
    import numpy as np
    from zoo import trained

    import graphattack_env as ga

    dataset = ga.load_dataset(f"sbm:nodes=1000000,degree=20,hubs={hubs}")
    model = trained(name, ga.to_pyg(dataset.among(np.arange(TRAINING_NODES))))
    started = time.perf_counter()
    env = gym.make("GraphAttack/NodeEdgeFlip-v0", dataset=dataset, victim=model, edits="remove")
    ready = time.perf_counter()
    table = ga.compare(env, ["random", "exhaustive"], targets="sample:1000")
    judging, report = time.perf_counter() - ready, table["exhaustive"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    accuracy = f"{report.clean_accuracy:.1%} to {report.attacked_accuracy:.1%}"
    queries = sum(case.queries for case in report.cases)
    return f"{accuracy} | {queries:,} | {ready - started:.0f} s | {judging:.0f} s | {peak:.1f} GiB"


def main() -> None:
    print("| Model | Hubs | Accuracy | Queries | Set-up | Judging | Peak memory |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name, hubs in ROWS:
        row = subprocess.check_output([sys.executable, __file__, name, hubs], text=True)
        print(f"| {name} | {hubs} | {row.strip()} |", flush=True)


if __name__ == "__main__":
    print(measure(*sys.argv[1:])) if sys.argv[1:] else main()
