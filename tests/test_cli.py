import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import graphattack_env as ga
from graphattack_env.cli import main

ROOT = Path(__file__).parents[1]
SMALL = ["--dataset", "sbm:nodes=200"]
MODEL = """
def predict(x, edge_index):
    return edge_index[0].bincount(minlength=len(x)) % 2

def build():
    return predict
"""


def test_train_then_compare(tmp_path, capsys):
    main(
        ["train", *SMALL, "--agent", "rewatt:width=16", "--episodes", "300", "--out", str(tmp_path)]
    )
    assert "NodeRewire-v0 on sbm" in capsys.readouterr().out
    assert (tmp_path / "learning-curve.png").stat().st_size
    trained = pd.read_csv(tmp_path / "table.csv", index_col="attack")
    assert trained.index.tolist() == ["random", "rewatt", "gradient", "exhaustive"]
    command = [sys.executable, ROOT / "baselines/compare.py", *SMALL, "--out", tmp_path / "again"]
    subprocess.run([*command, "--attacks", tmp_path, tmp_path / "gradient.report.json"], check=True)
    again = pd.read_csv(tmp_path / "again/table.csv")
    assert again.successes.tolist() == trained.successes[["rewatt", "gradient"]].tolist()


def test_a_killed_run_resumes_with_the_same_command(tmp_path):
    arguments = ["train", *SMALL, "--episodes", "12000", "--out", str(tmp_path)]
    eager = (
        "import graphattack_env.agents.training as t, graphattack_env.cli as cli;"
        "t.SECONDS_BETWEEN_CHECKPOINTS = 0; cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", eager, *arguments]) as first:
        while not (tmp_path / "agent.json").exists() and first.poll() is None:
            time.sleep(0.05)
        first.kill()
    script = [sys.executable, ROOT / "agents/train_agent.py", *arguments[1:]]
    second = subprocess.run(script, capture_output=True, text=True, check=True)
    assert "Resuming" in second.stderr
    assert "after 12,000" not in second.stderr
    episodes = pd.read_csv(tmp_path / "progress.csv").episodes
    assert (len(episodes), episodes.iloc[-1], episodes.is_unique) == (20, 12000, True)


@pytest.mark.parametrize("function", ["predict", "build"])
def test_own_model_and_files(tmp_path, monkeypatch, function):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("e.csv").write_text("007,b\nb,c\nc,d\n")
    Path("n.csv").write_text("key,kind\n007,odd\nb,even\nc,even\nd,odd\n")
    files = "--dataset e.csv --nodes n.csv --id key --label kind --targets 007 c --out out"
    main(["compare", *files.split(), "--victim", f"model.py:{function}", "--attacks", "exhaustive"])
    cases = ga.load_report("out/exhaustive.report.json").cases
    assert [(case.target, case.attacked_label) for case in cases] == [("007", "even"), ("c", "odd")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compare --budget 1.0", "budget must be"),
        ("compare --attacks gradeint", "Did you mean 'gradient'"),
        ("compare --victim absent.py:f", "no Python file"),
        ("compare --agent runs/absent", "no saved agent"),
        ("compare --budget 9", "exhaustive would need"),
        ("train --env NodeFlip", "Did you mean 'NodeEdgeFlip-v0'"),
        ("train --budget 0", "nothing to learn"),
    ],
)
def test_errors_are_one_line(arguments, cause):
    with pytest.raises(SystemExit, match=f"^error: .*{cause}.*$"):
        main([*arguments.split(), *SMALL])
