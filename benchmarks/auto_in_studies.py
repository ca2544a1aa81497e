"""`auto` beside the best attack of a study: `auto_in_studies.py STUDY.toml OUT [KEY=VALUE ...]`.

It runs the study's first seed with `auto` as one more attack. Agents are left out where
`exhaustive` runs, since they cannot beat it. Each KEY=VALUE, in TOML, replaces a key of the study.
"""

import json
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import graphattack_env as ga


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value)


def main(file: str, out: str, *changes: str) -> None:
    study = tomllib.loads(Path(file).read_text())
    attacks = ["exhaustive"] if "exhaustive" in study["attacks"] else study["attacks"]
    study |= {"attacks": [*attacks, "auto"], "seeds": study.get("seeds", [0])[:1]}
    study |= tomllib.loads("\n".join(changes))
    # Paths in a study are relative to its file.
    with tempfile.NamedTemporaryFile("w", suffix=".toml", dir=Path(file).parent) as copy:
        print(*(f"{key} = {as_toml(value)}" for key, value in study.items()), sep="\n", file=copy)
        copy.flush()
        cells = ga.run_study(copy.name, out).cells
    for setting, rows in cells.groupby(["dataset", "victim", "defense", "budget"], sort=False):
        left = rows.set_index("attack").attacked_accuracy
        rivals = left.drop("auto")
        best = f"{rivals.idxmin()} {rivals.min():.1%}" if len(rivals) else "no rival"
        print(Path(file).stem, *setting, f"auto {left['auto']:.1%}", best, sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
