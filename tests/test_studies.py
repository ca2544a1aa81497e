import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from kit import DRIFT, make
from scipy import stats

import graphattack_env as ga
from graphattack_env.cli import main
from graphattack_env.defenses.edge_drop import EdgeDrop
from graphattack_env.studies import workers

STORED = Path(__file__).parent / "stored"
STUDY = """
env = "NodeEdgeFlip-v0"
datasets = ["sbm:nodes=200"]
victims = ["gcn:epochs=30"]
defenses = ["none", "jaccard"]
attacks = ["random", "rl-s2v:episodes=200", "exhaustive", "metattack"]
budgets = [1, 2]
seeds = [0, 1]
edits = "remove"
targets = "sample:20"
"""
SMALL = 'env = "NodeEdgeFlip"\ndatasets = ["sbm:nodes=200"]\ntargets = "sample:10"\n'
OWN = """
import os, pathlib

def first(case):
    return case.moves()[0] if case.moves() else []

def broken(case):
    raise RuntimeError("<b>no luck</b>")

def dies_once(case):
    mark = pathlib.Path(__file__).with_name("died")
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), 9)
    return first(case)

def dies(case):
    os.kill(os.getpid(), 9)
"""
# It has no `__main__` guard. Its task holds a lock for as long as the worker lives.
DRIVER = """
import signal, time
from filelock import FileLock
from graphattack_env.studies import workers

def hold():
    with FileLock("worker.lock"):
        print("working", flush=True)
        time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
with workers.local(1) as pool:
    for future in [pool.submit(hold), pool.submit(hold)]:
        future.result()
"""


def write(folder, text):
    (folder / "own.py").write_text(OWN)
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    file = write(tmp_path_factory.mktemp("study"), STUDY)
    ga.run_study(file, file.parent / "out", workers=1)
    return file, file.parent / "out"


def command(file, out):
    script = "from graphattack_env.cli import main; main()"
    return [sys.executable, "-c", script, "study", file, "--out", out, "--workers", "2"]


def test_the_table_is_what_compare_gives(finished):
    table = pd.read_csv(finished[1] / "table.csv").set_index(["defense", "budget", "attack"])
    keywords = {"victim": "gcn:epochs=30", "defense": "jaccard", "edits": "remove"}
    runs = np.array(
        [
            [
                ga.evaluate(
                    make(budget=b, victim_seed=s, **keywords),
                    "exhaustive",
                    seed=s,
                    targets="sample:20",
                ).attacked_accuracy
                for b in (0, 1, 2)
            ]
            for s in (0, 1)
        ]
    )
    row = table.loc["jaccard", 2, "exhaustive"]
    low, high = stats.ttest_1samp(runs[:, 2], 0).confidence_interval()
    assert (row.seeds, row.share, row.exact) == (2, 1, True)
    assert [row.attacked_accuracy, row.attacked_accuracy_ci] == pytest.approx(
        [runs[:, 2].mean(), (high - low) / 2]
    )
    assert row.area_over_mlp == pytest.approx(runs.mean(0) @ [0.25, 0.5, 0.25] - row.mlp_accuracy)
    refused = table.loc["none", 1, "metattack"]
    assert (refused.status, refused.seeds, np.isnan(refused.attacked_accuracy)) == (
        "refused",
        0,
        True,
    )
    assert len(list(finished[1].glob("victims/*.safetensors"))) == 2 * 3  # with the MLP
    assert len(list(finished[1].glob("agents/*/agent.json"))) == 8


def test_the_page_stands_alone(finished):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := (finished[1] / "report.html").read_text())
    assert all(found["src"].startswith("data:") for _, found in tags if "src" in found)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    for words in (
        "removes an edge",
        "against budget",
        "against queries",
        "Learning",
        "attacked cases",
    ):
        assert words in page


@pytest.mark.slow
def test_dask_gives_the_same_table(finished, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1")
        ga.run_study(finished[0], tmp_path, scheduler=cluster.scheduler_address)
    assert (tmp_path / "table.csv").read_text() == (finished[1] / "table.csv").read_text()


@pytest.mark.slow
def test_a_killed_driver_and_then_two_at_once_give_the_same_table(finished, tmp_path):
    with subprocess.Popen(command(finished[0], tmp_path)) as driver:
        while not list(tmp_path.glob("agents/*/agent.json")) and driver.poll() is None:
            time.sleep(0.02)
        driver.send_signal(signal.SIGKILL)
    assert "missing" in str(ga.load_study(tmp_path))
    twins = [subprocess.Popen(command(finished[0], tmp_path)) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert (tmp_path / "table.csv").read_text() == (finished[1] / "table.csv").read_text()


@pytest.mark.slow
def test_failures_are_recorded_and_the_others_go_on(tmp_path, capsys):
    attacks = ["own.py:first", "own.py:broken", "own.py:dies_once", "own.py:dies"]
    file = write(tmp_path, f"{SMALL}attacks = {attacks}")
    with pytest.raises(SystemExit, match="2 cells failed"):
        main(["study", str(file), "--out", str(tmp_path), "--workers", "1"])
    assert "worker died" in capsys.readouterr().out
    table = ga.load_study(tmp_path).table
    assert table.status.tolist() == ["done", "failed", "done", "failed"]
    assert table.attacked_accuracy[0] == table.attacked_accuracy[2]
    assert "&lt;b&gt;no luck" in (tmp_path / "report.html").read_text()


def test_a_death_is_retried_once_and_spares_the_task_beside_it(tmp_path):
    starts, over = tmp_path / "starts", tmp_path / "over"

    def note(name):
        with starts.open("a") as file:
            print(name, file=file)

    def waits():
        note("waits")
        while not over.exists():
            time.sleep(0.02)
        return "done"

    def dies():
        while not starts.exists():
            time.sleep(0.02)
        note("dies")
        os.kill(os.getpid(), signal.SIGKILL)

    with workers.local(2) as pool:
        waiting = pool.submit(waits)
        with pytest.raises(workers.WorkerDied):
            pool.submit(dies).result(60)
        over.touch()
        assert waiting.result(60) == "done"
    assert starts.read_text().split() == ["waits", "dies", "dies"]


def test_workers_have_one_thread_and_the_caller_keeps_its_environment(monkeypatch):
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    before = dict(os.environ)
    with workers.local(1) as pool:
        assert list(pool.map(os.getenv, names)) == ["1", "1", "1"]
        assert dict(os.environ) == before
    assert dict(os.environ) == before


def test_a_worker_that_grows_is_kept():
    def grow(size):
        sys.kept = b"x" * size
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        return os.getpid()

    with workers.local(1) as pool:
        assert len(set(pool.map(grow, [0, 350_000_000, 0]))) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_workers_stop_with_the_driver(tmp_path, stop):
    (tmp_path / "driver.py").write_text(DRIVER)
    arguments = [sys.executable, "driver.py"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as driver:
        try:
            assert driver.stdout.readline() == "working\n"
            driver.send_signal(stop)
            assert driver.wait(10) == -stop
        finally:
            driver.kill()
    with FileLock(tmp_path / "worker.lock", timeout=10):
        pass


def test_the_cells_of_a_defense_that_was_revised_run_again(tmp_path, in_process, monkeypatch):
    text = f'{SMALL}victims = ["gcn:epochs=3"]\ndefenses = ["none", "edge-drop"]\n'
    study, counts = write(tmp_path, text + 'attacks = ["none"]'), []
    for revision in (1, 1, 2):
        monkeypatch.setattr(EdgeDrop, "revision", revision)
        assert not ga.run_study(study, tmp_path).failed
        counts.append(len(list(tmp_path.glob("cells/*.json"))))
    assert counts == [2, 2, 3]


def test_a_rerun_does_only_what_changed(tmp_path, in_process):
    def run(text):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*.json")}
        assert not ga.run_study(
            write(tmp_path, text) if text else tmp_path / "study.toml", tmp_path
        ).failed
        return sum(before.get(p) != p.stat().st_mtime_ns for p in tmp_path.glob("cells/*.json"))

    head = 'env = "NodeEdgeFlip"\nvictims = ["gcn:epochs=3"]\n'
    head += 'datasets = [{source = "e.csv", nodes = "n.csv"}]\n'
    ring = "".join(f"{v},{(v + 1) % 20}\n" for v in range(20))
    (tmp_path / "e.csv").write_text(f"source,target\n{ring}")
    (tmp_path / "n.csv").write_text("id,label\n" + "".join(f"{v},{v // 10}\n" for v in range(20)))
    assert run(f'{head}attacks = ["none"]') == 1
    assert run(f'{head}attacks = ["own.py:first", "none"]') == 1
    (tmp_path / "own.py").write_text(OWN + "# changed")
    assert run(None) == 1
    with (tmp_path / "e.csv").open("a") as edges:
        edges.write("0,5\n")
    assert run(None) == 2
    max(tmp_path.glob("cells/*.json"), key=os.path.getmtime).write_text("{")
    assert (run(None), run(None)) == (1, 0)


def test_shards_add_up(tmp_path, in_process):
    file = write(tmp_path, f'{SMALL}attacks = ["none", "dice", "random"]')
    assert ga.run_study(file, tmp_path, shard="1/2").table.status.tolist() == [
        "done",
        "missing",
        "done",
    ]
    assert "missing" in (tmp_path / "table.md").read_text()
    assert "missing" in (tmp_path / "details.md").read_text()
    assert set(ga.run_study(file, tmp_path, shard="2/2").table.status) == {"done"}


def test_every_column_has_the_same_targets(tmp_path, in_process):
    text = 'env = "NodeEdgeFlip"\ndatasets = ["sbm:nodes=300"]\nattacks = ["none"]\n'
    file = write(
        tmp_path, f'{text}victims = ["gcn:epochs=30", "sage:epochs=5"]\ntargets = "nettack"'
    )
    first, second = (entry.report.cases for entry in ga.run_study(file, tmp_path).entries)
    assert [case.target for case in first] == [case.target for case in second]


def test_a_study_of_links(tmp_path, in_process):
    text = f'env = "LinkEdgeFlip-v0"\ndatasets = ["{DRIFT}"]\nvictims = ["gcn:epochs=3"]\n'
    file = write(tmp_path, f'{text}attacks = ["exhaustive"]\ntargets = "sample:10"')
    assert ga.run_study(file, tmp_path).table.success_rate[0] > 0


def test_a_full_disk_stops_the_run_and_spoils_nothing(tmp_path, in_process, monkeypatch):
    ga.run_study(write(tmp_path, f'{SMALL}attacks = ["none"]'), tmp_path)
    before = {
        path: path.read_bytes() for path in [*tmp_path.glob("cells/*"), tmp_path / "table.csv"]
    }
    writes = iter([os.fsync])  # there is room for the list of cells alone

    def full(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SystemExit, match=r"No space left.*are safe"):
        main(
            [
                "study",
                str(write(tmp_path, f'{SMALL}attacks = ["none", "dice"]')),
                "--out",
                str(tmp_path),
            ]
        )
    assert before == {
        path: path.read_bytes() for path in [*tmp_path.glob("cells/*"), tmp_path / "table.csv"]
    }


def test_verify_finds_a_forged_result(finished, tmp_path, capsys):
    shutil.copytree(finished[1], tmp_path / "out")
    arguments = ["study", str(finished[0]), "--out", str(tmp_path / "out"), "--verify"]
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert not stop.value.code
    path = next(p for p in tmp_path.glob("out/cells/*") if json.loads(p.read_text())["successes"])
    content = json.loads(path.read_text())
    next(case for case in content["cases"] if case["fooled"])["edits"] = []
    path.write_text(json.dumps(content))
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert "23 of 24 cells verified" in capsys.readouterr().out


def test_users_text_stays_text(tmp_path, in_process):
    name = "=<i>a_b</i> & 5% | {x}"
    data = f'datasets = [{{source = "sbm:nodes=200", name = "{name}"}}]'
    ga.run_study(write(tmp_path, f'env = "NodeEdgeFlip"\n{data}\nattacks = ["dice"]'), tmp_path)
    assert "<i>" not in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "table.csv").dataset[0] == f"'{name}"
    assert r"=\<i\>a\_b\</i\> \& 5% \| {x}" in (tmp_path / "table.md").read_text()
    assert (
        r"a\_b\textless{}/i\textgreater{} \& 5\% \textbar{} \{x\}"
        in (tmp_path / "table.tex").read_text()
    )


def test_a_dry_run_lists_cells_and_pairings_and_writes_nothing(tmp_path, capsys):
    main(["study", str(write(tmp_path, STUDY)), "--out", str(tmp_path / "out"), "--dry-run"])
    shown = capsys.readouterr().out
    assert "24 of 32 cells to do" in shown
    assert "metattack needs one set of edits against many nodes" in shown
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('attacks = ["none"]\nbudget = [1]', "Did you mean 'budgets'"),
        (
            'attacks = ["gradeint"]\nvictims = ["gcnn"]\ndefenses = ["svdd"]',
            "(?s)'gcn'.*'svd'.*'gradient'",
        ),
        ('attacks = ["rl-s2v:epsiodes=5"]', "Did you mean 'episodes'"),
        ('attacks = ["own.py:absent"]', "defines no function"),
        ('attacks = ["none"]\nbudgets = [1.5]', "budget must be"),
        ('attacks = ["none"]\nseeds = [0, 0]', "twice"),
        ('attacks = "none"', "must be a list"),
        ('attacks = ["none"]\ndefenses = ["pro-gnn"]', "Poisoned"),
        ("attacks = [", "not TOML"),
    ],
)
def test_the_file_is_checked_before_any_work(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        ga.run_study(write(tmp_path, SMALL + text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_of_format_1_opens():
    table = ga.load_study(STORED / "study-1").table
    assert table.status.tolist() == ["done", "failed", "refused"]
    assert table.success_rate[0] == 1
