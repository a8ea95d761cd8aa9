"""The bytes of a text file, gzipped or not, become a string."""

import gzip
import io
import math
from pathlib import Path

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag.predictions.limits import check_limit

#: In order of preference. No detector can tell code pages apart from a few names among numbers,
#: so the only one here is Excel's, which is by far the commonest.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]
_ADVICE = "Save it as UTF-8, or name its encoding with encoding= (--encoding)."
_CHUNK_BYTES = 1 << 24


def read_text(path: Path, encoding: str | None) -> tuple[str, tuple[Note, ...]]:
    """Return the text with ``\\n`` ending each line, and a note if a code page was assumed."""
    data = _read_bytes(path)
    notes: tuple[Note, ...] = ()
    if encoding is not None:
        text = _decode_as(data, encoding, path)
    else:
        text, assumed = _decode(data, path)
        if assumed == "cp1252":
            sentence = (
                f"{path.name} is not Unicode, and was read as {assumed}. If its names look wrong, "
                "name its encoding with encoding= (--encoding)."
            )
            notes = (Note("assumed_encoding", sentence, encoding=assumed, file=str(path)),)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), notes


def _decode(data: bytes, path: Path) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    # The library would drop or demote what does not look like prose, and tables never do: left
    # to itself, it garbles valid UTF-8. So it lists the encodings that fit, and our order chooses.
    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    by_encoding = {name: match for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name not in by_encoding:
            continue
        text = str(by_encoding[name])
        # Nearly any bytes pass for UTF-16 that has no byte-order mark, but not with line breaks.
        if _is_text(text) and (name != "utf_16_le" or "\n" in text):
            return text, name
    raise InputError(
        f"{path}: this is not text, or is damaged. {_ADVICE}", code="not_text", file=str(path)
    )


def _decode_as(data: bytes, encoding: str, path: Path) -> str:
    try:
        if _is_text(text := data.decode(encoding)):
            return text
    except UnicodeError:
        pass
    raise InputError(
        f"{path}: this is not {encoding} text, or is damaged. {_ADVICE}",
        code="not_text",
        file=str(path),
        option="encoding",
    )


def _is_text(decoded: str) -> bool:
    """A stray zero may lie in a cell. Many of them mean binary data, or wider characters."""
    start = decoded[:1000]
    return 10 * start.count("\0") <= len(start)


def _read_bytes(path: Path) -> bytes:
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    chunks: list[bytes] = []
    with gzip.open(io.BytesIO(data)) as unpacked:
        while chunk := unpacked.read(_CHUNK_BYTES):
            chunks.append(chunk)
            check_limit("bytes to unpack into memory", len(chunks) * _CHUNK_BYTES, path)
    return b"".join(chunks)
