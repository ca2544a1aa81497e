"""Finding a named data set in GRAPHATTACK_DATA, or downloading it once."""

import os
from pathlib import Path

import pooch
from filelock import FileLock

from graphattack_env.core.storage import cache_folder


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
    if path.exists():
        return path
    if os.environ.get("GRAPHATTACK_OFFLINE", "0") not in ("", "0"):
        raise FileNotFoundError(
            f"{path.name} is not in {path.parent}, and GRAPHATTACK_OFFLINE forbids downloading it"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        try:
            pooch.retrieve(url, sha256, path.name, path.parent)
        except OSError as error:
            raise FileNotFoundError(f"could not download {url}: {error}") from error
    return path
