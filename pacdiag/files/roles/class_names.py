"""Which class each column is of, by what its name has in common with the labels."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from pacdiag.files.roles.evidence import CLEAR, Sample
from pacdiag.files.roles.given import KnownLabels, Options
from pacdiag.files.roles.spelling import are_among, class_values, polarity, spelled
from pacdiag.files.roles.templates import (
    by_template,
    numbers_in,
    trimmings,
    varying_parts,
    words_of,
)

#: Beside one of these words, a number is a class: `c0_xgb`, but not `seed0` or `v1_stack`.
_CLASS_WORD = re.compile(r"class|label|target|c|p|prob(s|as?|ability|abilities)?|logits?|score")
#: What R, Spark and people call columns that they only count.
_COUNTED = re.compile(r"(?i)(v|x|f|_c|col|column|field|unnamed)\W*_?[0-9]+")


class ClassColumns(NamedTuple):
    """One member's columns, with the class of each. A table without a header names no classes."""

    keys: tuple[str, ...]
    classes: list[Any] | None


def known_names(options: Options, labels: KnownLabels) -> list[str]:
    """Return the names that the classes are known to have, from ``classes=`` or the labels."""
    if (listed := options.classes.values) and isinstance(listed[0], str):
        return list(listed)
    return list(labels.seen.tolist()) if labels.seen is not None and labels.are_text else []


def name_classes(
    keys: Sequence[str], names: Sequence[str], options: Options, labels: KnownLabels
) -> ClassColumns:
    """Return the class of each column. ``names`` are the keys without words such as ``prob_``.

    Columns that count up, such as ``V2, V3, V4``, are put in the order of their numbers.
    """
    if (known := known_names(options, labels)) and (spelt := _spelling(known, keys, names)):
        return ClassColumns(tuple(keys), class_values(spelt, labels.numerals))
    classes = class_values(names, labels.numerals)
    if classes is None:
        return ClassColumns(tuple(keys), None)
    numbers = numbers_in(keys) if isinstance(classes[0], str) or max(classes) <= 0 else None
    if numbers is None:
        parts = varying_parts(names)
        are_poles = set(map(polarity, parts)) == {0, 1}
        return ClassColumns(tuple(keys), class_values(parts) if are_poles else classes)

    listed = options.classes.values
    if listed:
        do_count = _COUNTED.fullmatch(keys[0]) and numbers == sorted(numbers)
        are_classes = not do_count and not known and are_among(listed, numbers)
    else:
        are_classes = not known and labels.seen is not None and are_among(labels.seen, numbers)
    if are_classes:
        return ClassColumns(tuple(keys), numbers)
    order = list(range(len(keys)))
    if max(numbers) - min(numbers) == len(numbers) - 1:
        order.sort(key=numbers.__getitem__)
    return ClassColumns(tuple(keys[j] for j in order), [names[j] for j in order])


def _spelling(known: Sequence[str], keys: Sequence[str], names: Sequence[str]) -> list[str] | None:
    """Return the part of each column's name in which all the known classes are found, if any."""
    readings = [list(names), *trimmings(keys)]
    for parts in readings:
        if are_among(known, parts):
            return parts
    # R writes the class "very good" as `very.good`, and people write `VeryGood` or `pvery_good`.
    by_letters = {_letters(name): name for name in known}
    for parts in chain(readings, trimmings(keys, within_words=True)):
        letters = list(map(_letters, parts))
        is_one_to_one = len(by_letters) == len(known) and len(set(letters)) == len(parts)
        if is_one_to_one and set(by_letters) <= set(letters):
            return [by_letters.get(key, part) for key, part in zip(letters, parts, strict=True)]
    return None


def _letters(name: str) -> str:
    return "".join(words_of(name))


def says_classes(keys: Sequence[str]) -> bool:
    """Say whether numbered columns call their numbers classes, as ``LABEL_0, LABEL_1`` do."""
    first, second = map(words_of, keys[:2])
    before = next((j - 1 for j, word in enumerate(first) if second[j : j + 1] != (word,)), -1)
    return before >= 0 and first[before] in ("class", "label", "target", "c")


def class_sets(keys: Sequence[str], sample: Sample, options: Options) -> list[list[str]]:
    """Return each set of columns that has one template, and a column for every label."""
    labels = sample.labels
    known = known_names(options, labels)
    sets = []
    for group in by_template(keys, set(map(words_of, known))):
        classes = name_classes(group, group, options, labels).classes or ()
        wanted = known or labels.seen
        if sample.sum_to_one(group) or (wanted is not None and are_among(wanted, classes)):
            sets.append(group)
    return sets


def two_classes(options: Options, labels: KnownLabels) -> list[Any] | None:
    """Return the classes of a binary task. A column that names none is of the second."""
    if listed := options.classes.values:
        return list(listed) if len(listed) == 2 else None
    if labels.seen is None or len(labels.seen) > 2:
        return None
    if len(labels.seen) == 2:
        return list(labels.seen.tolist())
    return [0, 1] if are_among(labels.seen, [0, 1]) and not labels.are_text else None


def named_class(
    key: str,
    name: str,
    words: Sequence[str],
    classes: Sequence[Any],
    sample: Sample,
    options: Options,
) -> int | None:
    """Return which of two classes a single column is of, if its name says so.

    ``name`` is what stands beside a word such as ``prob_``, and is trusted if it is a class. A
    class among the name's ``words``, as in ``xgb_prob_0``, may be a seed or a model's name, so it
    counts only if the values do not speak against it.
    """
    labels = sample.labels
    if name and (name != key or isinstance(classes[0], str)):
        value = (class_values([name], labels.numerals) or [name])[0]
        if (index := _index_of(value, classes)) is not None:
            return index
    are_indices = isinstance(classes[0], str) and not labels.are_text
    rises = sample.rise_with_class(key, 1 if are_indices else classes[1])
    is_ordered = bool(options.classes.values) or not labels.are_text
    # Whatever word stands beside it, a 0 or a "no" is the first class if the values clearly agree.
    first_words = {"0"} if isinstance(classes[0], str) else {"0", f"{abs(classes[0]):g}"}
    is_hinted = any(word in first_words or polarity(word) == 0 for word in words)
    is_ascending = isinstance(classes[0], str) or classes[0] < classes[1]
    if is_ordered and is_ascending and is_hinted and rises < -CLEAR:
        return 0
    index = _class_within(words, classes, is_ordered)
    return None if index is None or (rises if index else -rises) < -CLEAR else index


def _index_of(value: Any, classes: Sequence[Any]) -> int | None:
    """Find a class by its spelling. Against numbers, "yes" is 1 and "no" is the other."""
    if value in classes:
        return classes.index(value)
    spellings = spelled(classes)
    if (spelling := spelled([value])[0]) in spellings:
        return spellings.index(spelling)
    if (pole := polarity(value)) is None or 1 not in classes:
        return None
    return classes.index(1) if pole else 1 - classes.index(1)


def _class_within(words: Sequence[str], classes: Sequence[Any], is_ordered: bool) -> int | None:
    """Find a class among the words of a name. 0 and 1 may count classes that have an order."""
    found = {}  # the length of each class's mention, since `not_spam` holds `spam` too
    for start, word in enumerate(words):
        before, after = words[max(start - 1, 0) : start], words[start + 1 : start + 2]
        for index, name in enumerate(classes):
            run = words_of(name) if isinstance(name, str) and not name.isdecimal() else ()
            if run and words[start : start + len(run)] == run:
                is_negated = bool({"not", "non", "no"} & set(before))
                found[1 - index if is_negated else index] = len(run) + is_negated
        if word.isdecimal() and any(map(_CLASS_WORD.fullmatch, before or after)):
            position = _index_of(int(word), classes)
            if position is None and is_ordered and int(word) < 2:
                position = int(word)
        elif polarity(word) is not None and any(map(_CLASS_WORD.fullmatch, [*before, *after])):
            position = _index_of(word, classes)
        else:
            continue
        if position is not None:
            found.setdefault(position, 1)
    longest = [index for index, size in found.items() if size == max(found.values())]
    return longest[0] if len(longest) == 1 else None
