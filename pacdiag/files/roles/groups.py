"""Which columns or arrays say what rows belong together: groups, folds and splits."""

from collections.abc import Sequence

from pacdiag._errors import InputError
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.roles.ids import named_id_keys


def group_keys(source: Input, options: Options) -> list[str]:
    """Return the keys of the groups that the user asked for."""
    if source.purpose != "groups":
        return source.file.matching(options.groups_key) if options.groups_key is not None else []
    file = source.file
    named = [key for key in file if usual_names.plain(key) in usual_names.GROUPS]
    unnamed = [key for key in source.keys_besides() if not usual_names.is_index(key)]
    keys = named or unnamed or list(file)
    if len(keys) != 1:
        raise InputError(
            f"{file}: which of {some([*file], 20)} holds the groups? Name it 'group', or pass "
            "that column as groups=, in a Series or a dict by id.",
            code="ambiguous_groups",
            file=str(file.path),
        )
    return keys


def declared_groups(inputs: Sequence[Input]) -> str | None:
    """Return the key that a file names as its groups, as `pacdiag.torch.predict` has it do."""
    for file in (source.file for source in inputs if source.holds_predictions):
        for key in _declaring_keys(file):
            return str(file[key][()])
    return None


def split_keys(file: ArrayFile) -> list[str]:
    return _named(file, usual_names.SPLITS) if isinstance(file, Table) else []


def fold_keys(file: ArrayFile) -> list[str]:
    return _named(file, usual_names.FOLDS)


def repeatable_keys(file: ArrayFile, options: Options) -> list[str]:
    """Return the ids whose repeats would show dependent rows, unless the groups are given."""
    if options.groups is not None:
        return []
    return [*named_id_keys(file, options).values(), *_named(file, usual_names.GROUPS)]


def checked_keys(source: Input, options: Options) -> list[str]:
    """Return the keys that are read only to find training examples or dependent rows."""
    if not source.holds_predictions:
        return []
    file = source.file
    return [
        *split_keys(file),
        *repeatable_keys(file, options),
        *fold_keys(file),
        *_declaring_keys(file),
    ]


def free_keys(source: Input, options: Options) -> list[str]:
    """Return the keys that are left for the labels and the predictions."""
    return source.keys_besides(*group_keys(source, options), *checked_keys(source, options))


def _declaring_keys(file: ArrayFile) -> list[str]:
    if isinstance(file, Table):
        return []
    return [key for key in _named(file, [usual_names.GROUPED_BY]) if file[key].ndim == 0]


def _named(file: ArrayFile, usual: Sequence[str]) -> list[str]:
    return [key for key in file if usual_names.plain(key) in usual and not file.is_pickled(key)]
