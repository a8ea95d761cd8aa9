"""The checksums of a zip archive, which neither a memory map nor ``torch.load`` looks at."""

import struct
import zipfile
from typing import IO

_CHUNK_BYTES = 1 << 20


def seek_data(archive: IO[bytes], part: zipfile.ZipInfo) -> int:
    """Go to the first byte of a part, without reading the directory again, and return its place."""
    archive.seek(part.header_offset + 26)  # the local header ends with two lengths
    return archive.seek(part.header_offset + 30 + sum(struct.unpack("<HH", archive.read(4))))


def check_part(archive: IO[bytes], part: zipfile.ZipInfo) -> None:
    """Read a part once, in small pieces. It raises `zipfile.BadZipFile` if the part is damaged."""
    seek_data(archive, part)
    with zipfile.ZipExtFile(archive, "r", part) as stream:
        while stream.read(_CHUNK_BYTES):
            pass
