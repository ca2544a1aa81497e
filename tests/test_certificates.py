"""No certified case can be broken, and the bounds do spare work."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from kit import Net, as_data, make, small_data, wordy_data
from torch_geometric.nn import GCN, GIN, GraphSAGE

import graphattack_env as ga
from graphattack_env.attacks import auto
from graphattack_env.attacks.exhaustive import all_perturbations
from graphattack_env.attacks.steps import Bound
from graphattack_env.certificates.bounds import Scratch
from graphattack_env.certificates.verifier import Verifier
from graphattack_env.core.flips import no_flips
from graphattack_env.victims.builtin.architectures import Architecture

FAMILIES = ["gcn", "sage", "gin"]
STOCK = dict(zip(FAMILIES, [GCN, GraphSAGE, GIN], strict=True))


@pytest.fixture
def bounds_alone(monkeypatch):
    """`auto` with no other step, so that no attack can hide a false proof."""
    monkeypatch.setattr(auto, "FOR_ONE_CASE", [Bound(share=1)])


@pytest.fixture
def first_bounds(monkeypatch):
    """Gives the upper bounds of a case before any branching, on each rival's lead."""
    used, sized = [], Scratch.sized
    monkeypatch.setattr(Scratch, "sized", lambda *sizes: used.append(sized(*sizes)) or used[-1])

    def find(problem, target):
        flips = problem.threat.candidates(target, no_flips())[:, 0]
        verifier = Verifier.of(problem.victim, problem.goal)
        verifier.verify(target, flips, int(problem.threat.budgets[target]), most_work=1)
        return used.pop().outputs[: 2 * (problem.victim.clean.shape[1] - 1) : 2]

    return find


def small_graphs(count, seed):
    """Sparse and dense ones, some with lone nodes."""
    rng = np.random.default_rng(seed)
    return [nx.gnp_random_graph(rng.integers(3, 8), rng.random() ** 1.5, rng) for _ in range(count)]


def shaken(model, seed):
    """With biases, and with weights large enough for the edges to matter."""
    torch.manual_seed(seed)
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.normal_(0, 0.2 if tensor.ndim == 1 else 0.7)
    return model.eval()


def node_case(family, layers, seed, **threat):
    """Many small graphs as one, with the first node of each as a target."""
    graphs = small_graphs(120, seed)
    model = shaken(STOCK[family](3, 5, layers, 3, act=["relu", "elu"][seed % 2]), seed)
    env = make(
        dataset=as_data(nx.disjoint_union_all(graphs)), victim=model, radius=1 + seed % 2, **threat
    )
    return env, np.cumsum([0, *map(len, graphs[:-1])]).tolist()


def graph_case(family, pool, seed, **threat):
    graphs = [as_data(graph) for graph in small_graphs(120, seed)]
    network = Architecture(family, layers=1 + seed % 2, width=5, pool=pool).network(
        3, 3, pools=True
    )
    env = make("GraphEdgeFlip", dataset=graphs, victim=shaken(network, seed), **threat)
    return env, list(range(len(graphs)))


THREATS = [
    {"edits": "remove", "budget": 3},
    {"edits": "both", "budget": 2, "hops": 3},
    {"edits": "add", "budget": 3, "hops": 2},
]
SHAPES = [(node_case, layers) for layers in (1, 2, 3)]
SHAPES += [(graph_case, pool) for pool in ("sum", "mean", "max")]


def leads(logits, label):
    return np.delete(logits - logits[:, [label]], label, axis=1)


@pytest.mark.parametrize("seed", range(18))
def test_bounds_hold_and_verdicts_equal_exhaustive_on_small_graphs(
    seed, bounds_alone, first_bounds
):
    """2,160 graphs in all."""
    family, (build, shape) = FAMILIES[seed % 3], SHAPES[seed // 3]
    env, targets = build(family, shape, seed, **THREATS[(seed + seed // 3) % 3])
    problem = env.unwrapped.problem
    for target in targets[:40]:
        batches = [no_flips()[None], *all_perturbations(problem.threat, target)]
        logits = np.vstack([problem.victim.scores(np.full(len(b), target), b) for b in batches])
        worst = leads(logits, problem.predictions[target]).max(axis=0)
        assert (first_bounds(problem, target) >= worst).all()

    bounded, exact = ga.compare(env, ["auto", "exhaustive"], targets=targets)
    pairs = Counter((a.verdict, b.verdict) for a, b in zip(bounded.cases, exact.cases, strict=True))
    assert pairs["certified", "broken"] == 0
    assert pairs["certified", "certified"] + pairs["broken", "broken"] >= 118


def test_the_bounds_cover_the_rounding_of_the_plain_model(first_bounds):
    data, model = as_data(nx.path_graph(30), features=40), shaken(GraphSAGE(40, 5, 2, 3), 0)
    data.x += 100  # which the weights cancel, so that float32 loses some of its digits
    for linear in (model.convs[0].lin_l, model.convs[0].lin_r):
        linear.weight.data -= linear.weight.data.mean(dim=1, keepdim=True)
    problem = make(dataset=data, victim=model, budget=0).unwrapped.problem
    logits = model(data.x, data.edge_index).detach().numpy()
    for node in range(30):
        assert (first_bounds(problem, node) >= leads(logits[[node]], logits[node].argmax())).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_bounds_certify_far_beyond_any_exhaustive_search(family, bounds_alone):
    clique = nx.complete_graph(40)
    data = as_data(nx.disjoint_union(clique, clique), y=[0] * 40 + [1] * 40, features=2)
    data.x = torch.eye(2)[data.y] + data.x / 20
    env = make(dataset=ga.load_dataset(data), victim=family, edits="remove", budget=6)
    report = ga.evaluate(env, "auto", targets="sample:3")
    assert (report.certified_accuracy, report.exact) == (1, True)


def valued(kind):
    data = small_data()
    columns = torch.nn.functional.one_hot(data.y).float()
    data.y = {"two": data.y % 2, "labels": columns[:, :2], "values": columns[:, 0] + 0.5}[kind]
    return data


def without_leaves(graph):
    return graph.edge_index[0].bincount(minlength=len(graph.x))[::2].count_nonzero() >= 97


@pytest.mark.parametrize(
    ("data", "keywords"),
    [
        (small_data, {"goal": "class:1"}),
        (lambda: valued("two"), {"threshold": 0.8}),
        (lambda: valued("labels"), {}),
        (lambda: valued("values"), {"goal": "error:0.2"}),
        (wordy_data, {"defense": "jaccard:threshold=0.1", "edits": "both", "radius": 0}),
        (small_data, {"controlled": range(0, 200, 3)}),
        (small_data, {"allow": without_leaves, "radius": 0}),
    ],
    ids=["class", "threshold", "labels", "values", "jaccard", "controlled", "allow"],
)
def test_bounds_serve_each_goal_and_threat(data, keywords, bounds_alone):
    env = make(dataset=data(), **{"edits": "remove", "budget": 2} | keywords)
    bounded, exact = ga.compare(env, ["auto", "exhaustive"], targets="sample:40")
    pairs = Counter((a.verdict, b.verdict) for a, b in zip(bounded.cases, exact.cases, strict=True))
    assert pairs["certified", "broken"] == 0 < exact.successes
    assert pairs["certified", "certified"] >= 0.8 * exact.tally.after > 0


def test_a_case_that_runs_out_of_work_is_unknown(monkeypatch):
    monkeypatch.setattr(auto, "FOR_ONE_CASE", [Bound(share=1e-9)])
    report = ga.evaluate(make(budget=3), "auto", targets="sample:20")
    assert not report.exact
    assert "unknown" in {case.verdict for case in report.cases}
    assert report.certified_accuracy < report.attacked_accuracy


def hooked(model):
    model.convs[1].register_propagate_forward_hook(lambda _, inputs, out: out.clamp(max=1e9))
    return model


@pytest.mark.parametrize(
    "keywords",
    [
        {"victim": "gat"},
        {"victim": Net()},
        {"victim": hooked(GraphSAGE(32, 8, 2, 4))},
        {"victim": GCN(32, 8, 2, 4).bfloat16()},
        {"defense": "svd:rank=5"},
        {"feature_flips": True, "dataset": wordy_data()},
    ],
    ids=["attention", "your own", "a hook", "half precision", "svd", "feature flips"],
)
def test_what_the_bounds_do_not_cover_gets_no_certificate(keywords, bounds_alone):
    report = ga.evaluate(make(**{"dataset": small_data()} | keywords), "auto", targets="sample:9")
    assert report.certified_accuracy == 0 < report.attacked_accuracy


@pytest.mark.parametrize(
    ("family", "edits"), [*itertools.product(FAMILIES[:2], ["remove", "both"])]
)
def test_on_cora_the_attacks_break_no_certified_case(data_folder, monkeypatch, family, edits):
    env = make(dataset="cora", victim=family, edits=edits, budget=3)
    attacked = ga.evaluate(env, "auto:exhaustive=false", targets="sample:30")
    monkeypatch.setattr(auto, "FOR_ONE_CASE", [Bound(share=0.1)])
    bounded = ga.evaluate(env, "auto", targets="sample:30")
    assert not any(
        a.fooled and b.certified for a, b in zip(attacked.cases, bounded.cases, strict=True)
    )
    assert attacked.attacked_accuracy - 0.15 < bounded.certified_accuracy > 0
