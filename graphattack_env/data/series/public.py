"""The real series that load by name."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from graphattack_env.data.arrays import as_ids
from graphattack_env.data.locations import download, local_copy
from graphattack_env.data.series.table import Readings

GITHUB = "https://raw.githubusercontent.com"
HOMES = {
    "los-loop": f"{GITHUB}/lehaifeng/T-GCN/219a2346f5bf68d54d91a948e7a41a08f9edc46b/data",
    "batadal": f"{GITHUB}/scy-phy/www.batadal.net/68567278b7d7114c6c302697e148e55f4c7726dc/data",
    "sachs": f"{GITHUB}/cmu-phil/example-causal-datasets/"
    "a23adc349a23fc34d258193b45c60522ca6355b4/real/sachs",
}
CHECKSUMS = {
    "los_adj.csv": "7a6eb41e10677992b5af50f5ab187c6c05c5c3a92cb973950cfddbf857361e76",
    "los_speed.csv": "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4",
    "BATADAL_dataset03.csv": "8ca6cb851242254d2605b5a53ba3ba5009e2213a545d65396615f1ce0b426e1b",
    "BATADAL_dataset04.csv": "4746beab2cfcdb5e68c7fa197a7522aecb70189d61dcc3eb1f870d2ce387068b",
    "BATADAL_test_dataset.zip": "27e4a15eca583fca8bf133360866189f50af982899ad18b66dff70fb78d1a6fa",
    "sachs.2005.continuous.txt": "a488589b0f021b2a261ff2c696a908c6823051b0d98693e0fa0e78bb12097063",
    "sachs.2005.ground.truth.graph.txt": (
        "2406ec0f9cd34bcbcd33fb74282386232330a630dba68c0f2d01a0d985a652b9"
    ),
}
# The first hour and the length of each attack, as a model transcribed the organisers' tables.
BATADAL_ATTACKS = {
    **{"2016-09-13 23:00": 50, "2016-09-26 11:00": 24, "2016-10-09 09:00": 60},
    **{"2016-10-29 19:00": 94, "2016-11-26 17:00": 60, "2016-12-06 07:00": 94},
    **{"2016-12-14 15:00": 110, "2017-01-16 09:00": 70, "2017-01-30 08:00": 65},
    **{"2017-02-09 03:00": 31, "2017-02-12 01:00": 31, "2017-02-24 05:00": 100},
    **{"2017-03-10 14:00": 80, "2017-03-25 20:00": 30},
}


def _file(name: str, path: str) -> Path:
    file, folder = Path(path).name, local_copy(name)
    if folder is not None and (folder / file).exists():
        return folder / file
    return download(f"{HOMES[name]}/{path}", f"{name}/{file}", CHECKSUMS[file])


def los_loop() -> Readings:
    """Speeds on the freeways of Los Angeles, every 5 minutes (Zhao et al. 2019), with the roads."""
    speeds = pd.read_csv(_file("los-loop", "los_speed.csv"))
    roads = pd.read_csv(_file("los-loop", "los_adj.csv"), header=None).to_numpy(np.float32)
    return Readings(speeds.to_numpy(), list(map(int, speeds)), settings={"adjacency": roads})


def batadal() -> Readings:
    """A simulated water network (Taormina et al. 2018). Its three files are the three parts."""
    files = ("BATADAL_dataset03.csv", "BATADAL_dataset04.csv", "BATADAL_test_dataset.zip")
    parts = [pd.read_csv(_file("batadal", file), skipinitialspace=True) for file in files]
    table = pd.concat(parts).drop(columns="ATT_FLAG")
    times = pd.to_datetime(table.pop("DATETIME"), format="%d/%m/%y %H")
    labels = np.zeros(len(table), np.int64)
    for first, hours in BATADAL_ATTACKS.items():
        since = (times - pd.Timestamp(first)).dt.total_seconds().to_numpy() / 3600
        labels[(since >= 0) & (since < hours)] = 1
    return Readings(
        table.to_numpy(float),
        table.columns.tolist(),
        as_ids(times.dt.strftime("%Y-%m-%d %H:%M").tolist()),
        labels,
        notes=("the attacks' hours were transcribed by a model from the organisers' tables",),
        settings={"bounds": (len(parts[0]), len(parts[0]) + len(parts[1]))},
    )


def sachs() -> Readings:
    """Proteins in single cells (Sachs et al. 2005), with the consensus graph."""
    cells = pd.read_csv(_file("sachs", "data/sachs.2005.continuous.txt"), sep="\t")
    text = _file("sachs", "ground.truth/sachs.2005.ground.truth.graph.txt").read_text("utf-8")
    names, truth = cells.columns.tolist(), np.zeros((cells.shape[1],) * 2, np.float32)
    for source, sink in re.findall(r"(\w+) --> (\w+)", text):
        truth[names.index(source), names.index(sink)] = 1
    return Readings(cells.to_numpy(), names, settings={"adjacency": truth, "are_samples": True})


PUBLIC = {"los-loop": los_loop, "batadal": batadal, "sachs": sachs}
