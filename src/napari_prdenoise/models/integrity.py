"""Tells a model file whose weights were damaged on the way, though its header is whole."""

import zlib
from pathlib import Path
from typing import Any

LAST_VERSION_WITHOUT_CHECKSUM = 3
# Trained weights never hold this many zero bytes in a row. A copy that broke off does.
ZEROS = bytes(512)


def _weights(contents: bytes) -> bytes:
    """A safetensors file starts with the length of its header."""
    return contents[8 + int.from_bytes(contents[:8], "little") :]


def checksum(contents: bytes) -> int:
    """The CRC-32 of the weights in a safetensors file, whatever its header says."""
    return zlib.crc32(_weights(contents))


def check_weights(path: Path, header: dict[str, Any]) -> None:
    """Raise ValueError if a file's weights are not those that were saved."""
    contents = path.read_bytes()
    if "crc32" in header:
        whole = checksum(contents) == header["crc32"]
    else:
        old = header["format_version"] <= LAST_VERSION_WITHOUT_CHECKSUM
        whole = not (old and ZEROS in _weights(contents))
    if not whole:
        raise ValueError("its weights are damaged")
