"""Metattack, Nettack, PGD and Pro-GNN beside DeepRobust's, on Cora's largest component.

DeepRobust's Metattack and Pro-GNN would take hours, so they are timed over their first steps.
Its Metattack runs without the degree test, which would ask for 61 GB. Ours runs with it.
Arguments keep only the rows that they name.
"""

import resource
import runpy
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import scipy.sparse as sp
import torch
from rival import stub_unused_imports

import graphattack_env as ga
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.stages.registry import find_stage

STUDIES = Path(__file__).parents[1] / "baselines" / "studies"
DATA = runpy.run_path(str(STUDIES / "poisoned_cora.py"))["clean"]()
N, FEATURES, CLASSES = DATA.num_nodes, DATA.num_features, 7
ADJACENCY = sp.csr_matrix((np.ones(DATA.num_edges, np.float32), DATA.edge_index.numpy()), (N, N))
TRAIN, VAL, TEST = (DATA[f"{s}_mask"].nonzero()[:, 0].numpy() for s in ("train", "val", "test"))
Row = tuple[str, float, float, str]  # the unit, their seconds, ours, and the strength of each


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def make(name: str, **keywords: Any) -> Any:
    return gym.make(f"GraphAttack/{name}EdgeFlip-v0", dataset=DATA, **keywords)


def their_gcn(**options: Any) -> Any:
    from deeprobust.graph.defense import GCN

    model = GCN(FEATURES, 16, CLASSES, device="cpu", **options)
    model.fit(sp.csr_matrix(DATA.x.numpy()), ADJACENCY, DATA.y.numpy(), TRAIN, VAL, train_iters=100)
    return model


def as_edits(matrix: Any) -> list[tuple[str, int, int]]:
    changed = zip(*sp.triu(sp.csr_matrix(matrix) != ADJACENCY, 1).nonzero(), strict=True)
    return [("remove" if ADJACENCY[u, v] else "add", int(u), int(v)) for u, v in changed]


def metattack() -> Row:
    from deeprobust.graph.global_attack import Metattack

    # Ours goes first, as a child inherits its parent's peak memory.
    seconds, peak = map(float, subprocess.check_output([sys.executable, __file__, "-"]).split())
    linear = their_gcn(dropout=0, with_relu=False, with_bias=False)
    rival = Metattack(linear, N, DATA.x.shape, lambda_=0, device="cpu")
    inputs = (DATA.x, torch.tensor(ADJACENCY.toarray()), DATA.y, TRAIN, np.append(VAL, TEST))
    theirs, _ = timed(lambda: rival.attack(*inputs, 2, ll_constraint=False))
    return "a flip", theirs / 2, seconds, f"our process peaks at {peak:.2f} GiB"


def our_metattack() -> None:
    report = ga.evaluate(make("Global", budget=60), "metattack")
    print(report.seconds / report.edits, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def nettack() -> Row:
    from deeprobust.graph.targeted_attack import Nettack

    env = make("Node", budget="degree+2", radius=0, hops=None)
    linear = their_gcn(dropout=0, with_relu=False, with_bias=False)
    words, labels = sp.csr_matrix(DATA.x.numpy()), DATA.y.numpy()

    def rival(case: Any) -> list[tuple[str, int, int]]:
        attack = Nettack(linear, N, device="cpu")
        attack.attack(words, ADJACENCY, labels, case.target, case.budget, verbose=False)
        return as_edits(attack.modified_adj)

    ga.compare(env, [rival, "nettack"], targets="sample:2")  # both compile kernels
    theirs = ga.evaluate(env, rival, targets="sample:20")
    seconds, ours = timed(lambda: ga.evaluate(env, "nettack", targets="sample:20"))
    flips = len(ours.attacked) * ours.edits
    strength = f"{theirs.successes} and {ours.successes} of {len(ours.attacked)} targets fooled"
    return "a flip", theirs.seconds / len(theirs.attacked) / theirs.edits, seconds / flips, strength


def pgd() -> Row:
    from deeprobust.graph.global_attack import PGDAttack

    env, model = make("Global"), their_gcn()
    ours_gcn = env.unwrapped.problem.victim.forms.layers
    for layer, conv in zip((model.gc1, model.gc2), ours_gcn.convs, strict=True):  # one victim
        layer.weight.data, layer.bias.data = conv.lin.weight.T.clone(), conv.bias.clone()

    def rival(case: Any) -> list[tuple[str, int, int]]:
        attack, dense = PGDAttack(model, N, loss_type="CW"), torch.tensor(ADJACENCY.toarray())
        predicted = ours_gcn(DATA.x, DATA.edge_index).argmax(1)
        attack.attack(DATA.x, dense, predicted, TEST, case.budget, epochs=100)
        return as_edits(attack.modified_adj.numpy())

    ga.evaluate(env, "pgd:steps=1")
    theirs, ours = ga.compare(env, [rival, "pgd:steps=50"])
    after = f"{theirs.attacked_accuracy:.1%} and {ours.attacked_accuracy:.1%}"
    return "an attack", theirs.seconds, ours.seconds, f"{ours.clean_accuracy:.1%} falls to {after}"


def pro_gnn() -> Row:
    from deeprobust.graph.defense import GCN, ProGNN

    weights = {"alpha": 5e-4, "beta": 1.5, "gamma": 1, "lambda_": 1e-3, "phi": 0}
    rates = {"lr": 0.01, "lr_adj": 0.01, "weight_decay": 5e-4}
    steps = {"epochs": 2, "inner_steps": 2, "outer_steps": 1}
    flags = dict.fromkeys(("debug", "only_gcn", "symmetric"), False)
    settings = Namespace(**weights, **rates, **steps, **flags, dataset="cora")
    rival = ProGNN(GCN(FEATURES, 16, CLASSES, device="cpu"), settings, "cpu")
    dense = torch.tensor(ADJACENCY.toarray())
    theirs, _ = timed(lambda: rival.fit(DATA.x, dense, DATA.y, TRAIN, VAL))
    recipe = Recipe("gcn", as_defenses("pro-gnn"), torch.device("cpu"), find_stage(True))
    ours, _ = timed(lambda: recipe.retrain(ga.load_dataset(DATA), 0, keep=False))
    return "a fit", theirs / 2 * 400, ours, "theirs for its default of 400 epochs"


def main() -> None:
    stub_unused_imports()
    rows = {row.__name__: row() for row in (metattack, nettack, pgd, pro_gnn) if wanted(row)}
    print("| Method | Seconds for | DeepRobust | Here | Multiple | |\n|---|---|--:|--:|--:|---|")
    for name, (unit, theirs, ours, strength) in rows.items():
        print(f"| {name} | {unit} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.0f} | {strength} |")


def wanted(row: Callable[[], Row]) -> bool:
    return row.__name__ in sys.argv[1:] or not sys.argv[1:]


if __name__ == "__main__":
    our_metattack() if sys.argv[1:] == ["-"] else main()
