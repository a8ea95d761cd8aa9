"""A file's suffix and stem, looking through ``.gz``."""

from pathlib import Path


def suffix_of(path: Path) -> str:
    """``A.CSV.gz`` has the suffix ``.csv``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
