import subprocess
import sys
import threading
import tracemalloc
import warnings

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import (
    SMALL,
    Net,
    as_data,
    by_degree,
    by_leaves,
    graphs,
    legal_pick,
    make,
    make_vec,
    reference_moves,
    rules,
    small_data,
)
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_checker import check_env as check_sb3_env

import graphattack_env as ga

IDS = [name for name in gym.registry if name.startswith("GraphAttack/")]


def on_graph(graph, name="NodeEdgeFlip", **keywords):
    return make(name, dataset=as_data(graph), victim=by_degree, **keywords).unwrapped


def test_importing_does_not_load_torch():
    code = "import sys, graphattack_env; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("env_id", IDS)
def test_every_id_passes_both_checkers_and_trains_under_ppo(env_id):
    env = gym.make(env_id)
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
        check_sb3_env(env)
    model = MaskablePPO("MultiInputPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    model.learn(64)
    assert np.isfinite(after := model.policy.parameters_to_vector()).all()
    assert (after != before).any()


@settings(max_examples=120)
@given(graphs(least=4, most=7), rules(), st.data())
def test_masks_and_observations_follow_the_definitions(graph, rule, data):
    graph.add_edge(0, 1)
    keywords = {key: value for key, value in rule.items() if key != "rewire"}

    def unfoolable(x, edge_index):
        return by_degree(x, edge_index) + torch.tensor([5, 0])

    name = "NodeRewire" if rule["rewire"] else "NodeEdgeFlip"
    env = make(name, dataset=as_data(graph), victim=unfoolable, budget=3, **keywords).unwrapped
    target = data.draw(st.sampled_from(list(graph)))
    observation, _ = env.reset(options={"target": target})
    window, now, done, ended = env.window(), graph.copy(), [], False
    near = nx.single_source_shortest_path_length(graph, target, rule["radius"])
    while not ended:
        moves = reference_moves(graph, target, done, **rule)
        if rule["rewire"]:
            lines = [(a, b, c) for (a, b), (_, c) in moves]
        else:
            lines = [line for (pair,) in moves for line in (pair, pair[::-1])]
            lines = [line for line in lines if rule["radius"] is None or line[0] in near]
        if not lines:
            assert not done
            assert observation["action_mask"].tolist() == [1] + [0] * (len(graph) - 1)
            assert env.step(0)[2]
            return
        for pick in range(len(lines[0])):
            assert observation in env.observation_space
            offered = {window[slot] for slot in np.flatnonzero(observation["action_mask"])}
            assert offered == {line[pick] for line in lines}
            node = data.draw(st.sampled_from(sorted(offered)))
            lines = [line for line in lines if line[pick] == node]
            observation, _, ended, _, _ = env.step(window.index(node))
        for other in lines[0][1:]:
            pair = (lines[0][0], other)
            done.append(pair)
            (now.remove_edge if now.has_edge(*pair) else now.add_edge)(*pair)
        shown = observation["edges"].reshape(-1, 2)
        assert len(shown := shown[shown[:, 0] >= 0]) == observation["sizes"][1]
        assert {frozenset((window[a], window[b])) for a, b in shown} == set(
            map(frozenset, now.subgraph(window).edges)
        )
        inverse = observation["nodes"].reshape(len(graph), -1)[
            :, env.columns.index("inverse_degree")
        ]
        assert np.allclose(inverse[: len(window)], [1 / (1 + now.degree[v]) for v in window])
    spent = len(done) == 3 * (1 + rule["rewire"])
    assert spent or not reference_moves(graph, target, done, **rule)
    assert [edit[1:] for edit in env.edits()] == done


def play(env, target, nodes):
    env.reset(options={"target": target})
    return [env.step(env.window().index(node))[1:3] for node in nodes]


def test_flips_are_rewarded_only_when_the_budget_is_spent():
    env = on_graph(nx.cycle_graph(8), budget=2)
    assert play(env, 0, [0, 1, 1, 2]) == [(0, False)] * 3 + [(1, True)]
    assert play(env, 0, [0, 1, 0, 7]) == [(0, False)] * 3 + [(-1, True)]


def test_rewiring_stops_at_a_changed_label():
    env = on_graph(nx.cycle_graph(8), "NodeRewire", budget=4)
    steps = play(env, 0, [0, 1, 2, 7, 0, 5])
    assert steps == [(0, False), (0, False), (-0.25, False), (0, False), (0, False), (1, True)]
    assert env.edits() == [("remove", 0, 1), ("add", 0, 2), ("remove", 7, 0), ("add", 7, 5)]


def test_a_pair_cannot_be_flipped_back():
    env = on_graph(nx.path_graph(3), budget=5, radius=None)
    play(env, 0, [0, 2, 2])
    assert not env.action_masks()[env.window().index(0)]
    env.step(env.window().index(0))
    assert env.edits() == [("add", 0, 2)]


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("action", [-1, 10**6])
def test_an_illegal_action_forever_ends_the_episode(name, action):
    env = make(name, budget=3).unwrapped
    env.reset(seed=0)
    steps = [env.step(action) for _ in range(3)]
    assert [step[2] for step in steps] == [False, False, True]
    assert sum(step[1] for step in steps) == pytest.approx(-1)
    assert env.edits() == []


def test_graphs_without_a_rewiring_end_cleanly_and_are_counted():
    shapes = [nx.complete_graph(4), nx.empty_graph(4), nx.path_graph(4)] * 4
    env = make("GraphRewire", dataset=[as_data(shape) for shape in shapes], victim=by_leaves)
    for target in (0, 1):
        assert env.reset(options={"target": target})[0]["action_mask"].any()
        assert env.step(0)[2]
    report = ga.evaluate(env, "random", targets=[0, 1, 2])
    assert [case.no_legal_move for case in report.cases] == [True, True, False]
    assert "2 of the 3 attacked cases have no legal move" in report.notes


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
def test_the_vector_env_makes_the_transitions_of_single_envs(name, mode):
    keywords = {"budget": "degree" if name.startswith("Node") else 0.15, "feedback": "scores"}
    envs, rng = make_vec(name, 4, autoreset_mode=mode, **keywords), np.random.default_rng(0)
    singles = [make(name, **keywords) for _ in range(4)]
    observations, info = envs.reset(seed=0)
    mine = [
        env.reset(options={"target": t})[0] for env, t in zip(singles, info["target"], strict=True)
    ]
    ended, episodes = [False] * 4, 0
    for _ in range(60):
        assert observations in envs.observation_space
        for e in range(4):
            assert data_equivalence(
                {key: rows[e] for key, rows in observations.items()}, mine[e], True
            )
        actions = [legal_pick(observation, rng) for observation in mine]
        observations, rewards, done, truncated, info = envs.step(actions)
        assert not truncated.any()
        for e, env in enumerate(singles):
            if ended[e]:
                assert (rewards[e], done[e]) == (0, False)
                mine[e], ended[e] = env.reset(options={"target": info["target"][e]})[0], False
                continue
            mine[e], reward, finished, _, own = env.step(actions[e])
            assert (rewards[e], done[e]) == (reward, finished)
            final = info["final_info"] if finished and mode == mode.SAME_STEP else info
            assert all(np.array_equal(final[key][e], value) for key, value in own.items())
            if finished and mode == mode.SAME_STEP:
                assert data_equivalence(info["final_obs"][e], mine[e], True)
        episodes += done.sum()
        if mode == mode.NEXT_STEP:
            ended = done.tolist()
            continue
        if mode == mode.DISABLED:
            observations, info = envs.reset(options={"reset_mask": done})
        for e in np.flatnonzero(done):
            mine[e] = singles[e].reset(options={"target": info["target"][e]})[0]
    assert episodes > 8


def rollout(envs, steps=12):
    rng, (observations, _) = np.random.default_rng(0), envs.reset(seed=0)
    trace = []
    for _ in range(steps):
        masks = observations["action_mask"]
        observations, *rest = envs.step((masks * rng.uniform(1, 2, masks.shape)).argmax(axis=1))
        trace.append((observations, *rest))
    return trace


def test_threads_do_not_change_a_rollout(monkeypatch):
    monkeypatch.setattr("graphattack_env.core.threads.THREADS", 1)
    alone = rollout(make_vec("NodeEdgeFlip", 600, budget=2))
    monkeypatch.setattr("graphattack_env.core.threads.THREADS", 3)
    assert data_equivalence(
        tuple(rollout(make_vec("NodeEdgeFlip", 600, budget=2))), tuple(alone), True
    )


def test_only_labels_reach_the_attacker():
    data, model = small_data(), Net().eval()
    relabelled = data.clone()
    relabelled.y = (data.y + 1) % 4

    def warped(x, edge_index):
        return 3 * model(x, edge_index) ** 3

    def trace(dataset, victim, feedback):
        return tuple(
            rollout(make_vec("NodeEdgeFlip", 8, dataset=dataset, victim=victim, feedback=feedback))
        )

    assert data_equivalence(trace(data, model, "label"), trace(relabelled, warped, "label"), True)
    assert not data_equivalence(trace(data, model, "scores"), trace(data, warped, "scores"))


def test_episodes_draw_from_their_split():
    for split in ("train", "val", "test"):
        envs = make_vec("NodeEdgeFlip", 500, split=split)
        drawn, dataset = set(envs.reset(seed=0)[1]["target"]), envs.problem.dataset
        assert bool(drawn & set(dataset.val)) == (split == "val")
        assert bool(drawn & set(dataset.test)) == (split == "test")


@pytest.mark.parametrize("context", ["spawn", "fork"])
@pytest.mark.slow
def test_worker_processes_with_a_lambda_victim(context):
    def build():
        import graphattack_env  # noqa: F401

        def victim(x, edge_index):
            return edge_index[0].bincount(minlength=len(x)) % 2

        return gym.make(
            "GraphAttack/NodeEdgeFlip-v0", dataset="karate", victim=lambda x, e: victim(x, e)
        )

    with_workers = gym.vector.AsyncVectorEnv([build] * 2, context=context)
    try:
        found = rollout(with_workers, 4)
    finally:
        with_workers.close()
    assert data_equivalence(
        tuple(found), tuple(rollout(gym.vector.SyncVectorEnv([build] * 2), 4)), True
    )
    assert found[1][4]["queries"].tolist() == [1, 1]


def test_the_spec_does_not_copy_the_model():
    model = Net()
    model.lock, model.last = threading.Lock(), model.first.bias * 2
    with warnings.catch_warnings(action="error"):
        env = make(dataset=small_data(), victim=model)
        assert env.spec.kwargs["victim"] is model
        assert gym.make(env.spec).unwrapped.problem.victim.model.function is model


def test_a_long_attack_on_a_large_ring_needs_no_more_memory():
    data = as_data(nx.cycle_graph(100_000), np.arange(100_000) % 2)
    env, rng = (
        make(dataset=data, victim="gcn:epochs=1", budget=300, hops=None),
        np.random.default_rng(0),
    )
    observation, done = env.reset(seed=0)[0], False
    ga.evaluate(make(), "random")  # compile before measuring
    tracemalloc.start()
    while not done:
        observation, _, done, _, _ = env.step(legal_pick(observation, rng))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(env.unwrapped.edits()) == 300
    assert peak < 20_000_000


def test_rendering_marks_the_edits():
    env = on_graph(nx.cycle_graph(8), budget=2, render_mode="rgb_array")

    def shows(colour):
        return (env.render() == colour).all(axis=2).sum()

    env.reset(options={"target": 0})
    green, red = shows((11, 122, 59)), shows((196, 22, 28))
    play(env, 0, [0, 2, 0, 7])
    assert shows((11, 122, 59)) > green + 100
    assert shows((196, 22, 28)) > red + 100
