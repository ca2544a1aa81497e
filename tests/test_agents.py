import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from kit import FLIP_ALGORITHMS, SMALL, as_data, by_degree, by_leaves, make, make_vec
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphattack_env as ga
from graphattack_env.agents.encoder import ILLEGAL, Encoder
from graphattack_env.agents.rl_s2v import RLS2V
from graphattack_env.agents.states import collate, unpad
from graphattack_env.threats.oracle import Oracle

STORED = Path(__file__).parent / "stored"


def planted(name="NodeEdgeFlip", nodes=150, **keywords):
    """Only an edit at the target itself changes its label, and few legal edits are there."""
    data = as_data(nx.random_regular_graph(6, nodes, seed=0))
    data.x = torch.ones(nodes, 1)
    return make(name, dataset=data, victim=by_degree, **keywords)


@pytest.fixture(scope="module")
def agent():
    return ga.train(make(), episodes=2000)


@pytest.mark.parametrize("algorithm", FLIP_ALGORITHMS)
@pytest.mark.parametrize(
    "name", ["NodeEdgeFlip", pytest.param("NodeRewire", marks=pytest.mark.slow)]
)
def test_each_algorithm_learns_a_planted_task_and_keeps_it_on_a_larger_graph(algorithm, name):
    keywords = {"edits": "remove"} if name == "NodeEdgeFlip" else {"window": 48}
    trained = ga.train(
        planted(name, **keywords),
        algorithm,
        episodes=3000 if algorithm in ("rl-s2v", "rewatt") else 9000,
    )
    chance, learnt = ga.compare(planted(name, 400, **keywords), ["random", trained])
    assert chance.success_rate < 0.3
    assert learnt.success_rate > 0.95
    assert learnt.queries == 1


@pytest.mark.parametrize("algorithm", ["rl-s2v", "rewatt", "ppo"])
@pytest.mark.parametrize("name", SMALL)
def test_training_repeats_for_a_seed_and_spares_the_global_generators(algorithm, name):
    env = make(name, budget=2)
    states = torch.get_rng_state(), np.random.get_state()[1]  # noqa: NPY002
    runs = [ga.train(env, algorithm, seed=seed, episodes=40, parallel=8) for seed in (0, 0, 1)]
    first, again, other = (
        torch.nn.utils.parameters_to_vector(run.network.parameters()) for run in runs
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(states[0], torch.get_rng_state())
    assert np.array_equal(states[1], np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("algorithm", ["rl-s2v", "ppo"])
def test_training_queries_are_counted_and_never_about_a_test_case(algorithm, monkeypatch):
    env, asked, ask = make(), [], Oracle._ask
    monkeypatch.setattr(Oracle, "_ask", lambda self, t, b: asked.extend(t) or ask(self, t, b))
    assert ga.train(env, algorithm, episodes=600).training_queries == len(asked)
    assert not set(asked) & set(env.unwrapped.problem.dataset.test)


@pytest.mark.parametrize("algorithm", ["rl-s2v", "rewatt", "ppo"])
def test_the_loss_is_finite_with_one_legal_slot_and_edgeless_graphs(algorithm, tmp_path):
    lone = nx.empty_graph(3000)
    lone.add_edge(0, 1)
    graphs = [as_data(shape) for shape in [lone, nx.empty_graph(2), nx.path_graph(3)] * 4]
    env = make("GraphEdgeFlip", dataset=graphs, victim=by_leaves, edits="remove", window=3000)
    ga.train(env, algorithm, episodes=12, parallel=3, out=tmp_path)
    assert np.isfinite(pd.read_csv(tmp_path / "progress.csv").loss).all()


@pytest.mark.parametrize("budget", [1, 2])
def test_more_queries_buy_distinct_attempts(agent, budget, monkeypatch):
    env, asked, ask = make(budget=budget), [], Oracle._ask

    def spy(self, targets, batch):
        asked.append((targets[0], frozenset(map(frozenset, batch[0, :, :2].tolist()))))
        return ask(self, targets, batch)

    few = ga.evaluate(env, agent, max_queries=1)
    monkeypatch.setattr(Oracle, "_ask", spy)
    many = ga.evaluate(env, agent, max_queries=8)
    assert len(set(asked)) == len(asked) == sum(case.queries for case in many.cases)
    assert many.successes > few.successes
    assert max(case.queries for case in many.cases) == 8
    assert min(case.queries for case in many.cases if case.fooled) == 1
    assert ga.evaluate(env, agent, max_queries=0).queries == 0


def test_with_enough_queries_an_agent_reaches_the_optimum(agent):
    mine, best = ga.compare(make(edits="remove"), [agent, "exhaustive"], max_queries=100)
    assert [case.fooled for case in mine.cases] == [case.fooled for case in best.cases]


@pytest.mark.parametrize(("directed", "edge"), [(False, {0, 1}), (True, {1, 2})])
def test_the_score_of_a_forced_pick_counts_only_for_an_undirected_flip(
    agent, directed, edge, monkeypatch
):
    """Node 0 has one edge, so the pick after it is forced. The others prefer high degrees."""

    def scores(_, observations, live):
        is_legal = torch.as_tensor(observations["action_mask"][live] > 0)
        rows = torch.as_tensor(observations["nodes"][live]).reshape(*is_legal.shape, -1)
        degrees = rows[..., env.unwrapped.columns.index("log_degree")]
        is_forced = is_legal.sum(dim=1, keepdim=True) == 1
        return torch.where(is_legal, torch.where(is_forced, 100.0, degrees), ILLEGAL)

    data = as_data(nx.Graph([(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)]))
    env = make(dataset=data, victim=by_degree, edits="remove", directed=directed)
    monkeypatch.setattr(type(agent), "scores", scores)
    ((_, *ends),) = ga.evaluate(env, agent, targets=[1]).cases[0].edits
    assert set(ends) == edge


def test_an_agent_acts_in_an_ordinary_loop(agent):
    env, envs = make(), make_vec("NodeEdgeFlip", 3)
    observation, done = env.reset(seed=0)[0], False
    while not done:
        observation, _, done, _, _ = env.step(agent.act(observation))
    assert len(env.unwrapped.edits()) == 1
    observations, _ = envs.reset(seed=0)
    assert observations["action_mask"][range(3), agent.act(observations)].all()


def test_reports_tell_of_transfer_seen_cases_and_narrow_windows(agent):
    assert ga.evaluate(make(), agent).notes == []
    assert "transferred" in ga.evaluate(make(dataset="karate", victim="sage"), agent).notes[0]
    assert "trained on" in ga.evaluate(make(), agent, split="train").notes[-1]
    narrow = make(window=6)
    assert ga.evaluate(narrow, agent).window_hid_move > 10
    assert ga.evaluate(narrow, "exhaustive").cases == ga.evaluate(make(), "exhaustive").cases
    for misfit in (make("NodeRewire"), make(feedback="scores")):
        with pytest.raises(ValueError, match="trained"):
            ga.evaluate(misfit, agent)


def test_saving_and_loading(agent, tmp_path):
    ga.train(make(), episodes=64).save(tmp_path)
    agent.save(tmp_path)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".safetensors"]
    assert ga.evaluate(make(), ga.load_agent(tmp_path)).cases == ga.evaluate(make(), agent).cases
    with pytest.raises(FileExistsError, match="saved agent"):
        ga.train(make(), out=tmp_path)


def test_an_agent_of_format_1_still_attacks():
    assert ga.evaluate(planted(edits="remove"), ga.load_agent(STORED / "agent-1")).success_rate == 1


def test_an_agent_of_format_1_for_graphs_scores_connected_ones_as_it_did(tmp_path):
    env, old = make("GraphRewire"), ga.load_agent(STORED / "agent-1")
    (file,) = (STORED / "agent-1").glob("*.safetensors")
    network = Encoder(16, **{name: old.settings[name] for name in ("width", "layers")})
    network.load_state_dict(safetensors.torch.load_file(file))
    manifest = shutil.copytree(STORED / "agent-1", tmp_path / "agent") / "agent.json"
    manifest.write_text(manifest.read_text().replace("NodeEdgeFlip", "GraphRewire"))

    (state,) = unpad({k: v[None] for k, v in env.reset(seed=0)[0].items()}, [0])
    as_it_was = state._replace(nodes=np.insert(state.nodes, 12, 1, axis=1))  # `component_share`
    scores, _ = ga.load_agent(manifest).network(collate([state], "cpu"))
    assert torch.allclose(scores, network(collate([as_it_was], "cpu"))[0], atol=1e-5)


@pytest.mark.parametrize("name", ["GraphEdgeFlip", "GraphRewire"])
def test_the_teacher_pays_for_the_rewards_of_other_picks(name):
    envs, rng = make_vec(name, 32, budget=2, autoreset_mode="Disabled"), np.random.default_rng(0)
    (observation, _), episodes, checked = envs.reset(seed=0), envs.episodes, []
    while not episodes.buffers.done.all():
        picks = (
            observation["action_mask"] * rng.uniform(1, 2, observation["action_mask"].shape)
        ).argmax(axis=1)
        last = np.flatnonzero(episodes.at_last_pick() & ~episodes.buffers.done)
        before = episodes.oracle.queries.sum()
        told = episodes.try_last_picks(last, picks[last]) if len(last) else []
        assert episodes.oracle.queries.sum() == before + len(last)
        observation, rewards, done, _, _ = envs.step(picks)
        assert rewards[last].tolist() == list(told)
        assert done[last].all()
        checked += list(told)
    assert len(set(checked)) == 2


def test_bad_agent_files_say_why(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"agent\.json"):
        ga.load_agent(tmp_path)
    folder = shutil.copytree(STORED / "agent-1", tmp_path / "agent")
    (weights,) = folder.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    with pytest.raises(ValueError, match="damaged"):
        ga.load_agent(folder)
    manifest = folder / "agent.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        ga.load_agent(folder)


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path, monkeypatch):
    rounds, play = [], RLS2V.round

    def counted(self, progress, rng):
        rounds.append(progress)
        if len(rounds) == 13:
            raise KeyboardInterrupt
        return play(self, progress, rng)

    monkeypatch.setattr(RLS2V, "round", counted)
    with pytest.raises(KeyboardInterrupt):
        ga.train(make(), episodes=2560, out=tmp_path)
    ga.train(make(), episodes=2560, out=tmp_path)
    ga.train(make(), episodes=2560, out=tmp_path)
    assert rounds == [i / 20 for i in [*range(13), *range(12, 20)]]
    steps = list(range(128, 2561, 128))
    assert pd.read_csv(tmp_path / "progress.csv").episodes.tolist() == steps
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("val_success")] == steps
    with pytest.raises(FileExistsError, match="seed = 0, not 1"):
        ga.train(make(), episodes=2560, out=tmp_path, seed=1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"algorithm": "rls2v"}, "Did you mean 'rl-s2v'"),
        ({"episode": 5}, "Did you mean 'episodes'"),
        ({"episodes": 0}, "at least 1"),
        ({"beam": 0}, "at least 1"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_say_why(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ga.train(make(), **call)
