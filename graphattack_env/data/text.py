"""From a file to its text: unpacked, within the size limit, and decoded."""

import lzma
import math
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
from pandas.io.common import get_handle

MAX_BYTES = 4 * 10**9
MAX_UNPACKED_BYTES = 10**9  # lower, as the only way to learn this size is to unpack the file
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
DAMAGED = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Text:
    path: Path
    content: str  # with Unix line ends
    notes: tuple[str, ...]  # which say so if the encoding is a guess


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> Text:
    return decode(path, read_bytes(path, limit), encoding)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    if path.suffix.lower() in COMPRESSED:
        limit = min(limit, MAX_UNPACKED_BYTES)
    with path.open("rb"):  # a missing or forbidden file keeps its own error
        try:
            with get_handle(path, "rb", compression="infer", is_text=False) as opened:
                opened.handle.seek(limit)  # which keeps nothing in memory
                is_within_limit = not opened.handle.read(1)
                if is_within_limit:
                    opened.handle.seek(0)
                    return opened.handle.read()
        except (*DAMAGED, OSError, ValueError, ImportError, RuntimeError) as error:
            raise ValueError(f"cannot unpack {path}: {shortened(error)}") from None
    raise ValueError(f"{path} holds more than the limit of {limit:,} bytes")


def decode(path: Path, data: bytes, encoding: str | None = None) -> Text:
    notes = []
    if encoding is None:
        encoding = _likely_encoding(data)
        if encoding == "cp1252":
            notes.append(f"{path.name} is read as {encoding}; if names look wrong, say encoding=")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(f"{path} is not {encoding} text. Name its encoding=") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes. If it is text, try encoding='utf-16-le'")
    return Text(path, text.replace("\r\n", "\n").replace("\r", "\n"), tuple(notes))


def _likely_encoding(data: bytes) -> str:
    # Ids look like noise, so only one byte is scored for how much it looks like prose. What counts
    # is that all bytes decode.
    matches = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=ENCODINGS
    )
    best = matches.best()
    return "utf_8" if best is None else best.encoding


def shortened(value: object, most: int = 150) -> str:
    """A cell or a library's error, cut to fit in a message."""
    text = " ".join(str(value).splitlines())
    return text if len(text) <= most else f"{text[:most]}..."


def listed(names: Sequence[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(shortened(name, 30) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
