"""Choosing the reader for a file or a folder."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from graphattack_env.data.folders import read_folder, tables_in
from graphattack_env.data.markup import read_gml, read_graphml
from graphattack_env.data.npz import read_npz
from graphattack_env.data.supplied import Supplied
from graphattack_env.data.tables import read_tables
from graphattack_env.data.text import COMPRESSED, MAX_BYTES
from graphattack_env.data.tu import read_tu

NOT_READ = (
    *(".pt", ".pth", ".pkl", ".pickle", ".gpickle"),
    *(".xlsx", ".xls", ".json", ".parquet", ".npy", ".mat", ".gexf", ".tar", ".tgz", ".zst"),
)
READERS: dict[str, Callable[..., Supplied]] = {".gml": read_gml, ".graphml": read_graphml}


def reader_for(path: Path) -> Callable[..., Supplied]:
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if path.is_dir():
        return read_folder if tables_in(path) else read_tu
    suffix = path.suffix.lower()
    if suffix == ".npz":
        _members(path)
        return read_npz
    if suffix == ".zip":
        members = _members(path)
        if len(members) != 1:
            return read_tu
        suffix = Path(members[0]).suffix.lower()
    elif suffix in COMPRESSED:
        suffix = Path(path.stem).suffix.lower()
    if suffix in NOT_READ or suffix == ".npz":
        raise ValueError(
            f"{path}: {suffix} files are not read. Use CSV, TSV, MatrixMarket, GraphML, GML, plain "
            "npz or TU files, or load it yourself and pass the graph"
        )
    return READERS.get(suffix, read_tables)


def _members(path: Path) -> list[str]:
    """The names in an archive, once it is known to be whole and within the limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except zipfile.BadZipFile:
        raise ValueError(f"{path} is damaged, or is not a {path.suffix} file") from None
    if (size := sum(entry.file_size for entry in entries)) > MAX_BYTES:
        raise ValueError(f"{path} holds {size:,} bytes; the limit is {MAX_BYTES:,}")
    return [entry.filename for entry in entries]
