"""Sets of labelled graphs in the TUDataset format (Morris et al. 2020)."""

import zipfile
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
import pandas as pd

from graphattack_env.data.assemble import Supplied, check_size
from graphattack_env.data.locations import download, local_copy

URL = "https://www.chrsmrrs.com/graphkerneldatasets"


def find_tu(name: str) -> Path:
    if local := local_copy(name):
        return local
    file = f"{name.lower()}.zip"
    try:
        return download(f"{URL}/{name}.zip", file)
    except FileNotFoundError:  # the server minds letter case, and most names are in capitals
        return download(f"{URL}/{name.upper()}.zip", file)


def read_tu(path: Path) -> Supplied:
    """Read a folder or a zip. Features are the one-hot node labels, or else the attributes."""
    if path.is_dir():
        return _read(path, {file.name: file for file in sorted(path.rglob("*.txt"))})
    with zipfile.ZipFile(path) as archive:
        return _read(path, {Path(n).name: zipfile.Path(archive, n) for n in archive.namelist()})


def _read(path: Path, files: dict[str, Traversable]) -> Supplied:
    found = [name for name in files if name.endswith("_A.txt") and not name.startswith(".")]
    if len(found) != 1:
        wanted = f"one file such as {path.stem}_A.txt"
        raise FileNotFoundError(f"{path} should hold {wanted}, and it holds {len(found)}")
    prefix = found[0].removesuffix("A.txt")

    def table(part: str, dtype: type = np.int64) -> np.ndarray:
        name = f"{prefix}{part}.txt"
        if name not in files:
            raise FileNotFoundError(f"{name} is missing from {path}")
        with files[name].open("rb") as file:
            try:
                return pd.read_csv(file, header=None, dtype=dtype).to_numpy()
            except ValueError as error:
                raise ValueError(f"cannot read {name} in {path}: {error}") from error

    owner = table("graph_indicator")[:, 0]
    if (np.diff(owner) < 0).any():
        raise ValueError(f"{prefix}graph_indicator.txt in {path} must list graphs in order")
    parts = np.append(np.unique(owner, return_index=True)[1], len(owner))
    x = None
    if f"{prefix}node_labels.txt" in files:
        kinds = table("node_labels")
        kinds = kinds - kinds.min(axis=0)
        check_size(len(kinds), features=int(kinds.max(axis=0).sum()))
        x = np.hstack([k[:, None] == np.arange(k.max() + 1) for k in kinds.T], dtype=np.float32)
    elif f"{prefix}node_attributes.txt" in files:
        x = table("node_attributes", np.float32)
    labels = table("graph_labels", np.float64)[:, 0]
    return Supplied(len(owner), table("A").T - 1, x, labels, parts=parts)
