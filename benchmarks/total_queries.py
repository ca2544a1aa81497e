"""Success against all queries, training included: `total_queries.py docs/queries.png`.

The threat is one flip between a test node of Cora and any other node, against a GCN.
"""

import sys
from typing import Any

import gymnasium as gym
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import graphattack_env as ga

EPISODES = (500, 2000, 6000, 20_000)
ATTEMPTS = (1, 2, 5, 20)
SEARCHES = (1, 4, 16, 64, 256, 1024)


def main(path: str) -> None:
    env = gym.make("GraphAttack/NodeEdgeFlip-v0", dataset="cora", radius=0, hops=None)
    optimum = ga.evaluate(env, "exhaustive")

    def point(report: Any) -> tuple[float, float]:
        queries = report.training_queries + sum(case.queries for case in report.cases)
        return queries, report.successes / optimum.successes

    lines = {
        "pretrained, 1 to 20 attempts": [
            ga.evaluate(env, "pretrained", max_queries=count) for count in ATTEMPTS
        ],
        "RL-S2V, 500 to 20,000 episodes, 1 attempt": [
            ga.evaluate(env, ga.train(env, episodes=count)) for count in EPISODES
        ],
        "random search, 1 to 1,024 queries a node": [
            ga.evaluate(env, "random-search", max_queries=count) for count in SEARCHES
        ],
        "exhaustive search": [optimum],
    }
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (label, reports), marker in zip(lines.items(), "os^*", strict=True):
        points = [point(report) for report in reports]
        print(label, *(f"{queries:,}: {share:.1%}" for queries, share in points), sep=" | ")
        axes.plot(*zip(*points, strict=True), marker=marker, label=label)
    axes.set(xscale="log", ylim=(0, 1.03), ylabel="share of the optimum's successes")
    axes.set(xlabel=f"queries for all {optimum.tally.before} nodes, training included")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
