"""What people need who bring their own agent, and the agents that ship."""

import runpy
from pathlib import Path

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TransformObservation, TransformReward
from kit import SMALL, as_data, by_degree, legal_pick, make, make_vec, small_data
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import graphattack_env as ga
from graphattack_env.agents.pretrained import FOLDER


class Greedy:
    """It follows the imitation."""

    def __init__(self, columns=18):
        self.columns, self.episodes = columns, 0

    def reset(self):
        self.episodes += 1

    def act(self, observation):
        after = observation["nodes"].reshape(-1, self.columns)[:, 17]
        return np.where(observation["action_mask"], after, np.inf).argmin()


def planted(**keywords):
    data = as_data(nx.random_regular_graph(6, 60, seed=0))
    data.x = torch.ones(60, 1)
    return make(dataset=data, victim=by_degree, edits="remove", **keywords)


def test_any_object_that_acts_is_compared():
    actor, env = Greedy(), make(radius=0, hops=None)
    chance, mine, by_class = ga.compare(env, ["random", actor, Greedy])
    assert (mine.attack, mine.knowledge, mine.queries) == ("Greedy", "black box", 1)
    assert mine.successes == by_class.successes > 2 * chance.successes > 0
    assert actor.episodes == mine.tally.before


@pytest.mark.parametrize("name", ["NodeRewire", "GlobalEdgeFlip", "LinkEdgeFlip"])
def test_an_actor_gets_more_episodes_for_more_queries(name):
    class Dice:
        rng = np.random.default_rng(0)

        def act(self, observation):
            return legal_pick(observation, self.rng)

    report = ga.evaluate(make(name, budget=1), Dice(), max_queries=3, targets="sample:12")
    assert max(case.queries for case in report.cases) == 3


def test_an_actor_that_ignores_the_mask_is_told_so():
    class Stubborn:
        def act(self, observation):
            return 10**6

    assert "not in the action_mask" in str(ga.evaluate(make(), Stubborn(), targets="sample:5"))


def test_actors_and_pretrained_go_into_a_study(tmp_path, in_process):
    (tmp_path / "mine.py").write_text(
        "class First:\n"
        "    def act(self, observation):\n"
        "        assert len(observation['nodes']) == 34 * (18 + 34)\n"
        "        return observation['action_mask'].argmax()\n"
        "agent = First()\n"
    )
    (tmp_path / "study.toml").write_text(
        'env = "NodeEdgeFlip-v0"\ndatasets = ["karate"]\nextra_columns = "features"\n'
        'attacks = ["mine.py:agent", "pretrained:max_queries=2"]\n'
    )
    cells = ga.run_study(tmp_path / "study.toml", tmp_path / "out").cells
    assert cells.status.tolist() == ["done"] * 2
    assert (cells.edits > 0).all()


@pytest.mark.parametrize("algorithm", ["rl-s2v", "rewatt", "ppo"])
def test_training_follows_a_reward_wrapper(algorithm):
    agent = ga.train(
        TransformReward(planted(), lambda reward: -3 * reward), algorithm, episodes=600, parallel=32
    )
    assert ga.evaluate(planted(), agent).successes == 0 < ga.evaluate(planted(), "random").successes


def with_one_column(env):
    """All is hidden but the mark of the target, which moves to a new column."""

    def widen(observation):
        nodes = observation["nodes"].reshape(60, -1)
        hidden = np.column_stack([np.zeros_like(nodes), nodes[:, 0]])
        return observation | {"nodes": hidden.ravel()}

    spaces = dict(env.observation_space) | {"nodes": gym.spaces.Box(-10, 10, (60 * 19,))}
    return TransformObservation(env, widen, gym.spaces.Dict(spaces))


@pytest.mark.parametrize("algorithm", ["rl-s2v", "ppo"])
def test_an_agent_trains_and_attacks_inside_an_observation_wrapper(algorithm):
    env = with_one_column(planted())
    agent = ga.train(env, algorithm, episodes=800, parallel=32)
    assert ga.evaluate(env, agent).success_rate > 0.95
    with pytest.raises(ValueError, match="observation wrapper"):
        ga.evaluate(planted(), agent)


def test_vector_wrappers_are_followed_too():
    seen = set()

    def rewards(values):
        seen.update(values.tolist())
        return values

    def observations(batch):
        seen.add(batch["sizes"].ndim)
        return batch

    envs = gym.wrappers.vector.TransformObservation(make_vec("NodeEdgeFlip", 3), observations)
    envs = gym.wrappers.vector.TransformReward(
        gym.wrappers.vector.ClipReward(envs, 0, 0.5), rewards
    )
    ga.train(envs, episodes=200)
    assert seen == {0, 0.5, 2}


def test_a_wrapper_that_changes_the_layout_is_for_actors_alone():
    class Flat:
        def act(self, observation):
            return observation[:200].argmax()

    env = gym.wrappers.FlattenObservation(make())
    assert ga.evaluate(env, Flat(), targets="sample:5").edits == 1
    with pytest.raises(ValueError, match="each key"):
        ga.train(env)


@pytest.mark.parametrize("kind", ["features", "sparse", "function"])
def test_extra_columns_follow_the_packages(kind):
    x = small_data().x.numpy()
    given = {
        "sparse": sp.coo_array(x),
        "function": lambda targets, nodes: x[nodes] + targets[:, None],
    }
    envs = make_vec("NodeEdgeFlip", 3, extra_columns=given.get(kind, kind))
    plain = make_vec("NodeEdgeFlip", 3)
    for seed in range(3):
        (observations, info), (usual, _) = envs.reset(seed=seed), plain.reset(seed=seed)
        nodes = observations["nodes"].reshape(3, 200, len(envs.columns))
        assert np.array_equal(nodes[..., :18].reshape(3, -1), usual["nodes"])
        for rows, window, target in zip(nodes, envs.call("window"), info["target"], strict=True):
            assert np.allclose(rows[: len(window), 18:], x[window] + target * (kind == "function"))
            assert not rows[len(window) :].any()


def test_an_agent_needs_the_extra_columns_that_it_trained_with():
    env = make(extra_columns=np.arange(200) * 100)
    check_env(env.unwrapped, skip_render_check=True)
    agent = ga.train(env, episodes=16, start="pretrained")
    assert ga.evaluate(env, "pretrained").cases == ga.evaluate(make(), "pretrained").cases
    with pytest.raises(ValueError, match="reads 19 columns, and the environment has 18"):
        ga.evaluate(make(), agent)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"extra_columns": np.ones(7)}, "a row for each of the 200 nodes"),
        ({"extra_columns": "x"}, "'features', an array or a function"),
        ({"extra_columns": lambda targets, nodes: nodes / 0.0 * np.nan}, "not finite"),
        ({"extra_columns": lambda targets, nodes: np.ones((5, 2))}, r"shape \(5, 2\)"),
        ({"move_rewards": True}, "feedback='scores'"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_additions_say_why(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        make(**keywords)


@pytest.mark.parametrize("name", ["NodeEdgeFlip", "NodeRewire"])
def test_move_rewards_add_the_fall_of_the_margin_for_a_query_each(name):
    keywords, rng = {"budget": 3, "feedback": "scores"}, np.random.default_rng(0)
    plain, dense = make(name, **keywords), make(name, move_rewards=True, **keywords)
    unit = plain.unwrapped.game.oracle("train").margin_unit
    for seed in range(20):
        observation, info = dense.reset(seed=seed)
        plain.reset(seed=seed)
        label, done = info["scores"].argmax(), False

        def margin(scores, label=label):
            return np.tanh((scores[label] - np.delete(scores, label).max()) / unit)

        while not done:
            pick, before = legal_pick(observation, rng), margin(info["scores"])
            observation, reward, done, _, info = dense.step(pick)
            _, usual, ended, _, outcome = plain.step(pick)
            assert reward - usual == pytest.approx(before - margin(info["scores"]), abs=1e-5)
            assert (done, info["is_success"]) == (ended, outcome["is_success"])
            assert info["queries"] == len(dense.unwrapped.edits()) // (1 + (name == "NodeRewire"))


@pytest.mark.parametrize("kind", [DummyVecEnv, pytest.param(SubprocVecEnv, marks=pytest.mark.slow)])
def test_to_agent_takes_sb3s_own_vector_environments(kind):
    def build():
        import graphattack_env  # noqa: F401

        return gym.make("GraphAttack/NodeEdgeFlip-v0", dataset="karate")

    envs = kind([build] * 2)
    try:
        model = MaskablePPO(ga.GraphPolicy, envs, n_steps=8, batch_size=16, n_epochs=1).learn(16)
        agent = model.policy.to_agent(envs)
        with pytest.raises(ValueError, match="norm_obs=False"):
            model.policy.to_agent(VecNormalize(envs, norm_obs_keys=["nodes"]))
    finally:
        envs.close()
    report = ga.evaluate(build(), agent)
    assert (report.training_queries, report.notes) == (8, [])


def test_the_example_learns(capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "agents/own_agent.py"))
    policy = example["main"](example["Settings"](dataset="sbm:nodes=200", updates=25))
    assert "own agent" in capsys.readouterr().out
    chance, learnt = ga.compare(make(radius=0, hops=None), ["random", policy])
    assert learnt.successes > 2 * chance.successes
    assert learnt.training_queries == 25 * 64


@pytest.mark.parametrize("name", SMALL)
def test_pretrained_attacks_with_no_training_query(name):
    env = make(name, feedback="scores")
    chance, shipped, best = ga.compare(env, ["random", "pretrained", "exhaustive"])
    assert (shipped.training_queries, shipped.queries) == (0, 1)
    assert shipped.successes > chance.successes or shipped.successes == best.successes


def test_pretrained_is_small_and_says_what_it_serves():
    assert 0 < sum(file.stat().st_size for file in FOLDER.rglob("*.*")) < 2_000_000
    with pytest.raises(ValueError, match=r"serves .*GraphRewire-v0.*ga\.train"):
        ga.evaluate(make("GlobalEdgeFlip"), "pretrained")


def test_fine_tuning_starts_from_an_agent_and_leaves_it_alone():
    env = make(radius=0, hops=None)
    first = ga.train(env, start="pretrained", episodes=8, learning_rate=0.0, probes=0)
    weights = first.network.embed.weight.clone()
    assert ga.evaluate(env, first).cases == ga.evaluate(env, "pretrained").cases
    second = ga.train(env, "rl-s2v", start=first, episodes=64)
    assert torch.equal(first.network.embed.weight, weights)
    assert 0 < (second.network.embed.weight - weights).abs().max() < 0.05
    with pytest.raises(ValueError, match="start must be"):
        ga.train(env, start="runs/first")
