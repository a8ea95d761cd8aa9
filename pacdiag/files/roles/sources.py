"""Which arrays of a file are the predictions, and which go with them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pacdiag._errors import InputError
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.paths import stem_of
from pacdiag.files.formats.tables import Table

_CHOOSE = "Choose the predictions with key= (--key), once for each array."


@dataclass(frozen=True)
class Source:
    """One array of predictions, a member or a stack of them; or a whole table."""

    file: ArrayFile
    key: str
    name: str

    def beside(self, usual: Collection[str], advice: str = "Keep only one.") -> str | None:
        """Return the key of an array that goes with this one: of its group and split, if any."""
        found = [
            k
            for k in self.file
            if usual_names.plain(k) in usual and not usual_names.is_posterior(k)
        ]
        if group := _group(self.key):
            found = [key for key in found if _group(key) == group] or found
        if split := usual_names.split_of(self.key):
            own = [key for key in found if usual_names.split_of(key) == split]
            found = own or [key for key in found if usual_names.split_of(key) is None]
        return _only(self.file, found, advice) if found else None

    @property
    def split(self) -> str | None:
        return usual_names.split_of(self.key) or usual_names.split_of(stem_of(self.file.path))


def find_sources(
    files: Sequence[tuple[str, ArrayFile]],
    kind: Kind | None,
    chosen: Sequence[str],
    labels_keys: Sequence[str],
    notes: list[str],
) -> Iterator[Source]:
    for name, file in files:
        if isinstance(file, Table) or "" in file:
            yield Source(file, "", name)
            continue
        found = file.require(chosen) or _prediction_keys(file, kind, labels_keys)
        if len(found) == 1:
            yield Source(file, found[0], name)
            continue
        notes.append(f"Took the arrays {some(found)} of {file.path.name} as members.")
        prefix = f"{name}/" if len(files) > 1 else ""
        short = usual_names.distinctive([key.split("/") for key in found])
        if not all(short) or len(set(short)) < len(short):
            short = found
        for key, own in zip(found, short, strict=True):
            yield Source(file, key, prefix + own)


def _prediction_keys(file: ArrayFile, kind: Kind | None, labels_keys: Sequence[str]) -> list[str]:
    """Return the key of the predictions, or one key a member."""
    if any(
        map(usual_names.is_posterior, file)
    ):  # named after the observed variable, which is often `y`
        return [_only(file, [*file], "Choose one with key= (--key).")]
    preferred = [usual_names.PREDICTIONS[kind], usual_names.PREDICTIONS[None]] if kind else []
    for usual in (*preferred, *usual_names.PREDICTIONS.values()):
        if not (found := [key for key in file if usual_names.plain(key) in usual]):
            continue
        groups, splits = set(map(_group, found)), set(map(usual_names.split_of, found))
        if len(groups) == len(found) > 1 and len(splits) == 1:  # a group a member
            return sorted(found, key=usual_names.natural)
        key = _only(file, found, _CHOOSE)
        if numbered := [k for k in file if re.fullmatch(re.escape(key) + r"[_-]?[0-9]+", k)]:
            raise InputError(f"{file}: it holds {some([key, *numbered])}. {_CHOOSE}")
        return [key]

    # What is left may be numpy.savez(file, resnet=a, vit=b, labels=y).
    rest = [key for key in file.unused() if key not in labels_keys and file.shape(key)]
    rest = [key for key in rest if usual_names.may_be_member(key) and not usual_names.is_id(key)]
    if len({(file.shape(key), usual_names.split_of(key)) for key in rest}) != 1:
        raise InputError(f"{file}: cannot tell which of {some([*file], 20)} to use. {_CHOOSE}")
    keeps_order = file.path.suffix in (".npz", ".pt", ".pth")
    return rest if keeps_order else sorted(rest, key=usual_names.natural)


def _group(key: str) -> str:
    return key.rpartition("/")[0]


def _only(file: ArrayFile, found: Sequence[str], advice: str) -> str:
    if len(found) > 1:
        raise InputError(f"{file}: it could be any of {some(found)}. {advice}")
    return found[0]
