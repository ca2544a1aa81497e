"""Where caches go, how files are written, and how content is named."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import platformdirs


def cache_folder(kind: str) -> Path:
    """The folder for one kind of cached file. It may not exist yet."""
    root = os.environ.get("GRAPHATTACK_CACHE") or platformdirs.user_cache_dir("graphattack")
    return Path(root) / kind


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a draft path that replaces `path` only once the block has written it whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def content_hash(*parts: object) -> str:
    """Hash arrays by shape, type and bytes, and anything else by its `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:20]
