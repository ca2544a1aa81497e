"""Studies: the gain from a second worker, the overhead of a cell, and the harm of a kill.

Arguments keep only the parts that they name: workers, overhead, kills.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import safetensors.torch

HEAD = 'env = "NodeEdgeFlip-v0"\ndatasets = ["sbm:nodes=200"]\nedits = "remove"\n'
KILLS = 20


def start(folder: Path, name: str, text: str, workers: int) -> subprocess.Popen[bytes]:
    (file := folder / f"{name}.toml").write_text(f'title = "A study"\n{HEAD}{text}')
    script = "from graphattack_env.cli import main; main()"
    options = ["--out", str(folder / name), "--workers", str(workers)]
    command = [sys.executable, "-c", script, "study", str(file), *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def seconds(folder: Path, name: str, text: str, workers: int) -> float:
    started = time.perf_counter()
    if start(folder, name, text, workers).wait():
        sys.exit(f"the study {name} failed")
    return time.perf_counter() - started


def same_table(folder: Path, first: str, second: str) -> bool:
    return (folder / first / "table.csv").read_text() == (folder / second / "table.csv").read_text()


def workers(folder: Path) -> None:
    text = 'attacks = ["rl-s2v", "exhaustive"]\nseeds = [0, 1, 2, 3]\n'
    one, two = (seconds(folder, f"on-{count}", text, count) for count in (1, 2))
    print(f"One worker {one:.0f} s, two {two:.0f} s: {one / two:.2f} times as fast")
    print(f"The tables are equal: {same_table(folder, 'on-1', 'on-2')}")


def overhead(folder: Path) -> None:
    def run(cells: int) -> float:
        text = (
            f'attacks = ["none"]\ntargets = "sample:5"\nvictim_seed = 0\nseeds = {[*range(cells)]}'
        )
        return seconds(folder, f"cells-{cells}", text, 2)

    fixed = run(2)
    for cells in (100, 1000):
        total = run(cells)
        each = 1000 * (total - fixed) / (cells - 2)
        print(
            f"{cells:,} cells: {total:.1f} s, or {each:.0f} ms each beyond the {fixed:.1f} s of 2"
        )


def kills(folder: Path) -> None:
    """Each kill comes at a random time within a second of some new file."""
    text = 'attacks = ["rl-s2v:episodes=1500", "gradient", "exhaustive"]\nbudgets = [1, 2]\n'
    text += f"seeds = {[*range(10)]}\n"
    seconds(folder, "calm", text, 2)
    rng, out, landed = random.Random(0), folder / "rough", 0

    def finished() -> list[Path]:
        return [*out.glob("*/*.json"), *out.glob("*/*/*.json"), *out.rglob("*.safetensors")]

    for _ in range(KILLS):
        before, driver = len(finished()), start(folder, "rough", text, 2)
        while len(finished()) == before and driver.poll() is None:
            time.sleep(0.005)
        time.sleep(rng.random() ** 3)
        landed += driver.poll() is None
        driver.kill()
        driver.wait()
        for path in [out / "study.json", *finished()]:  # any damage raises
            (json.loads if path.suffix == ".json" else safetensors.torch.load)(path.read_bytes())
    seconds(folder, "rough", text, 2)
    print(
        f"{landed} kills left no file damaged. Equal table: {same_table(folder, 'calm', 'rough')}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (workers, overhead, kills):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
