import copy

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from kit import (
    Net,
    apply_edits,
    as_data,
    by_degree,
    fitted,
    graphs,
    is_compiled,
    legal_pick,
    make,
    make_vec,
    small_data,
    wordy_data,
)
from torch_geometric.nn import GCN

import graphattack_env as ga
from graphattack_env.attacks.random import random_flips
from graphattack_env.cli import main
from graphattack_env.core.flips import stack_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.defenses.jaccard import Jaccard
from graphattack_env.defenses.pro_gnn import shrunk, smoothness_gradient
from graphattack_env.defenses.registry import DEFENSES
from graphattack_env.defenses.soft_median import weighted_median
from graphattack_env.defenses.svd import SVD
from graphattack_env.victims.operators import EdgeOperator, mirrored
from graphattack_env.wrappers import Defended, Poisoned

QUICK = {"pa-gnn": "pa-gnn:steps=8", "pro-gnn": "pro-gnn"}
LOOSE = Net()
EVASION = [QUICK.get(name, name) for name in DEFENSES if name != "pro-gnn"]


def upper_half(x, edge_index):
    return edge_index[:, (x[edge_index, 0] > -0.5).all(dim=0)]


def descend(model, data):
    fitted(model, data)


@pytest.mark.parametrize(("poisoned", "nodes"), [(False, 140), (True, 200)])
def test_the_users_training_gets_the_labels_of_train_and_val_alone(poisoned, nodes):
    seen, data = [], small_data()

    def train(model, shown):
        seen.append(shown)
        fitted(model, shown)

    make(dataset=data, defense=train, poisoned=poisoned)
    (shown,), known = seen, data.train_mask | data.val_mask
    assert (shown.num_nodes, int(shown.test_mask.sum())) == (nodes, nodes - 140)
    assert torch.equal(shown.y >= 0, shown.train_mask | shown.val_mask)
    assert torch.equal(shown.y[shown.y >= 0], data.y[known])


@pytest.mark.parametrize(
    "defense", [*EVASION, "jaccard+edge-drop", "svd+jaccard", upper_half, descend]
)
def test_the_contract_of_every_defense(defense):
    plain = make(budget=2, split="test")
    env, rng = Defended(plain, defense), np.random.default_rng(0)
    victim, data = env.unwrapped.problem.victim, small_data()
    assert not np.allclose(victim.clean, plain.unwrapped.problem.victim.clean)
    chance, gradient = table = ga.compare(env, ["random", "gradient"], targets="sample:25")
    assert chance.clean_accuracy > 0.45
    assert gradient.successes > chance.successes
    assert (gradient.knowledge, gradient.against_defense) == ("white box", "adaptive")
    assert "MLP" in str(table)
    for case in gradient.cases:
        logits = victim.model.function(data.x, apply_edits(data.edge_index, case.edits))
        assert logits[case.target].argmax() == case.attacked_label
    for seed in range(8):
        (observation, info), done = env.reset(seed=seed), False
        while not done:
            observation, reward, done, _, _ = env.step(legal_pick(observation, rng))
        logits = victim.model.function(data.x, apply_edits(data.edge_index, env.unwrapped.edits()))
        changed = logits[info["target"]].argmax() != victim.clean[info["target"]].argmax()
        assert reward == (1 if changed else -1)


@pytest.mark.parametrize("defense", [*EVASION[:4], "pa-gnn:steps=8", descend])
def test_adversarial_training_never_sees_a_test_node(defense):
    data = small_data()
    data.x[data.test_mask] *= -1
    data.edge_index = data.edge_index[:, ~data.test_mask[data.edge_index].any(dim=0)]
    models = [
        make(
            dataset=given,
            victim="gcn" if "pa-" in str(defense) else "gcn:epochs=4",
            defense=defense,
        )
        for given in (small_data(), data)
    ]
    first, second = (env.unwrapped.problem.victim.model.digest for env in models)
    assert first == second


@pytest.mark.parametrize("data", [small_data, wordy_data])
@pytest.mark.parametrize("victim", ["gcn", "gat", lambda: GCN(32, 16, 2, 4)])
def test_jaccard_keeps_the_incremental_path(data, victim):
    victim = victim if isinstance(victim, str) else victim()
    env = make(dataset=data(), victim=victim, defense="jaccard:threshold=0.1", budget=3)
    problem, rng = env.unwrapped.problem, np.random.default_rng(0)
    assert is_compiled(problem.victim)
    flips = [random_flips(problem.threat, target, rng) for target in range(40)]
    expected = [problem.victim.everywhere(some)[target] for target, some in enumerate(flips)]
    assert np.allclose(
        problem.victim.scores(np.arange(40), stack_flips(flips)), expected, atol=1e-4
    )


def test_similarities():
    x = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]], np.float32)
    pairs = np.array([[0, 1], [2, 3], [0, 2], [1, 4], [0, 4]])
    by_jaccard, by_cosine = (Jaccard(0.4, name).edge_filter(x) for name in ("jaccard", "cosine"))
    assert by_jaccard(pairs).tolist() == [False, True, False, False, True]
    assert by_cosine(pairs).tolist() == [True, True, False, False, True]


def test_weights_of_an_earlier_revision_are_not_reused(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path))
    counts = []
    for revision in (1, 1, 2):
        monkeypatch.setattr(DEFENSES["edge-drop"], "revision", revision)
        make(victim="gcn:epochs=3", defense="edge-drop").reset()
        counts.append(len(list(tmp_path.glob("victims/*.safetensors"))))
    assert counts[0] == counts[1] < counts[2]


def test_settings_are_in_the_result_and_key_the_cache():
    data = wordy_data()
    reports = {
        text: ga.evaluate(
            make(dataset=data, defense=f"jaccard:threshold={text}"), "none", split="val"
        )
        for text in ("0.01", "0.03", "0.05", "0.1", "auto")
    }
    chosen = reports.pop("auto")
    assert reports["0.1"].setting["defense"] == "jaccard:threshold=0.1,measure=jaccard"
    assert reports["0.1"].setting["victim_hash"] != reports["0.01"].setting["victim_hash"]
    assert chosen.setting == max(reports.values(), key=lambda r: r.clean_accuracy).setting


@pytest.mark.parametrize("nodes", [40, 500])
def test_svd_is_the_best_low_rank_matrix_and_has_its_gradient(nodes):
    graph = nx.planted_partition_graph(2, nodes // 2, 16 / nodes, 1 / nodes, seed=0)
    edges, x = mirrored(torch.tensor(list(graph.edges)).T), torch.eye(nodes, dtype=torch.double)
    weight = torch.ones(graph.size(), dtype=torch.double, requires_grad=True)
    found = SVD(2).purify(x, EdgeOperator(edges, weight.repeat(2)), factored=True).sum(x)
    u, s, vh = torch.linalg.svd(torch.zeros_like(x).index_put(tuple(edges), weight.repeat(2)))
    expected = u[:, :2] * s[:2] @ vh[:2]
    assert torch.allclose(found, expected, atol=1e-6)
    ours, exact = (torch.autograd.grad(m[0].sum() + m[1, 2], weight)[0] for m in (found, expected))
    assert torch.cosine_similarity(ours, exact, dim=0) > 0.98


@settings(max_examples=40)
@given(graphs())
def test_the_weighted_median(graph):
    data, loops = as_data(graph), torch.arange(len(graph)).expand(2, -1)
    edges = torch.cat([data.edge_index, loops], dim=1)
    counts = torch.where(edges[0] == edges[1], 1, edges.sum(0) % 3)
    found = weighted_median(data.x, edges, counts.float(), len(graph))
    for v in graph:
        heard = edges[0, edges[1] == v].repeat_interleave(counts[edges[1] == v])
        assert torch.equal(found[v], data.x[heard].median(dim=0).values)


def test_pro_gnns_closed_forms():
    torch.manual_seed(0)
    s, x = torch.rand(9, 9, dtype=torch.double), torch.randn(9, 4, dtype=torch.double)
    s = (s + s.T).requires_grad_()
    even = (s + s.T) / 2
    r = (even.sum(1) + 1e-3).rsqrt()
    (expected,) = torch.autograd.grad((x.T @ (torch.eye(9) - r[:, None] * even * r) @ x).trace(), s)
    s = s.detach()
    assert torch.allclose(smoothness_gradient(s, x @ x.T, torch.empty_like(s)), expected)
    u, values, vh = torch.linalg.svd(s)
    assert torch.allclose(shrunk(s, 0.7), u * (values - 0.7).relu() @ vh)


def test_pro_gnn_needs_poisoning_in_either_order():
    env, name = make("GlobalEdgeFlip", budget=0.2), QUICK["pro-gnn"]
    for use in (lambda e: ga.evaluate(e, "random"), lambda e: e.reset()):
        with pytest.raises(Mismatch, match="would look robust"):
            use(Defended(env, name))
    orders = Poisoned(Defended(env, name), 1), Defended(Poisoned(env, 1), name)
    first, second = (ga.evaluate(order, "dice") for order in orders)
    assert first.cases == second.cases
    assert first.clean_accuracy > 0.55
    assert first.successes
    assert ga.evaluate(orders[0], "pgd:steps=2").against_defense == "transfer"


def test_pa_gnn_learns_to_look_away_from_hostile_edges():
    from graphattack_env.victims.layers import attend

    flips = ga.evaluate(make("GlobalEdgeFlip", budget=0.1, edits="add"), "metattack").cases[0]
    data, gaps = flips.to_pyg(), []
    for penalty in (0, 1):
        victim = make(defense=f"pa-gnn:steps=40,penalty={penalty}").unwrapped.problem.victim
        _, scores = attend(victim.forms.layers.convs[0], data.x, EdgeOperator(data.edge_index))
        scores = scores[: data.num_edges].mean(1)
        clean = torch.tensor(victim.dataset.graph.has_edges(data.edge_index.T.numpy()))
        gaps.append(scores[clean].mean() - scores[~clean].mean())
    assert gaps[1] > gaps[0]


def test_pa_gnn_keeps_its_penalty_only_if_that_validates_best():
    def on_validation(defense):
        report = ga.evaluate(make(defense=defense), "none", split="val")
        return report.clean_accuracy, report.setting["defense"]

    with_it, without = (on_validation(f"pa-gnn:penalty={one}") for one in (1.0, 0.0))
    assert with_it[0] != without[0]
    assert on_validation("pa-gnn") == max(with_it, without)


@pytest.mark.parametrize("defense", ["jaccard", "svd", "edge-drop", upper_half, descend])
def test_the_users_model_is_defended_and_left_alone(defense):
    model = fitted(Net(), small_data())
    before = copy.deepcopy(model.state_dict())
    env = Defended(make(dataset=small_data(), victim=model, budget=3), defense)
    chance, gradient = ga.compare(env, ["random", "gradient"], targets="sample:25")
    assert gradient.successes > chance.successes
    assert gradient.against_defense == "adaptive"
    assert model.training
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


@pytest.mark.parametrize("defense", ["jaccard", "svd", "edge-drop", lambda x, edges: edges[:, 2:]])
def test_graph_labels_can_be_defended(defense):
    env = make("GraphRewire", victim="gcn:epochs=6", defense=defense)
    victim, data = env.unwrapped.problem.victim, ga.to_pyg(env.unwrapped.problem.dataset)
    for report in ga.compare(env, ["random", "gradient"], targets="sample:10"):
        for case in report.cases:
            graph = case.to_pyg() if case.edits else data[case.target]
            label = victim.model.function(graph.x, graph.edge_index).argmax()
            assert victim.dataset.classes[label] == case.attacked_label


def test_an_attack_that_knows_the_defense_does_better_and_rows_say_which():
    env = make("GlobalEdgeFlip", dataset="sbm", defense="jaccard:threshold=0.1")
    pgd = "pgd:steps=30"
    table = ga.compare(env, [pgd, f"{pgd},transfer=true", "dice", "random"])
    assert [r.against_defense for r in table] == ["adaptive", "transfer", "transfer", "oblivious"]
    assert ga.evaluate(env, lambda case: []).against_defense == "oblivious"
    assert table[0].clean_accuracy > 0.5  # or else an attack has nothing to bring down
    assert table[0].successes > table[1].successes
    assert table.worst_case.attacked_accuracy == table[0].attacked_accuracy


def test_misleading_gradients_are_flagged():
    def stepped(x, edge_index, edge_weight=None):
        weight = torch.ones(edge_index.shape[1]) if edge_weight is None else edge_weight
        degree = torch.zeros(len(x)).index_add(0, edge_index[0], weight)
        smooth = 0.01 * degree * (torch.arange(len(x)) == 0)  # enough to pass the probe
        return torch.stack([torch.full_like(degree, 0.5), degree.round() % 2 + smooth], dim=1)

    env = make(dataset=as_data(nx.random_regular_graph(6, 60, seed=0)), victim=stepped)
    text = str(ga.compare(env, ["gradient:shortlist=1", "greedy"]))
    assert "dead gradients" in text
    assert "greedy beats gradient:shortlist=1 without gradients" in text


def test_wrappers_keep_the_stack_and_agree_with_the_keywords():
    inner = gym.wrappers.RecordEpisodeStatistics(make())
    env = Defended(Defended(inner, "jaccard"), "edge-drop")
    assert inner.unwrapped.problem.victim.defense == "none"
    env.reset(seed=0)
    assert "episode" in env.step(-1)[4]
    others = make_vec("NodeEdgeFlip", 2, defense=["jaccard", "edge-drop"]), gym.make(env.spec)
    for other in others:
        assert other.unwrapped.problem.description() == env.unwrapped.problem.description()


@pytest.mark.slow
def test_spawned_workers_with_a_defense_and_a_lambda():
    def build():
        data = as_data(nx.cycle_graph(30))
        return Defended(make(dataset=data, victim=lambda x, e: by_degree(x, e)), "jaccard")

    envs, rng = gym.vector.AsyncVectorEnv([build] * 2, context="spawn"), np.random.default_rng(0)
    masks = envs.reset(seed=0)[0]["action_mask"]
    for _ in range(2):
        assert np.array_equal(envs.call("action_masks"), masks)
        picks = [legal_pick({"action_mask": mask}, rng) for mask in masks]
        masks = envs.step(picks)[0]["action_mask"]
    assert all(len(edits) == 1 for edits in envs.call("edits"))
    envs.close()


def test_an_agent_trains_against_a_defense_from_the_command_line(tmp_path, capsys):
    main(f"train --dataset sbm:nodes=200 --defense jaccard --episodes 500 --out {tmp_path}".split())
    assert "defense jaccard" in capsys.readouterr().out
    agent = ga.load_agent(tmp_path)
    assert ga.evaluate(make(defense="jaccard"), agent).against_defense == "adaptive"
    assert ga.evaluate(make(defense="edge-drop"), agent).against_defense == "transfer"


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        ("NodeEdgeFlip", {"defense": "jacard"}, "Did you mean 'jaccard'"),
        ("NodeEdgeFlip", {"defense": "jaccard:measure=jaccard"}, "binary"),
        ("NodeEdgeFlip", {"defense": "svd:rank=0"}, "rank"),
        ("NodeEdgeFlip", {"defense": "rgcn+soft-median"}, "only one"),
        ("NodeEdgeFlip", {"defense": "rgcn", "victim": "sage"}, "model of its own"),
        ("NodeEdgeFlip", {"defense": "rgcn", "victim": by_degree}, "built-in"),
        (
            "NodeEdgeFlip",
            {"defense": "edge-drop", "victim": lambda x, e: LOOSE(x, e)},
            "torch module",
        ),
        ("NodeEdgeFlip", {"defense": "pro-gnn"}, "Poisoned"),
        ("NodeEdgeFlip", {"defense": lambda x, edges: edges[:, :0]}, "ignores the edges"),
        ("NodeEdgeFlip", {"defense": lambda x, e: e[:, torch.rand(e.shape[1]) < 0.5]}, "different"),
        ("NodeEdgeFlip", {"defense": lambda model, data: None}, "as it was"),
        ("GraphRewire", {"defense": "graph-at"}, "needs node labels"),
        ("LinkEdgeFlip", {"defense": "jaccard"}, "not links"),
    ],
)
def test_bad_defenses_say_why(name, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        make(name, **keywords)
