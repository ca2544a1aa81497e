"""The environments against Gymnasium's own vector environments, specs and wrappers."""

import threading
from pathlib import Path

import gymnasium as gym
import kit
import networkx as nx
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from kit import OTHERS, SMALL, by_degree, make, make_vec
from stable_baselines3.common.monitor import Monitor

import graphattack_env as ga
from graphattack_env.wrappers import Defended, Poisoned

NODE = "NodeEdgeFlip"


def first_picks(observations):
    return observations["action_mask"].argmax(axis=1)


def assert_same_info(ours, theirs):
    """Under the masks, outside which Gymnasium leaves zeros."""
    assert ours.keys() == theirs.keys()
    for key in (key for key in ours if not key.startswith("_")):
        mask = ours[f"_{key}"]
        assert np.array_equal(mask, theirs[f"_{key}"])
        if key == "final_info":
            assert_same_info(ours[key], theirs[key])
        else:
            assert data_equivalence(tuple(ours[key][mask]), tuple(theirs[key][mask]), True)


@pytest.mark.parametrize("limit", [None, 3, 4])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_list_of_seeds_and_a_step_limit_work_as_in_sync_vector_env(mode, limit):
    keywords = {"budget": "degree", "max_episode_steps": limit}
    ours = make_vec(NODE, 4, autoreset_mode=mode, **keywords)
    theirs = gym.vector.SyncVectorEnv([lambda: make(**keywords)] * 4, autoreset_mode=mode)

    def assert_same(mine, other):
        assert data_equivalence(mine[:-1], other[:-1], True)
        assert_same_info(mine[-1], other[-1])
        return mine

    def reset(seed, mask):
        return assert_same(
            *(envs.reset(seed=seed, options={"reset_mask": mask}) for envs in (ours, theirs))
        )

    observations, _ = reset([7, 3, 3, 11], np.ones(4, bool))
    endings = set()
    for step in range(60):
        actions = first_picks(observations)
        observations, _, terminated, truncated, _ = assert_same(
            ours.step(actions), theirs.step(actions)
        )
        endings |= set(zip(terminated.tolist(), truncated.tolist(), strict=True))
        if mode == mode.DISABLED and (terminated | truncated).any():
            observations, _ = reset(None, terminated | truncated)
        if step == 20:
            observations, _ = reset([1, None, 5, 6], np.array([True, True, False, False]))
    assert (True, False) in endings
    assert ((False, True) in endings) == (limit is not None)
    assert ((True, True) in endings) == (limit == 4)


def test_one_seed_draws_the_cases_that_it_always_drew():
    envs = make_vec(NODE, 3, dataset="karate")
    envs.reset(seed=[4, 5, 6])
    observations, info = envs.reset(seed=0)
    drawn = [info["target"].tolist()]
    for _ in range(6):
        observations, *_, info = envs.step(first_picks(observations))
        drawn.append(info["target"].tolist())
    assert drawn[::3] == [[31, 25, 18], [10, 14, 0], [0, 0, 5]]


def test_a_truncated_episode_waits_for_its_reset():
    envs = make_vec(NODE, 2, budget=2, max_episode_steps=1, autoreset_mode="Disabled")
    last = envs.step(first_picks(envs.reset(seed=0)[0]))[0]
    for _ in range(4):
        observations, rewards, terminated, truncated, _ = envs.step(first_picks(last))
        assert data_equivalence(observations, last, True)
        assert (rewards.any(), terminated.any(), truncated.all()) == (False, False, True)


@pytest.mark.parametrize(("limit", "cut_short"), [(1, True), (2, False)])
def test_sb3_is_told_of_truncation(limit, cut_short):
    envs = ga.SB3VecEnv(make_vec(NODE, 2, max_episode_steps=limit))
    envs.seed(0)  # a case without a legal move would end at once
    observations = envs.reset()
    for _ in range(limit):
        observations, _, done, infos = envs.step(first_picks(observations))
    assert done.all()
    assert [info["TimeLimit.truncated"] for info in infos] == [cut_short] * 2
    assert infos[0]["terminal_observation"]["progress"][0] == (0.5 if cut_short else 0)
    assert envs.env_method("edits", indices=1) == [[]]


def test_call_and_get_attr_answer_as_in_sync_vector_env():
    ours, theirs = make_vec(NODE, 3), make_vec(NODE, 3, vectorization_mode="sync")
    for envs in (ours, theirs):
        observations, _ = envs.reset(seed=[1, 2, 3])
        for _ in range(2):
            observations = envs.step(first_picks(observations))[0]
    assert all(ours.call("edits"))
    for name in ("edits", "window", "render"):
        assert ours.call(name) == theirs.call(name)
    assert np.array_equal(ours.call("action_masks"), theirs.call("action_masks"))
    for name in ("columns", "split", "np_random_seed", "action_space", "render_mode"):
        assert ours.get_attr(name) == theirs.get_attr(name)
    with pytest.raises(AttributeError, match="gravity"):
        ours.get_attr("gravity")
    with pytest.raises(ValueError, match="all episodes"):
        ours.call("reset")
    with pytest.raises(AttributeError, match="sync"):
        ours.set_attr("split", "test")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ({"options": {"reset_mask": [0, 0, 0, 1]}}, TypeError),
        ({"options": {"reset_mask": np.array([0.0, 0, 0, 1])}}, TypeError),
        ({"options": {"reset_mask": np.ones(3, bool)}}, ValueError),
        ({"options": {"reset_mask": True}}, ValueError),
        ({"options": {"targets": np.zeros((4, 2), int)}}, ValueError),
        ({"seed": [1, 2]}, ValueError),
    ],
)
def test_a_bad_reset_is_refused(call, error):
    envs = make_vec(NODE, 4)
    envs.reset(seed=0)
    with pytest.raises(error):
        envs.reset(**call)


def test_the_first_reset_starts_every_episode():
    with pytest.raises(gym.error.ResetNeeded):
        make_vec(NODE, 2).reset(options={"reset_mask": np.array([True, False])})


@pytest.mark.parametrize("action", [0.9, np.float32(1), torch.tensor(1.0), "1", None, np.True_])
def test_an_action_that_is_no_integer_is_refused(action):
    env, envs = make().unwrapped, make_vec(NODE, 2)
    env.reset(seed=0)
    envs.reset(seed=0)
    with pytest.raises(TypeError, match="integer"):
        env.step(action)
    with pytest.raises(TypeError, match="integer"):
        envs.step([action, action])
    env.step(np.uint8(0))
    envs.step(torch.zeros(2, dtype=torch.int32))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_writing_into_any_result_changes_no_episode(mode):
    spoilt, clean = (
        make_vec(NODE, 40, budget=2, copy=copy, autoreset_mode=mode) for copy in (False, True)
    )

    def scribble(result):
        if isinstance(result, tuple | dict):
            for part in result.values() if isinstance(result, dict) else result:
                scribble(part)
        else:
            result[...] = 10**6 if result.itemsize > 2 else 127

    mine, expected = spoilt.reset(seed=0), clean.reset(seed=0)
    first = mine[0]["nodes"]
    for _ in range(12):
        assert data_equivalence(mine, expected, True)
        scribble(mine)
        mine[0]["nodes"].shape = (-1,)
        actions = first_picks(expected[0])
        mine, expected = spoilt.step(actions), clean.step(actions)
    assert np.shares_memory(first, mine[0]["nodes"])


def test_no_attribute_leads_a_kernel_out_of_bounds():
    env, envs = make(split="val").unwrapped, make_vec(NODE, 2, split="val")
    envs.reset(seed=0)
    envs.num_envs = 10**6
    with pytest.raises(ValueError, match="expected 2 actions"):
        envs.step(np.zeros(10**6, int))
    envs.num_envs = 2
    for spoilt in (env, envs):
        spoilt.cases[:] = 10**9
        with pytest.raises(ValueError, match="one of the cases"):
            spoilt.reset()
        assert spoilt.problem.dataset.val.max() < 200


@pytest.mark.parametrize(
    "ids",
    [
        [10**19 + v for v in range(6)],
        [0, 1, 2, 3, 2**63, -(10**20)],
        [0, "one", (2, "b"), 3.5, 10**20, (5,)],
        [0, 1.5, 2, 3.5, 4, 5],
    ],
)
def test_any_id_survives_a_vector_env(ids):
    keywords = {"dataset": nx.cycle_graph(ids), "victim": by_degree}
    native = make_vec(NODE, 6, **keywords)
    assert native.reset(options={"targets": ids})[1]["target"].tolist() == ids
    envs = make_vec(NODE, 6, vectorization_mode="sync", **keywords)
    envs.set_attr("cases", [np.array([node]) for node in range(6)])
    targets = envs.reset()[1]["target"].tolist()
    assert targets == ids
    assert native.reset(options={"targets": targets})[1]["target"].tolist() == ids


def test_link_cases_survive_sync_vector_env():
    envs = make_vec("LinkEdgeFlip", 2, vectorization_mode="sync")
    targets = envs.reset(seed=[0, 1])[1]["target"].tolist()
    assert targets == make_vec("LinkEdgeFlip", 2).reset(seed=[0, 1])[1]["target"].tolist()
    assert len(targets[0]) == 3


def through_json(env):
    return EnvSpec.from_json(env.spec.to_json())


@pytest.mark.parametrize("name", SMALL | OTHERS)
def test_a_spec_goes_through_json(name):
    env = make(name, budget=np.int64(2), max_episode_steps=3)
    envs = make_vec(name, 3, autoreset_mode=AutoresetMode.SAME_STEP, max_episode_steps=3)
    again, vector = gym.make(through_json(env)), gym.make_vec(through_json(envs))
    assert again.spec == env.spec
    assert data_equivalence(vector.reset(seed=0), envs.reset(seed=0), True)
    assert (vector.autoreset_mode, vector.max_episode_steps) == (AutoresetMode.SAME_STEP, 3)
    assert vector.problem.row == env.unwrapped.problem.row


def test_a_spec_with_wrappers_and_a_path_goes_through_json(tmp_path):
    nx.write_edgelist(nx.cycle_graph(8), tmp_path / "ring.txt", data=False)
    from_file = make(dataset=Path(tmp_path, "ring.txt"), victim=f"{kit.__file__}:by_degree")
    for env in (Poisoned(Defended(make(), ["jaccard", "edge-drop"]), np.int64(2)), from_file):
        again = gym.make(through_json(env))
        assert again.unwrapped.problem.description() == env.unwrapped.problem.description()


class Tally(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rewards, self.inner_step = {"all": []}, env.step

    def step(self, action):
        result = self.inner_step(action)
        self.rewards["all"].append(result[1])
        return result


@pytest.mark.parametrize("change", [lambda env: Defended(env, "jaccard"), Poisoned])
def test_the_wrappers_inside_a_changed_victim_are_left_alone(change):
    statistics = RecordEpisodeStatistics(make())
    monitor = Monitor(statistics)
    original = Tally(monitor)
    original.reset(seed=0)
    original.step(-1)
    original.action_space.seed(0)
    twin = change(original)
    for _ in range(2):
        twin.reset()
        twin.action_space.sample()
        twin.step(-1)
    assert len(twin.get_wrapper_attr("return_queue")) == 2
    assert len(statistics.return_queue) == len(monitor.episode_returns) == 1
    assert len(original.rewards["all"]) == 1
    assert original.action_space.sample() == gym.spaces.Discrete(200, seed=0).sample()


def test_a_wrapper_that_cannot_be_copied_must_go_outside(tmp_path):
    with pytest.raises(TypeError, match="Put Monitor around Defended"):
        Defended(Tally(Monitor(make(), str(tmp_path / "log"))), "jaccard")


def test_a_defense_is_not_copied_with_its_wrapper():
    class Purifier:
        def __init__(self):
            self.lock = threading.Lock()

        def __call__(self, x, edge_index):
            return edge_index

    assert Poisoned(Defended(make(), Purifier())).unwrapped.problem.stage.runs


class Quiet(gym.Wrapper):
    def label(self):
        return "changes nothing"


class Masked(gym.Wrapper):
    def action_masks(self):
        return ~self.env.get_wrapper_attr("action_masks")()


class Doubled(RecordEpisodeStatistics):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: gym.wrappers.NormalizeReward(make()), "NormalizeReward"),
        (lambda: Defended(Doubled(make()), "jaccard"), "Doubled"),
        (lambda: Quiet(TransformReward(Doubled(make()), abs)), "Doubled"),
        (lambda: gym.wrappers.StickyAction(make(), 0.5), "StickyAction"),
        (lambda: Doubled(make()), "Doubled"),
        (lambda: Masked(make()), "Masked"),
        (lambda: gym.wrappers.vector.NormalizeReward(make_vec(NODE, 2)), "NormalizeReward"),
        (lambda: make(budget=2, max_episode_steps=3), "max_episode_steps=3"),
        (lambda: TimeLimit(make("NodeRewire"), 2), "max_episode_steps=2"),
        (lambda: make_vec(NODE, 2, max_episode_steps=1), "max_episode_steps=1"),
    ],
)
def test_training_refuses_a_wrapper_that_it_would_pass_over(build, cause):
    with pytest.raises(ValueError, match=f"{cause} would have no effect"):
        ga.train(build(), episodes=8)


@pytest.mark.parametrize(
    "build",
    [
        lambda: make(max_episode_steps=2, render_mode="rgb_array_list"),
        lambda: Quiet(Monitor(Defended(RecordEpisodeStatistics(make()), "jaccard"))),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(make_vec(NODE, 2, max_episode_steps=2)),
    ],
)
def test_training_accepts_wrappers_that_change_no_episode(build):
    env = build()
    assert ga.train(env, episodes=8).trained_on == env.unwrapped.problem.description()
