"""Threads and forked processes."""

import contextlib
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numba
import numpy as np
import pytest
import scipy.optimize
import torch
from kit import make
from threadpoolctl import threadpool_info, threadpool_limits

import graphattack_env as ga
from graphattack_env.attacks.random import random_flips
from graphattack_env.core import threads
from graphattack_env.core.flips import stack_flips
from graphattack_env.core.jit import helper
from graphattack_env.victims.builtin.cache import seeded

FORKS = """
import multiprocessing
import gymnasium as gym, torch, torch_geometric
from stable_baselines3.common.vec_env import SubprocVecEnv

NODE, DATA = "GraphAttack/NodeEdgeFlip-v0", "sbm:nodes=1500"
torch.set_num_threads(max(2, torch.get_num_threads()))
torch.ones(10**6).exp()  # starts the threads that a child lacks

def in_forked_workers(epochs):
    def build():
        import graphattack_env
        return gym.make(NODE, dataset=DATA, victim=f"gcn:epochs={epochs}")

    envs = SubprocVecEnv([build] * 2, start_method="fork")
    envs.step(envs.reset()["action_mask"].argmax(axis=1))
    envs.close()

def play(envs):
    observations, _ = envs.reset(seed=0)
    for _ in range(2):
        observations = envs.step(observations["action_mask"].argmax(axis=1))[0]
    envs.close()

in_forked_workers(epochs=1)
print("imported in the children", flush=True)
import graphattack_env as ga
in_forked_workers(epochs=2)
print("imported in the parent", flush=True)

envs = gym.make_vec(NODE, 64, dataset=DATA, victim="gcn:epochs=3")
play(envs)
ga.train(envs, episodes=8)
print("start method", multiprocessing.get_start_method(allow_none=True), flush=True)

multiprocessing.set_start_method("fork", force=True)
play(gym.make_vec(NODE, 2, vectorization_mode="async", dataset=DATA, victim="gcn:epochs=3"))
print("async", flush=True)

child = multiprocessing.Process(target=play, args=[envs])
child.start()
child.join()
print("vector env in a child", child.exitcode, flush=True)
print("the parent keeps its threads", torch.get_num_threads() > 1)
"""


def test_forked_workers_run_with_default_threads_and_the_start_method_stays_open():
    make().reset()  # the workers need not compile the same kernels at once
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    with subprocess.Popen(
        [sys.executable, "-c", FORKS],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=300)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, _ = process.communicate()
    assert output.splitlines() == [
        "imported in the children",
        "imported in the parent",
        "start method None",
        "async",
        "vector env in a child 0",
        "the parent keeps its threads True",
    ]


@helper
def _note_thread(share, start, stop, workers):
    workers[start:stop] = numba.get_thread_id()


def test_the_shares_of_a_kernel_run_on_different_threads():
    workers = np.full(10, -1)
    threads.parallel(_note_thread)(2, len(workers), workers)
    assert sorted(workers) == [0] * 5 + [1] * 5


@pytest.mark.parametrize(
    ("name", "keywords", "kernel"),
    [
        ("NodeEdgeFlip", {}, "compiled_network.node_queries"),
        ("GraphEdgeFlip", {}, "compiled_network.graph_queries"),
        ("GraphRewire", {}, "compiled_network.graph_queries"),
        ("LinkEdgeFlip", {}, "compiled_history.link_queries"),
        ("LinkEdgeFlip", {"victim": "evolvegcn-o:epochs=2"}, "compiled_history.link_queries"),
    ],
)
def test_threads_do_not_change_a_query(name, keywords, kernel, monkeypatch):
    problem, rng = make(name, budget=2, **keywords).unwrapped.problem, np.random.default_rng(0)
    targets = rng.choice(problem.dataset.cases("train"), 200)
    batch = stack_flips([random_flips(problem.threat, target, rng) for target in targets])
    targets, batch = np.tile(targets, 10), np.tile(batch, (10, 1, 1))  # long enough to overlap
    path = f"graphattack_env.victims.backends.{kernel}"
    run, counts = pkgutil.resolve_name(path), []
    monkeypatch.setattr(path, lambda count, *a, **k: counts.append(count) or run(count, *a, **k))
    scores = []
    for count in (1, 2, 3):
        monkeypatch.setattr(threads, "THREADS", count)
        scores.append(problem.victim.backend.scores(targets, batch))
    assert counts == [1, 2, 3]
    assert np.array_equal(scores[0], scores[1])
    assert np.array_equal(scores[0], scores[2])


def at_once(work, seeds):
    barrier = threading.Barrier(len(seeds))

    def wait_and_work(seed):
        barrier.wait()
        return work(seed)

    with ThreadPoolExecutor(len(seeds)) as pool:
        return list(pool.map(wait_and_work, seeds))


def test_two_threads_train_the_victims_that_one_would():
    problem = make().unwrapped.problem
    recipe = replace(problem.recipe, victim="gcn:epochs=30")

    def train(seed):
        return recipe.retrain(problem.dataset, seed, keep=False).digest

    state = torch.get_rng_state()
    assert at_once(train, [1, 2]) == [train(1), train(2)]
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("algorithms", [("ppo", "ppo"), ("ppo", "rl-s2v"), ("rewatt", "rl-s2v")])
def test_two_threads_train_the_agents_that_one_would(algorithms):
    env = make()

    def train(seed):
        agent = ga.train(env, algorithms[seed], seed=seed, episodes=40, parallel=8)
        return torch.nn.utils.parameters_to_vector(agent.network.parameters()).tolist()

    assert at_once(train, [0, 1]) == [train(0), train(1)]


def test_a_child_trains_although_another_thread_was_training_at_the_fork():
    cpu, inside, release = torch.device("cpu"), threading.Event(), threading.Event()

    def train(wait):
        with seeded(0, cpu):
            inside.set()
            wait()

    other = threading.Thread(target=train, args=[release.wait])
    other.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=train, args=[lambda: None])
    child.start()
    release.set()
    other.join()
    child.join(timeout=60)
    child.kill()
    assert child.exitcode == 0


def test_the_named_gpu_is_seeded_and_not_the_current_one(monkeypatch):
    """Against a mock of `torch.cuda`, whose `manual_seed` seeds the current device."""
    current, seeds = [torch.device("cuda:0")], {}

    @contextlib.contextmanager
    def switch(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.random, "fork_rng", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "device", switch)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda s: seeds.update({str(current[-1]): s}))
    with seeded(7, torch.device("cuda:1")):
        assert seeds == {"cuda:1": 7}


def test_scipys_solvers_run_on_one_blas_thread(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, minimize = [], scipy.optimize.minimize

    def watched(*arguments, **keywords):
        seen.append(blas_threads())
        return minimize(*arguments, **keywords)

    monkeypatch.setattr(scipy.optimize, "minimize", watched)
    with threadpool_limits(2, "blas"):
        make()
        assert blas_threads() == {2}
    assert seen
    assert all(threads == {1} for threads in seen)
