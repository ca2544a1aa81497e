"""Cora, CiteSeer and PubMed, with the splits of Yang, Cohen and Salakhutdinov (2016)."""

import hashlib
import tempfile
import warnings
from pathlib import Path

from torch_geometric.io import read_planetoid_data

from graphattack_env.data.locations import download, local_copy
from graphattack_env.data.pyg import from_pyg
from graphattack_env.data.supplied import Supplied

NAMES = ("cora", "citeseer", "pubmed")
URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
CHECKSUMS = Path(__file__).with_name("planetoid.sha256")


def read_planetoid(name: str) -> Supplied:
    """The files are pickles, so only verified bytes, in a private folder, reach the reader."""
    local = local_copy(name)
    with tempfile.TemporaryDirectory() as verified:
        for sha256, file in map(str.split, CHECKSUMS.read_text().splitlines()):
            if file.split(".")[1] != name:
                continue
            path = local / "raw" / file if local else download(f"{URL}/{file}", file, sha256)
            if not path.exists():
                raise FileNotFoundError(f"{file} is missing from {path.parent}")
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != sha256:
                raise ValueError(
                    f"{path} does not match its pinned checksum, so it was not opened. "
                    "Replace it with the published file"
                )
            Path(verified, file).write_bytes(content)
        with warnings.catch_warnings(action="ignore"):  # the pickles name retired NumPy modules
            return from_pyg(read_planetoid_data(verified, name))
