"""Compiled kernels on disk: one file for each signature, which starts with its checksum.

Numba's own cache unpickles whatever it finds, and does not read a folder that it cannot write to.
"""

import functools
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize, sigutils
from numba.core.caching import NullCache, _cache_log
from numba.core.compiler import CompileResult

from graphattack_env.core.storage import cache_folder, content_hash, write_to_cache

FORMAT_VERSION = 1  # part of each file's name
CHECKSUM_BYTES = 32


@functools.cache
def _kernel_folder() -> Path:
    """A folder for this version of the source. Any file may hold a helper or a constant."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return cache_folder("kernels") / content_hash(hashlib.sha256(b"".join(sources)).hexdigest())


class KernelCache(NullCache):
    """What a Numba dispatcher asks of its cache. A damaged file counts as a missing one."""

    def __init__(self, function: Any) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.folder = _kernel_folder()

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != _checksum(path, pickled):
            return None
        _cache_log("[cache] data loaded from %s", path)  # under NUMBA_DEBUG_CACHE=1
        return CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        path = self._path(signature, compiled.codegen)
        pickled = serialize.dumps(compiled._reduce())
        write_to_cache(path, _checksum(path, pickled) + pickled)
        _cache_log("[cache] data saved to %s", path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        argument_types, _ = sigutils.normalize_signature(signature)
        versions = (FORMAT_VERSION, sys.version_info[:2], numba.__version__, llvmlite.__version__)
        processor = codegen.magic_tuple()
        key = content_hash(self.name, *map(str, argument_types), versions, processor)
        return self.folder / f"{self.name.rpartition('.')[2]}-{key}.kernel"


def _checksum(path: Path, pickled: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot stand in for another's."""
    return hashlib.sha256(path.name.encode() + pickled).digest()
