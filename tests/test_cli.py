import inspect
import io
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import graphattack_env as ga
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.cli import catalogue, main
from graphattack_env.cli.files import Files
from graphattack_env.data import history, planetoid
from graphattack_env.data.generators import GENERATORS
from graphattack_env.data.markup import read_gml
from graphattack_env.data.series.load import NAMES as SERIES
from graphattack_env.data.snapshots import read_timed_edges
from graphattack_env.data.tables import read_tables
from graphattack_env.data.tu import read_tu
from graphattack_env.defenses.registry import DEFENSES
from graphattack_env.victims.builtin.architectures import FAMILIES
from graphattack_env.victims.builtin.link_predictors import CELLS
from graphattack_env.victims.series.registry import LEARNERS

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


@pytest.mark.slow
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
    ("arguments", "reason"),
    [
        ("--budget 9", "exhaustive would need"),
        ("--env GlobalEdgeFlip --budget 2", "one target at a time"),
    ],
)
def test_the_default_optimum_is_left_out_where_it_is_refused(tmp_path, capsys, arguments, reason):
    main(["compare", *SMALL, *arguments.split(), "--out", str(tmp_path)])
    assert pd.read_csv(tmp_path / "table.csv").attack.tolist() == ["random", "gradient", "auto"]
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert last_line.startswith("Leaving out exhaustive")
    assert reason in last_line


STUDY = """
env = "NodeEdgeFlip-v0"
datasets = [{ name = "граф", source = "граф.csv", nodes = "n.csv" }]
attacks = ["random"]
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "compare --dataset граф.csv --nodes n.csv --attacks random",
        "train --dataset граф.csv --nodes n.csv --episodes 20",
        "study study.toml --workers 1",
        "study study.toml --dry-run",
    ],
)
def test_a_terminal_without_unicode(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    edges = "".join(f"ж{v},ж{(v + 2) % 30}\n" for v in range(30))
    Path("граф.csv").write_text(f"source,target\n{edges}", "utf-8")
    nodes = "".join(f"ж{v},{v % 2},{v % 2}\n" for v in range(30))
    Path("n.csv").write_text(f"id,label,размер\n{nodes}", "utf-8")
    Path("study.toml").write_text(STUDY, "utf-8")
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    main([*arguments.split(), "--out", "итог"])
    printed = terminal.buffer.getvalue().decode("cp1252")
    assert "random" in printed
    assert "\\u0433\\u0440" in printed
    assert "\\u2500" not in printed
    assert Path("итог/report.html").exists() == ("--dry-run" not in arguments)


def test_results_are_saved_before_they_are_printed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    sys.stdout.close()
    with pytest.raises(SystemExit):
        main(["compare", *SMALL, "--attacks", "random", "--out", str(tmp_path)])
    assert (tmp_path / "table.csv").exists()


def test_each_option_of_a_reader_has_a_flag():
    readers = (read_tables, read_timed_edges, read_tu, read_gml)
    options = {name for reader in readers for name in inspect.signature(reader).parameters}
    assert options - set(vars(Files())) == {"path", "split"}
    assert Files(header=False, split_column="part").options() == {"header": False, "split": "part"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compare --budget 1.0", "budget must be"),
        ("compare --attacks gradeint", "Did you mean 'gradient'"),
        ("compare --victim absent.py:f", "no Python file"),
        ("compare --agent runs/absent", "no saved agent"),
        ("compare --budget 9 --attacks random exhaustive", "exhaustive would need"),
        ("train --env NodeFlip", "Did you mean 'NodeEdgeFlip-v0'"),
        ("train --budget 0", "nothing to learn"),
    ],
)
def test_errors_are_one_line(arguments, cause):
    with pytest.raises(SystemExit, match=f"^error: .*{cause}.*$"):
        main([*arguments.split(), *SMALL])


def test_the_catalogue_has_the_names_of_the_registries(capsys):
    assert catalogue.ATTACKS.keys() == {*ATTACKS, "pretrained"}
    assert catalogue.AGENTS.keys() == ALGORITHMS.keys()
    assert catalogue.DEFENSES.keys() == {*DEFENSES, "none"}
    assert catalogue.VICTIMS.keys() == {*FAMILIES, *CELLS, *LEARNERS}
    assert catalogue.SERIES_VICTIMS.keys() == LEARNERS.keys()
    assert catalogue.DATASETS.keys() == {*GENERATORS, *planetoid.NAMES, *history.NAMES, *SERIES}
    main(["--version"])
    main(["list", "defenses"])
    version, _, *defenses = capsys.readouterr().out.splitlines()
    assert version == f"graphattack {ga.__version__}"
    assert [line.split()[0] for line in defenses] == list(catalogue.DEFENSES)


def test_mistyped_names_fail_before_torch_is_imported(tmp_path):
    (tmp_path / "s.toml").write_text('env = "NodeEdgeFlip"\nattacks = ["rl-s2", "mine.py:f"]')
    commands = {
        "compare --attacks gradeint": "'gradient'",
        "compare --dataset MUTGA": "'MUTAG'",
        "audit --victim saeg": "'sage'",
        "train --agent rewat --defense svd+jacard": "'jaccard'",
        "study s.toml": "'rl-s2v'",
    }
    script = (
        "import sys; from graphattack_env.cli import main\n"
        "for command in sys.argv[1:]:\n"
        "    try: main(command.split())\n"
        "    except SystemExit as error: print(repr(str(error)))\n"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *commands], cwd=tmp_path)
    for line, meant in zip(printed.decode().splitlines(), commands.values(), strict=True):
        assert f"Did you mean {meant}" in line
