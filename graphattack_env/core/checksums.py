"""A checksum inside a safetensors file, which covers its header and its tensors.

The file is made with `BLANK` in its metadata. The hash of those bytes then takes the blank's place.
"""

import hashlib
import json

BLANK = {"checksum": "sha256:" + "0" * 64}
SUSPECT_ZEROS = 64  # bytes


class Damaged(ValueError):
    """A file is not as it was written."""


def with_checksum(content: bytes) -> bytes:
    """Fill in the checksum of a file whose metadata includes `BLANK`."""
    return content.replace(BLANK["checksum"].encode(), _checksum(content).encode(), 1)


def read_metadata(content: bytes) -> dict[str, str]:
    """Unverified. The safetensors library reads metadata from a path only, not from bytes."""
    header_length = int.from_bytes(content[:8], "little")
    try:
        return dict(json.loads(content[8 : 8 + header_length])["__metadata__"])
    except (ValueError, KeyError, TypeError):
        raise Damaged("its header cannot be read") from None


def verify(content: bytes, version: int, expected_zeros: int = 0) -> None:
    """Raise `Damaged` unless the file is whole.

    Files of format version 1 have no checksum. A crash or a broken copy leaves zeros at their end,
    which trained weights never do. `expected_zeros` is how many bytes other tensors may leave.
    """
    stated = str(read_metadata(content).get("checksum", ""))
    if version == 1 and not stated:
        if content.endswith(bytes(SUSPECT_ZEROS + expected_zeros)):
            raise Damaged("its end is filled with zeros")
        return
    as_made = content.replace(stated.encode(), BLANK["checksum"].encode(), 1)
    if stated != _checksum(as_made):
        raise Damaged("it does not match its checksum")


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
