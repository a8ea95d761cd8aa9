"""Which columns of a table are the predictions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Kind
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.cells import folded
from pacdiag.files.formats.table import Table
from pacdiag.files.roles.advice import naming
from pacdiag.files.roles.class_names import class_sets, says_classes
from pacdiag.files.roles.companions import without_companions
from pacdiag.files.roles.evidence import CLEAR, Sample, rise
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.label_columns import are_flags, submitted_column
from pacdiag.files.roles.named_columns import plain_keys
from pacdiag.files.roles.spelling import (
    FAMILIES,
    are_among,
    family,
    is_negated_likelihood,
    marked_singly,
    without_family_word,
)
from pacdiag.predictions.values import probability_rows

#: What `pred_label`, `pred_std` and their like hold: no member of the family `pred_`.
_COMPANIONS = ("votes", *usual_names.SCALES, "var", "variance", "lower", "upper")
_CHOOSE = "Choose the columns with key= (--key), once for each or as a pattern such as 'prob_*'."


@dataclass(frozen=True, eq=False)
class Chosen:
    """The columns of a table's predictions, and their setting. ``free`` has the others too."""

    sample: Sample
    keys: tuple[str, ...]
    free: Sequence[str]
    options: Options

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def labels(self) -> KnownLabels:
        return self.sample.labels

    @cached_property
    def other_keys(self) -> list[str]:
        keys = set(self.keys)
        return [key for key in self.free if key not in keys]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The class or member that each column names, without a word such as ``prob_``."""
        if self.labels.are_text and are_among(self.labels.seen, self.keys):  # such as Class_1
            return self.keys
        return tuple(without_family_word(self.keys, [word for _, word in FAMILIES]).values())

    @cached_property
    def kind(self) -> Kind | None:
        named = kind_of(self.keys)
        # BigQuery and PyCaret call a regression's prediction a predicted label too.
        if named == "votes" and all(self.table.columns[key].has_fractions for key in self.keys):
            named = None
        return self.options.kind or named

    @cached_property
    def are_numbers(self) -> bool:
        columns = (self.table.columns[key] for key in self.keys)
        return any(column.holds_numbers or not column.is_text for column in columns)

    @cached_property
    def are_list_entries(self) -> bool:
        return all(self.table.columns[key].is_list_entry for key in self.keys)

    def only(self, keys: Iterable[str]) -> "Chosen":
        return replace(self, keys=tuple(keys))

    def error(self, problem: str, code: str, **facts: Any) -> InputError:
        return InputError(f"{self.table}: {problem}", code=code, file=str(self.table.path), **facts)


def prediction_columns(sample: Sample, free: Sequence[str], options: Options) -> Chosen:
    """Return the columns that ``key=`` names, or else those whose names or values suggest it."""
    if options.keys:
        return Chosen(sample, tuple(plain_keys(sample.table, free, options.keys)), free, options)
    return Chosen(sample, tuple(_choose(sample, free, options)), free, options)


def kind_of(columns: Sequence[str]) -> Kind | None:
    """Return the kind that the names of the prediction columns imply, if any."""
    if len(columns) == 1 and (kind := usual_names.kind_of(columns[0])):
        return kind
    marking = (kind for kind, word in FAMILIES if len(family(columns, word)) == len(columns))
    return next(marking, None)


def _choose(sample: Sample, free: Sequence[str], options: Options) -> list[str]:
    table, labels = sample.table, sample.labels
    if submitted := submitted_column(free):
        return [submitted]
    numeric = [key for key in free if table.columns[key].holds_numbers]
    listed = options.classes.values
    if listed and isinstance(listed[0], str) and (named := _named_after(listed, numeric)):
        return named
    seen = labels.seen
    are_names = seen is not None and seen.dtype.kind in "Ub" and len(seen) > 1
    if seen is not None and are_names and (named := _named_after(seen.tolist(), numeric)):
        return _with_unseen_classes(sample, named, numeric)

    candidates = [
        key for key in numeric if not usual_names.is_bookkeeping(key) or _is_a_model(key, sample)
    ]
    marked, passed_over = _by_usual_name(sample, numeric, candidates, options.kind)
    if marked:
        return marked
    unmarked = _unmarked(sample, free, candidates)
    if passed_over and not (
        sample.sum_to_one(unmarked) or _hold_classes(unmarked, sample, options)
    ):
        raise _ambiguous(table, list(dict.fromkeys(passed_over + unmarked)))
    return unmarked


def _hold_classes(keys: Sequence[str], sample: Sample, options: Options) -> bool:
    """Say whether some of the columns are a member's scores for all the classes."""
    sets = class_sets(keys, sample, options)
    if options.kind in CLASS_SCORES:
        return bool(sets)
    return any(sample.sum_to_one(one) or says_classes(one) or "logit" in one[0] for one in sets)


def _is_a_model(key: str, sample: Sample) -> bool:
    """Tell the forecasting model VAR from a variance, which is not centred on the labels."""
    targets = sample.targets
    if usual_names.plain(key) != "var" or targets is None or sample.table.columns[key].is_text:
        return False
    values = sample.column(key)
    return rise(values, targets) > CLEAR and bool(
        abs(np.mean(values - targets)) < targets.std() / 4
    )


def _named_after(classes: Sequence[object], keys: Sequence[str]) -> list[str]:
    """Return the columns that have the classes' names, if every class has one."""
    names = set(map(folded, classes))
    named = [key for key in keys if folded(key) in names]
    return named if set(map(folded, named)) == names else []


def _by_usual_name(
    sample: Sample, numeric: Sequence[str], candidates: Sequence[str], kind: Kind | None
) -> tuple[list[str], list[str]]:
    """Return the columns that the first fitting word marks, such as ``prob_*`` or ``pred``.

    Also return the columns of a usual name that were passed over, since others hold fractions.
    """
    table = sample.table
    # A family goes by its own names: `prob_train` and `prob_id` may well be classes.
    markable = [
        key for key in numeric if not _is_companion(key, sample) or _is_a_model(key, sample)
    ]
    passed_over: list[str] = []
    for _, word in sorted(FAMILIES, key=lambda entry: kind is None or entry[0] != kind):
        is_word = re.compile(word).fullmatch
        alone = [key for key in candidates if is_word(usual_names.plain(key))]
        marked = family(markable, word)
        are_votes = kind in CLASS_SCORES and not any(_are_scores(table, key) for key in marked)
        if are_votes and any(_are_scores(table, key) for key in candidates):
            marked = {}
        if len(marked) > 1 and not set(marked) <= set(alone):
            rivals = [key for key in alone if key not in marked and _are_scores(table, key)]
            if not rivals:
                return list(marked), []
            if sample.sum_to_one(list(marked)):  # `prob` beside them is the largest, or one of them
                return list(marked), []
            alone = without_companions([*rivals, *marked], sample)
        if len(alone) > 1:
            raise _ambiguous(table, alone)
        if alone and usual_names.plain(alone[0]) != "mean" and _are_scores(table, alone[0]):
            return alone, []

        lone_candidates = (key for key in candidates if not _is_companion(key, sample))
        if chosen := alone or marked_singly(lone_candidates, word):
            # `prediction_label` vouches for `prediction_score`, even among features.
            votes = [key for key in marked_singly(table, word) if usual_names.plain(key) == "votes"]
            is_vouched = votes and len(chosen) == 1 and _are_scores(table, chosen[0])
            if is_vouched or not any(_are_scores(table, k) for k in set(candidates) - set(chosen)):
                return chosen, []
            passed_over += alone
    return [], passed_over


def _is_companion(key: str, sample: Sample) -> bool:
    """Recognise ``pred_label`` and ``pred_std``, but not the probabilities in ``pred_True``."""
    name = usual_names.plain(key)
    if name not in _COMPANIONS or (name == "votes" and sample.table.columns[key].has_fractions):
        return False
    return not (sample.labels.are_text and are_among([name], sample.labels.seen))  # a class "lower"


def _ambiguous(table: Table, keys: Sequence[str]) -> InputError:
    """The first key has the most usual name."""
    return InputError(
        f"{table}: the predictions could be any of {some(keys)}. Choose one, as in "
        f"{naming('key', keys[:1])}, or several, by repeating that or with a pattern such as "
        "'prob_*'.",
        code="ambiguous_predictions",
        file=str(table.path),
        keys=tuple(keys),
    )


def _are_scores(table: Table, key: str) -> bool:
    """Say whether a column has fractions. One that is text is of fractions with a faulty cell."""
    column = table.columns[key]
    return column.is_text or column.has_fractions


def _with_unseen_classes(sample: Sample, named: list[str], numeric: Sequence[str]) -> list[str]:
    """Add the classes that no example has, which only a sum of 1 tells from other columns."""
    table, unseen = sample.table, set(numeric) - set(named)
    others = [
        key
        for key in numeric
        if key in unseen and not usual_names.is_bookkeeping(key) and _are_scores(table, key)
    ]
    if not others:
        return named
    texts = [key for key in others if table.columns[key].is_text]
    small = [key for key in others if key not in texts and abs(sample.column(key)).max() <= 1]
    for together in {*named, *others}, {*named, *small}, set(named):
        if sample.sum_to_one(keys := [key for key in numeric if key in together]):
            return keys
    raise InputError(
        f"{table}: no label is {some(others)}, so those columns may or may not be classes. If they "
        f"are not, pass {naming('ignore_key', others)}. If they are, list all the classes with "
        "classes= (--classes).",
        code="ambiguous_classes",
        file=str(table.path),
        keys=tuple(others),
    )


def _unmarked(sample: Sample, free: Sequence[str], candidates: list[str]) -> list[str]:
    """Choose among columns whose names say nothing."""
    table, labels = sample.table, sample.labels
    if scores := [key for key in candidates if _are_scores(table, key)]:
        # A member that only says 0 or 1, or a class of probability 0, is written in integers.
        with_flags = [
            key for key in candidates if _are_scores(table, key) or are_flags(table.columns[key])
        ]
        if with_flags == scores or not sample.sum_to_one(with_flags):
            return scores
        fits = [probability_rows(sample.block(keys)).mean() for keys in (with_flags, scores)]
        return with_flags if fits[0] >= fits[1] else scores
    if labels.seen is not None and labels.are_text and not labels.numerals:
        is_label = set(labels.seen.tolist()).__contains__
        texts = {key: table.columns[key].text for key in free if table.columns[key].is_text}
        candidates = [key for key, text in texts.items() if text.where(is_label).mean() > 0.5]
    if not candidates and labels.seen is None:
        candidates = [key for key in free if is_negated_likelihood(key)]
    if not candidates:
        raise InputError(
            f"{table}: found no predictions among {some([*table], 20)}. {_CHOOSE}",
            code="no_predictions",
            file=str(table.path),
        )
    return candidates
