"""Finding a named data set in GRAPHATTACK_DATA, or downloading it once."""

import functools
import hashlib
import os
import tempfile
from pathlib import Path

import pooch

from graphattack_env.core.storage import cache_folder, cache_lock


def local_copy(name: str) -> Path | None:
    """The folder `name` or the file `name.zip` in the data folder, in any letter case."""
    root = os.environ.get("GRAPHATTACK_DATA")
    if not root:
        return None
    if not Path(root).is_dir():
        raise FileNotFoundError(f"GRAPHATTACK_DATA is {root}, which is not a folder")
    entries = {path.name.lower(): path for path in Path(root).iterdir()}
    return entries.get(name.lower()) or entries.get(f"{name.lower()}.zip")


def download(url: str, file: str, sha256: str | None = None) -> Path:
    """The cached copy of `url`, as `file` in the cache folder."""
    path = cache_folder("data") / file
    if _is_whole(path, sha256):
        return path
    if os.environ.get("GRAPHATTACK_OFFLINE", "0") not in ("", "0"):
        raise FileNotFoundError(
            f"{path.name} is not in {path.parent} or is damaged, and GRAPHATTACK_OFFLINE forbids "
            "downloading it"
        )
    if not _can_write_to(path.parent):
        path = Path(_scratch_folder().name, file)
    with cache_lock(path):
        try:
            pooch.retrieve(url, sha256, path.name, path.parent)
        except OSError as error:
            raise FileNotFoundError(f"could not download {url}: {error}") from error
    return path


def _is_whole(path: Path, sha256: str | None) -> bool:
    if not path.exists():
        return False
    return sha256 is None or hashlib.sha256(path.read_bytes()).hexdigest() == sha256


def _can_write_to(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """In place of a read-only cache, until the process ends."""
    return tempfile.TemporaryDirectory(prefix="graphattack-")
