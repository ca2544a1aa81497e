"""The rates of `speed.py` here, over those of another checkout: `versus.py CHECKOUT [words]`.

A machine's speed drifts, so the two take many short turns, each in a process of its own. Rows whose
work is too long to repeat that often get one turn.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

TURNS, SECONDS = 25, 0.1
SERVER = f"""
import sys, plain, speed, torch
torch.set_num_threads(speed.THREADS)
speed.against = lambda baseline, work: (None, work)
print(*speed.ROWS, sep="\\t", flush=True)
for line in sys.stdin:
    if line.strip():
        work = speed.ROWS[line.strip()][1]()[1]
        print({TURNS} if callable(work) and work() >= 0 else 1, flush=True)
    else:
        print(plain.rate(work, {SECONDS}) if callable(work) else work, flush=True)
"""


class Checkout:
    def __init__(self, root: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", SERVER],
            cwd=root / "benchmarks",
            env=os.environ | {"PYTHONPATH": str(root.resolve())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.rows = self._read().split("\t")

    def prepare(self, row: str) -> int:
        """How many turns the row gets."""
        print(row, file=self.process.stdin, flush=True)
        return int(self._read())

    def rate(self) -> float:
        print(file=self.process.stdin, flush=True)
        return float(self._read())

    def _read(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline().strip()


def main(other: str, *words: str) -> None:
    there, here = Checkout(Path(other)), Checkout(Path(__file__).parents[1])
    print("| Work | Here over there | Quartiles |\n|---|--:|---|")
    for row in here.rows:
        if row not in there.rows or "DeepRobust" in row or not all(w in row for w in words):
            continue
        turns = min(there.prepare(row), here.prepare(row))
        ratios = sorted(here.rate() / there.rate() for _ in range(turns))
        quartiles = f"{ratios[turns // 4]:.2f} to {ratios[3 * turns // 4]:.2f}"
        print(f"| {row} | {statistics.median(ratios):.2f} | {quartiles} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
