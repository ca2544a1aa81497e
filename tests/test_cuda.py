"""Victims, defenses and agents on a GPU. Where there is none, all of these are skipped."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from kit import OTHERS, SMALL, Net, apply_edits, fitted, make, small_data
from layers import GRAPH_WIDE, LOCAL, Stack
from torch_geometric import seed_everything
from torch_geometric.transforms import RandomLinkSplit

import graphattack_env as ga
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.defenses.registry import DEFENSES

GPU = "cuda"
LAYERS = LOCAL | GRAPH_WIDE
VICTIMS = ["gcn", "sage", "gin", "gat", "s2v", "fastgcn"]
EVASION = [name.replace("pa-gnn", "pa-gnn:steps=8") for name in DEFENSES if name != "pro-gnn"]
TRAINED = [{"victim": name} for name in VICTIMS] + [{"defense": name} for name in EVASION]

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore:Sparse", "ignore:Converting sparse"),
]


def victim_of(env):
    return env.unwrapped.problem.victim


def is_on_gpu(env):
    return victim_of(env).model.x.device.type == GPU


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_built_in_victim_trains_and_falls(victim):
    env = make(victim=victim, device=GPU)
    chance, gradient, best = ga.compare(env, ["random", "gradient", "exhaustive"])
    assert is_on_gpu(env)
    assert chance.successes < gradient.successes <= best.successes


@pytest.mark.parametrize("keywords", TRAINED, ids=lambda keywords: " ".join(keywords.values()))
def test_training_is_as_good_as_on_the_cpu(keywords):
    """Each device draws other dropout masks, so the weights differ."""
    here, there = (
        ga.evaluate(make(dataset="sbm", device=device, **keywords), "none").clean_accuracy
        for device in ("cpu", GPU)
    )
    assert there == pytest.approx(here, abs=0.05)


@pytest.mark.parametrize("name", [*SMALL, *OTHERS])
def test_every_environment(name):
    env = make(name, device=GPU)
    by_slopes = "inject-gradient" if "Inject" in name else "gradient"
    chance, gradient, auto = ga.compare(env, ["random", by_slopes, "auto"])
    assert auto.attacked_accuracy <= min(chance.attacked_accuracy, gradient.attacked_accuracy)
    assert auto.attacked_accuracy < auto.clean_accuracy


@pytest.mark.parametrize("victim", ["gts", "ganf", "dag-gnn"])
def test_a_victim_that_learns_its_graph(victim):
    env = gym.make("GraphAttack/SeriesEdgeFlip-v0", victim=victim, device=GPU)
    chance, gradient, best = ga.compare(env, ["random", "gradient", "exhaustive"])
    assert chance.successes < gradient.successes <= best.successes


@pytest.mark.parametrize("attack", [name for name in ATTACKS if name != "metattack"])
def test_an_attack_does_to_a_model_on_the_gpu_what_it_does_on_the_cpu(attack):
    data, name = small_data(), "NodeInject" if attack == "inject-gradient" else "NodeEdgeFlip"
    model = fitted(Net(), data)
    here, there = (
        ga.evaluate(make(name, dataset=data, victim=one, budget=2), attack, targets="sample:15")
        for one in (model, copy.deepcopy(model).to(GPU))
    )
    assert here.clean_accuracy == there.clean_accuracy
    assert abs(here.successes - there.successes) <= (2 if attack in ("pgd", "prbcd") else 0)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_hand_written_model_is_as_fast_and_as_exact_as_on_the_cpu(layer):
    data = ga.to_pyg(ga.load_dataset("sbm:nodes=200,classes=3"))
    torch.manual_seed(0)
    model = fitted(Stack([LAYERS[layer](), LAYERS[layer]()], features=32), data)
    moved = copy.deepcopy(model).to(GPU)
    here, there = (make(dataset=data, victim=one, edits="remove") for one in (model, moved))
    assert type(victim_of(there).backend) is type(victim_of(here).backend)
    np.testing.assert_allclose(victim_of(there).clean, victim_of(here).clean, atol=1e-3)
    for attack in ("exhaustive", "gradient"):
        expected, found = (ga.evaluate(env, attack, targets="sample:15") for env in (here, there))
        assert (found.knowledge, found.successes) == (expected.knowledge, expected.successes)


def test_static_links():
    seed_everything(0)
    _, _, data = RandomLinkSplit(0.05, 0.05, is_undirected=True)(small_data())
    env = make("LinkEdgeFlip", dataset=data, victim="gcn", device=GPU)
    chance, gradient = ga.compare(env, ["random", "gradient"], targets="sample:20")
    assert chance.successes < gradient.successes


@pytest.mark.parametrize("defense", EVASION)
@pytest.mark.parametrize("name", ["NodeEdgeFlip", "GlobalEdgeFlip"])
def test_a_defense_trains_and_is_attacked(defense, name):
    env = make(name, defense=defense, device=GPU)
    chance, auto = ga.compare(env, ["random", "auto"])
    assert is_on_gpu(env)
    assert auto.attacked_accuracy < chance.attacked_accuracy


@pytest.mark.parametrize("defense", [None, "pro-gnn:epochs=40"])
def test_poisoning(defense):
    env = make("GlobalEdgeFlip", budget=0.2, defense=defense, poisoned=1, device=GPU)
    report = ga.evaluate(env, "metattack")
    assert is_on_gpu(env)
    assert report.attacked_accuracy < report.clean_accuracy


def test_the_users_class_is_trained_there_with_the_users_defense():
    seen = []

    def train(model, data):
        seen.append((data.x.device.type, next(model.parameters()).device.type))
        fitted(model, data)

    env = make(dataset=small_data(), victim=lambda data: Net(), defense=train, device=GPU)
    assert seen == [(GPU, GPU)]
    assert ga.evaluate(env, "gradient").successes > 0


def test_an_audit_of_a_graph_and_a_model_that_are_both_there(tmp_path):
    data = small_data().to(GPU)
    model = fitted(Net().to(GPU), data).eval()
    audit = ga.audit(data, model, budgets=[1, 2], targets="sample:20")
    audit.save(tmp_path / "audit")
    broken = [case for case in audit["direct", 2].cases if case.verdict == "broken"]
    assert broken
    for case in broken:
        logits = model(data.x, apply_edits(data.edge_index, case.edits).to(GPU))
        assert logits[case.target].argmax() != data.y[case.target]


@pytest.mark.parametrize("algorithm", ["rl-s2v", "rewatt", "ppo"])
@pytest.mark.parametrize("name", ["NodeEdgeFlip", "GraphRewire"])
def test_an_agent_that_trained_there_plays_alike_on_the_cpu(algorithm, name, tmp_path):
    env = make(name, device=GPU)
    agent = ga.train(env, algorithm, episodes=1500, device=GPU)
    assert agent.device.type == GPU
    agent.save(tmp_path / "agent")
    there, here = (ga.evaluate(env, one) for one in (agent, ga.load_agent(tmp_path / "agent")))
    assert abs(there.successes - here.successes) <= 1


@pytest.mark.parametrize("victim", ["gcn", "gat"])
def test_a_seed_fixes_the_victim(victim, tmp_path, monkeypatch):
    outputs = []
    for cache in ("first", "second"):
        monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path / cache))
        outputs.append(victim_of(make(victim=victim, device=GPU)).clean)
    np.testing.assert_allclose(*outputs, atol=1e-2)
