"""Where caches go, how files are written, and how content is named."""

import functools
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from graphattack_env.core.features import MAX_DENSE_CELLS, dense_blocks
from graphattack_env.core.progress import console


def cache_folder(kind: str) -> Path:
    """The folder for one kind of cached file. It may not exist yet."""
    root = os.environ.get("GRAPHATTACK_CACHE") or platformdirs.user_cache_dir("graphattack")
    return Path(root) / kind


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a draft path that replaces `path` only once the block has written it whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_to_cache(path: Path, content: bytes) -> None:
    """Work goes on if the cache is read-only or full."""
    try:
        with atomic(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        _say_once(
            f"The cache cannot be written ({error.strerror}), so the next run will repeat this "
            "work. Set GRAPHATTACK_CACHE to a folder that can"
        )


@functools.cache
def _say_once(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def cache_lock(path: Path) -> Iterator[None]:
    """Let one process at a time make a cached file. A read-only cache needs no lock."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock"))
        yield


def content_hash(*parts: object) -> str:
    """Hash arrays by shape, type and bytes, and anything else by its `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        elif hasattr(part, "toarray"):
            for chunk in _sparse_chunks(part):
                digest.update(chunk)
        else:
            digest.update(repr(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:20]


def _sparse_chunks(matrix: Any) -> Iterator[bytes | memoryview]:
    """The bytes of the equal dense array, as long as there can be one."""
    yield f"{matrix.dtype.str}{matrix.shape}".encode()
    if matrix.shape[0] * matrix.shape[1] <= MAX_DENSE_CELLS:
        yield from (block.data for block in dense_blocks(matrix))
    else:
        yield from (part.tobytes() for part in (matrix.indptr, matrix.indices, matrix.data))


def write_versioned(path: str | Path, kind: str, version: int, content: dict[str, Any]) -> None:
    refuse_to_replace_newer(path, kind, version)
    text = json.dumps({"format": kind, "format_version": version, **content}, indent=1)
    write_text(path, text + "\n")


def refuse_to_replace_newer(path: str | Path, kind: str, version: int) -> None:
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError):
        return
    if isinstance(content, dict) and content.get("format") == kind:
        check_version(content, path, kind, version)


def read_versioned(path: str | Path, kind: str, version: int) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    return check_version(content, path, kind, version)


def check_version(content: Any, path: str | Path, kind: str, version: int) -> dict[str, Any]:
    """Accept every version up to `version`. The caller migrates the older ones."""
    if not isinstance(content, dict) or content.get("format") != kind:
        raise ValueError(f"{path} is not a {kind} file")
    require_known_version(content.get("format_version"), path, version)
    return content


def require_known_version(found: object, path: str | Path, version: int) -> None:
    if found not in range(1, version + 1):
        raise ValueError(
            f"{path} has format version {found!r}, and this release reads up to version "
            f"{version}. Upgrade graphattack-env"
        )
