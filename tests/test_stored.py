"""Caches and stored files: old, newer, damaged and read-only."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from kit import make

import graphattack_env as ga
from graphattack_env.core import jit, kernel_cache
from graphattack_env.core.storage import read_versioned, write_versioned
from graphattack_env.data.locations import download
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.victims.builtin.cache import train_once

STORED = Path(__file__).parent / "stored"
TINY = {"dataset": "karate", "victim": "gcn:width=4"}  # the samples were made with these
RUN = {"episodes": 160, "parallel": 8, "width": 4, "layers": 1}


def zero_second_half(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def zero_last_bytes(content):
    return content[:-100] + bytes(100)


def truncate(content):
    return content[: len(content) // 2]


def empty(content):
    return b""


def flip_one_bit(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


PLAIN_DAMAGE = [zero_second_half, zero_last_bytes, truncate, empty]  # seen without a checksum
DAMAGE = [*PLAIN_DAMAGE, flip_one_bit]


def spoil(path, damage):
    path.write_bytes(damage(path.read_bytes()))


@pytest.fixture
def victims(tmp_path, monkeypatch):
    """An empty cache of victims."""
    monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "victims"


@pytest.fixture
def old_victim(victims):
    (path,) = shutil.copytree(STORED / "victim-1", victims).iterdir()
    return path


@pytest.fixture
def trainings(monkeypatch):
    calls, train = [], Recipe._train
    monkeypatch.setattr(Recipe, "_train", lambda *args: calls.append(args) or train(*args))
    return calls


def test_each_run_of_the_tests_has_its_own_victims():
    assert Path(os.environ["GRAPHATTACK_CACHE"]).name.startswith("graphattack-tests-")


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_victim_is_trained_again(damage, victims, trainings):
    keywords = {"dataset": "karate", "victim": "gcn:epochs=5"}
    clean = make(**keywords).unwrapped.problem.victim.clean
    (path,) = victims.glob("*.safetensors")
    spoil(path, damage)
    for _ in range(2):
        assert np.array_equal(make(**keywords).unwrapped.problem.victim.clean, clean)
    assert len(trainings) == 2


def test_a_victim_of_format_1_opens_unchanged(old_victim, trainings):
    content = old_victim.read_bytes()
    weights = make(**TINY).unwrapped.problem.victim.forms.layers.state_dict()
    torch.testing.assert_close(dict(weights), safetensors.torch.load(content), rtol=0, atol=0)
    assert not trainings
    assert old_victim.read_bytes() == content


@pytest.mark.parametrize("damage", PLAIN_DAMAGE)
def test_a_damaged_victim_of_format_1_is_trained_again(damage, old_victim, trainings):
    spoil(old_victim, damage)
    make(**TINY)
    assert len(trainings) == 1


def test_a_sparse_graph_in_a_victim_of_format_1_is_no_damage(tmp_path):
    model = torch.nn.Module()
    model.register_buffer("graph", torch.zeros(100, 100))
    train_once(model, lambda: None, tmp_path, "key")
    (path,) = tmp_path.glob("*.safetensors")
    graph = torch.eye(100).flip(0)
    safetensors.torch.save_file({"graph": graph}, path, {"format_version": "1"})
    train_once(model, lambda: None, tmp_path, "key")
    assert torch.equal(model.graph, graph)
    spoil(path, zero_second_half)
    train_once(model, model.graph.zero_, tmp_path, "key")
    assert not model.graph.any()


def test_a_newer_victim_is_refused_and_kept(old_victim):
    safetensors.torch.save_file({"new": torch.ones(1)}, old_victim, {"format_version": "3"})
    content = old_victim.read_bytes()
    with pytest.raises(ValueError, match="Upgrade"):
        make(**TINY)
    assert old_victim.read_bytes() == content


@pytest.fixture
def old_checkpoint(old_victim, tmp_path):
    """Interrupted after 80 of its 160 episodes."""
    return shutil.copytree(STORED / "checkpoint-1", tmp_path / "run") / "checkpoint.safetensors"


def resume(checkpoint):
    return ga.train(make(**TINY), out=checkpoint.parent, **RUN)


def test_a_checkpoint_of_format_1_resumes_and_gains_a_checksum(old_checkpoint):
    with safetensors.safe_open(old_checkpoint, "pt") as file:
        history = json.loads(file.metadata()["run"])["progress"]["history"]
    agent = resume(old_checkpoint)
    assert (agent.history[:10], len(agent.history)) == (history, 20)
    assert safetensors.torch.load_file(old_checkpoint)["optimizer/0.step"] == 20
    assert resume(old_checkpoint).history == agent.history
    content = old_checkpoint.read_bytes()

    def change_progress(content):
        return content.replace(b'{\\"episodes\\": 160', b'{\\"episodes\\": 150')

    for damage in (*DAMAGE, change_progress):
        old_checkpoint.write_bytes(damage(content))
        with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged.*another folder"):
            resume(old_checkpoint)


@pytest.mark.parametrize("damage", PLAIN_DAMAGE)
def test_a_damaged_checkpoint_of_format_1_says_so(damage, old_checkpoint):
    spoil(old_checkpoint, damage)
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
        resume(old_checkpoint)


def test_a_newer_checkpoint_is_refused_and_kept(old_checkpoint):
    spoil(old_checkpoint, lambda content: content.replace(b'version\\": 1', b'version\\": 4'))
    content = old_checkpoint.read_bytes()
    with pytest.raises(ValueError, match="Upgrade"):
        resume(old_checkpoint)
    assert old_checkpoint.read_bytes() == content


def test_a_newer_agent_is_not_overwritten(tmp_path):
    write_versioned(tmp_path / "agent.json", "graphattack-agent", 3, {})
    with pytest.raises(ValueError, match="Upgrade"):
        ga.load_agent(STORED / "agent-1").save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["agent.json"]


def test_older_versions_are_read_and_newer_ones_never_replaced(tmp_path):
    write_versioned(tmp_path / "file", "toy", 2, {})
    assert read_versioned(tmp_path / "file", "toy", 3)["format_version"] == 2
    with pytest.raises(ValueError, match="Upgrade"):
        write_versioned(tmp_path / "file", "toy", 1, {})


def test_a_damaged_download_is_not_used(victims):
    path = victims.with_name("data") / "file"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"damaged")
    with pytest.raises(FileNotFoundError, match="damaged"):
        download("never fetched, as the tests are offline", "file", sha256="0" * 64)


def twice(number):
    return 2 * number


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_is_compiled_again_and_never_unpickled(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_kernel_folder", lambda: tmp_path)

    def compilations():
        compiled = jit.kernel(twice)
        assert compiled(21) == 42
        return compiled.stats.cache_misses.total()

    assert compilations() == 1
    (path,) = tmp_path.iterdir()
    spoil(path, damage)
    with monkeypatch.context() as patch:
        patch.setattr(kernel_cache, "pickle", None)
        assert compilations() == 1
    assert compilations() == 0
    assert jit.kernel(twice)(0.25) == 0.5


READ_ONLY = """
import os, pathlib, tempfile
import gymnasium as gym, numba.core.event, pooch
import graphattack_env
from graphattack_env.core.jit import kernel
from graphattack_env.data.locations import download
from graphattack_env.defenses.recipe import Recipe

try:
    tempfile.TemporaryFile(dir=os.environ["GRAPHATTACK_CACHE"])
except PermissionError:
    print("read-only")

def play(victim):
    env = gym.make("GraphAttack/NodeEdgeFlip-v0", dataset="karate", victim=victim)
    env.reset(seed=0)
    env.step(0)

train, Recipe._train = Recipe._train, None
with numba.core.event.install_recorder("numba:compile") as compiled:
    play("gcn:width=4")
print("compiled", len(compiled.buffer))

Recipe._train = train
play("gcn:width=4,epochs=2")
print("cold kernel", kernel(lambda number: number + 1)(1))
del os.environ["GRAPHATTACK_OFFLINE"]
pooch.retrieve = lambda url, sha256, name, folder: pathlib.Path(folder, name).write_text("fetched")
print(download("a mock's address", "file").read_text())
"""


def test_a_read_only_cache_is_read_and_what_it_lacks_is_made(old_victim):
    env = make(**TINY)
    env.reset(seed=0)
    env.step(0)
    cache, kernels = old_victim.parents[1], kernel_cache._kernel_folder()
    shutil.copytree(kernels, cache / "kernels" / kernels.name, ignore=shutil.ignore_patterns(".*"))
    command = [sys.executable, "-c", READ_ONLY]
    if os.geteuid() == 0:  # root writes anywhere until it gives up that capability
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to make a folder read-only")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *command]
    subprocess.run(["chmod", "-R", "a-w", cache], check=True)
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    finally:
        subprocess.run(["chmod", "-R", "u+w", cache], check=True)
    lines = result.stdout.splitlines()
    assert lines == ["read-only", "compiled 0", "cold kernel 2", "fetched"], result.stderr
    assert result.stderr.count("The cache cannot be written") == 1
