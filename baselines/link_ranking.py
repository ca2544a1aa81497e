"""How well the link victims rank the links of the test snapshots: `link_ranking.py [history]`.

Every pair of nodes known in the snapshot before is ranked, and tied pairs share their mean rank.
MRR is the mean, over the nodes that have a link, of the mean reciprocal rank of their links.
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from scipy.stats import mannwhitneyu, rankdata

from graphattack_env.core.flips import no_flips
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.victims.calling import as_snapshots
from graphattack_env.victims.evolvegcn import Snapshot
from graphattack_env.victims.operators import EdgeOperator


@torch.no_grad()
def ranking(problem: Problem, cases: np.ndarray) -> tuple[float, float]:
    """The average precision and the mean reciprocal rank in the snapshot of some cases."""
    model, graph = problem.victim.model, problem.dataset.graph
    xs, edges = as_snapshots(model.inputs(problem.dataset.subgraph(cases)))
    embeddings = model.function.run(list(map(Snapshot, xs, map(EdgeOperator, edges))))[0]
    # Most nodes have no edge in the last snapshot and so look alike. Score each kind once.
    kinds, kind, counts = embeddings.round(decimals=9).unique(
        dim=0, return_inverse=True, return_counts=True
    )
    scores, kind = model.function.decode(kinds[:, None], kinds)[..., 1].numpy(), kind.numpy()
    snapshot = problem.task.case_id(cases[0])[0]
    links = graph.edge_index(graph.nodes_in(snapshot), no_flips())
    u, v = links[:, (links < len(kind)).all(axis=0)]

    pairs, found = np.outer(counts, counts) - np.diag(counts), scores[kind[u], kind[v]]
    precisions = [(found >= score).sum() / pairs[scores >= score].sum() for score in found]
    reciprocals = []
    for node in np.unique(u):
        row = np.where(np.arange(len(kind)) == node, -np.inf, scores[kind[node], kind])
        reciprocals.append(np.mean(1 / rankdata(-row)[v[u == node]]))
    return float(np.mean(precisions)), float(np.mean(reciprocals))


def main(dataset: str = "bitcoin-alpha") -> None:
    print("| Victim | MAP | MRR | AUC on the test cases |\n|---|--:|--:|--:|")
    for victim in ("evolvegcn-h", "evolvegcn-o", "gcn"):
        problem = problem_of(
            gym.make("GraphAttack/LinkEdgeFlip-v0", dataset=dataset, victim=victim)
        )
        data = problem.dataset
        snapshots = data.task.passes(data.test)
        precision, rank = np.mean([ranking(problem, cases) for cases in snapshots], axis=0)
        scores, linked = problem.victim.clean[data.test, 1], data.y[data.test] == 1
        auc = mannwhitneyu(scores[linked], scores[~linked])[0] / linked.sum() / (~linked).sum()
        print(f"| {victim} | {precision:.4f} | {rank:.3f} | {auc:.3f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
