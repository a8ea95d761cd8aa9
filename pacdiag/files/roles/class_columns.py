"""Tables in which each member has one column per class, and the evidence that they do."""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES
from pacdiag._words import some
from pacdiag.files.roles.advice import naming, option
from pacdiag.files.roles.class_names import (
    ClassColumns,
    class_sets,
    known_names,
    name_classes,
    says_classes,
)
from pacdiag.files.roles.evidence import CLEAR, rise
from pacdiag.files.roles.member_columns import are_log_probabilities
from pacdiag.files.roles.prediction_columns import Chosen
from pacdiag.files.roles.spelling import are_among, class_values
from pacdiag.files.roles.templates import (
    Grid,
    as_template,
    find_grid,
    numbers_in,
    trimmings,
    words_of,
)
from pacdiag.predictions.values import SUM_TOLERANCE, are_whole

#: What is computed from a row of class scores, and saved beside it.
_SUMMARIES = {"max", "min", "sum", "mean", "std", "norm", "margin", "entropy", "diff"}
#: Beyond this many members, they are not compared in pairs.
_MOST_PAIRED = 50
_OF_RANKING = re.compile(r"(?i)label|class|top|pred|indices")
_TEMPLATE = "a template such as key='{member}_prob_{class}' (--key '{member}_prob_{class}')"


class MembersByClasses(NamedTuple):
    names: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]
    classes: list[Any] | None


def may_be_classes(chosen: Chosen) -> bool:
    """Say whether the options and the labels leave it open that the columns are classes."""
    seen = chosen.labels.seen
    if chosen.options.member_axis is not None or chosen.kind not in (*CLASS_SCORES, None):
        return False
    return len(chosen.keys) > 1 and chosen.are_numbers and (seen is None or are_whole(seen))


def classes_of(chosen: Chosen) -> ClassColumns:
    """Return the columns with their classes, as one member."""
    listed = chosen.options.classes.values
    are_positions = chosen.are_list_entries and all(map(str.isdecimal, chosen.names))
    if are_positions and listed and len(listed) == len(chosen.keys):
        return ClassColumns(chosen.keys, list(listed))  # a list follows classes=, as an array does
    return name_classes(chosen.keys, chosen.names, chosen.options, chosen.labels)


def without_others(chosen: Chosen) -> Chosen:
    """Leave out the columns that stand beside complete sets of classes, such as ``prob_max``."""
    sample, labels = chosen.sample, chosen.labels
    if labels.n_columns or sample.sum_to_one(chosen.keys):
        return chosen
    if summaries := set(_summaries(chosen)):
        rest = [key for key in chosen.keys if key not in summaries]
        grid = find_grid(rest, rest)
        candidates = [rest, grid.keys[0], grid.transposed().keys[0]] if grid else [rest]
        if any(map(sample.sum_to_one, candidates)):
            return chosen.only(rest)
    chosen = _called_scores(chosen)
    sets = class_sets(chosen.keys, sample, chosen.options)
    sets = [keys for keys in sets if sample.sum_to_one(keys)] or sets
    within = {key for keys in sets for key in keys}
    others = [key for key in chosen.keys if key not in within]
    if not sets or not others:
        return chosen
    narrowed = chosen.only(key for key in chosen.keys if key in within)
    if sample.sum_to_one(sets[0]):
        _check_no_member_left(chosen, sets[0], others)
        return narrowed
    if known_names(chosen.options, labels):
        if chosen.options.classes.values:
            return narrowed
        # A class that no example has cannot be told from a feature, unless it is named alike.
        if len(sets) == 1 and chosen.names == chosen.keys and not _are_named_alike(sets[0], others):
            raise _may_be_no_classes(chosen, others)
        return chosen
    are_many = labels.seen is not None and len(labels.seen) > 2
    are_logits = chosen.options.kind == "logits" or {"logit", "logits"} & set(words_of(sets[0][0]))
    are_numerals = all(map(str.isdecimal, sets[0])) and not _all_rise(narrowed)
    are_certain = says_classes(sets[0]) or (are_many and (are_logits or are_numerals))
    return narrowed if are_certain else chosen


def _called_scores(chosen: Chosen) -> Chosen:
    """Keep the columns such as ``rf_logit_cat`` or ``LABEL_1``, if they cover many classes."""
    seen = chosen.labels.seen
    called = [key for key in chosen.keys if {"logit", "logits", "label"} & set(words_of(key))]
    return chosen.only(called) if seen is not None and 2 < len(seen) <= len(called) else chosen


def _are_named_alike(keys: list[str], others: list[str]) -> bool:
    shared = set.intersection(*(set(words_of(key)) for key in keys))
    return all(shared <= set(words_of(key)) for key in others)


def _summaries(chosen: Chosen) -> list[str]:
    """Return the columns that are named as a summary of the others, and after no class."""
    words = _SUMMARIES - set(words_of(" ".join(known_names(chosen.options, chosen.labels))))
    *_, parts = trimmings(chosen.keys, within_words=True)
    pairs = zip(chosen.keys, parts, strict=True)
    found = [key for key, part in pairs if words & {*words_of(key), *words_of(part)}]
    return found if len(found) < len(chosen.keys) else []


def check_no_summaries(chosen: Chosen, members: Sequence[Sequence[str]]) -> None:
    """Refuse a class such as ``logit_max``, if there are more classes than the labels show."""
    seen = chosen.labels.seen
    if seen is None or len(members[0]) <= len(seen) or chosen.sample.sum_to_one(members[0]):
        return
    of_first = _summaries(chosen.only(members[0]))
    if of_first and chosen.options.classes.size != len(members[0]):
        positions = list(map(members[0].index, of_first))
        raise _may_be_no_classes(chosen, [keys[j] for keys in members for j in positions])


def _may_be_no_classes(chosen: Chosen, keys: list[str]) -> InputError:
    return chosen.error(
        f"no label is in the names {some(keys)}, so those columns may or may not be classes. If "
        f"they are not, pass {naming('ignore_key', keys)}. If they are, name all the classes' "
        "columns with key= (--key).",
        "ambiguous_classes",
        keys=tuple(keys),
    )


def _check_no_member_left(chosen: Chosen, keys: list[str], others: list[str]) -> None:
    """Refuse to leave out columns that are named as a member's classes are, such as an odd one."""
    classes = set(words_of(" ".join(keys))) - set.intersection(*(set(words_of(k)) for k in keys))
    summaries = _summaries(chosen)
    alike = [key for key in others if classes & set(words_of(key)) and key not in summaries]
    block = chosen.sample.block(alike) if alike else np.zeros(0)
    if len(alike) > 1 and ((block >= 0) & (block <= 1)).all():
        raise chosen.error(
            f"the columns {some(keys)} are one member's probabilities, but {some(alike)} do not sum"
            f" to 1. If they are no member's, pass {naming('ignore_key', alike)}. Otherwise give "
            f"{_TEMPLATE}.",
            "ambiguous_predictions",
            keys=tuple(alike),
        )


def members_by_classes(chosen: Chosen) -> MembersByClasses | None:
    """Read one column per member and class, such as ``rf_cat, rf_dog, knn_cat, knn_dog``."""
    if chosen.sample.sum_to_one(chosen.keys):
        return None
    if (grid := find_grid(chosen.names, chosen.keys)) is None:
        return None
    readings = [(one, _grid_classes(chosen, one)) for one in (grid, grid.transposed())]
    fitting = [pair for pair in readings if any(map(chosen.sample.sum_to_one, pair[0].keys))]
    fitting = fitting or [pair for pair in readings if _fits_the_labels(chosen, *pair)]
    if not fitting:
        return None
    # Where both halves of the names are numbers, only the values tell the classes from the seeds.
    agreements = [_agreement(chosen, named) for _, named in fitting]
    grid, named = fitting[-1 if agreements[-1] > agreements[0] + CLEAR / 2 else 0]
    order = [grid.keys[0].index(key) for key in named.keys]
    keys = tuple(tuple(row[j] for j in order) for row in grid.keys)
    return MembersByClasses(grid.members, keys, named.classes)


def _grid_classes(chosen: Chosen, grid: Grid) -> ClassColumns:
    listed = chosen.options.classes.values
    if chosen.are_list_entries and listed and len(listed) == len(grid.classes):
        return ClassColumns(grid.keys[0], list(listed))
    return name_classes(grid.keys[0], grid.classes, chosen.options, chosen.labels)


def _fits_the_labels(chosen: Chosen, grid: Grid, named: ClassColumns) -> bool:
    """Say whether the classes spell the labels, or each column clearly rises with its own."""
    seen, classes = chosen.labels.seen, named.classes or []
    wanted = known_names(chosen.options, chosen.labels) or seen
    if wanted is None or len(wanted) > len(named.keys):
        return False
    if _all_rise(chosen.only(named.keys)):
        return False
    if not are_among(wanted, classes):
        return not isinstance(wanted[0], str) and _agreement(chosen, named) > CLEAR
    may_be_seeds = len(wanted) <= 2 and not isinstance(classes[0], str)  # rf_0, rf_1, ...
    return not may_be_seeds or says_classes(grid.keys[0]) or _agreement(chosen, named) > CLEAR


def _agreement(chosen: Chosen, named: ClassColumns) -> float:
    """Return how clearly a member's columns rise in the rows of their own classes, on average."""
    seen, classes = chosen.labels.seen, named.classes
    are_spelt = seen is not None and classes and are_among(seen, classes)
    labels = classes if classes and are_spelt else range(len(named.keys))
    pairs = list(zip(named.keys, labels, strict=True))[:_MOST_PAIRED]
    return float(np.mean([chosen.sample.rise_with_class(key, label) for key, label in pairs]))


def check_not_ranked(chosen: Chosen) -> None:
    """Refuse scores that each row lists from the highest down, and so not by class."""
    keys, columns = chosen.keys, chosen.table.columns
    beside = [key for key in chosen.other_keys if _OF_RANKING.search(key)]
    if len(beside) < len(keys) and not all({"top", "rank"} & set(words_of(key)) for key in keys):
        return
    if all((columns[left].values >= columns[right].values).all() for left, right in pairwise(keys)):
        raise chosen.error(
            f"each row lists {some(keys)} from the highest down, and not by class. Take the "
            f"predicted classes with {naming('key', beside[:1])}, or save one column per class.",
            "ranked_scores",
        )


def are_classes(chosen: Chosen) -> bool:
    """Say whether the columns are one member's classes, or else each a member."""
    keys, kind, labels, seen = chosen.keys, chosen.kind, chosen.labels, chosen.labels.seen
    if chosen.sample.sum_to_one(keys) or labels.n_columns == len(keys):
        return True
    rows = chosen.sample.block(keys)
    if kind is None and are_whole(rows):
        return False
    if are_log_probabilities(chosen) and seen is None and not chosen.options.kind:
        return bool(np.median(abs(np.exp(rows).sum(axis=1) - 1)) < SUM_TOLERANCE)
    if seen is None:
        return not chosen.options.classes.size == 2 < len(keys)
    if labels.values is not None and labels.values.ndim > 1:
        return True

    classes = classes_of(chosen).classes
    # `seed0, seed1, seed2` have the numbers of three classes too.
    may_be_seeds = classes != class_values(chosen.names) and not says_classes(keys)
    name_the_labels = are_among(seen, classes or ()) and (labels.are_text or not may_be_seeds)
    name_both_labels = name_the_labels and len(keys) == 2
    may_be_probs = kind != "logits" and bool(((rows >= 0) & (rows <= 1)).all())
    if len(seen) <= 2 and may_be_probs and not name_both_labels:
        _check_no_pairs(chosen)
        return False
    if len(seen) > len(keys) and kind in ("probs", None):
        return False  # confidences, or regression on whole numbers, which kind= must then confirm
    if chosen.options.classes.size == len(keys) and chosen.options.classes.values is None:
        return True
    if len(seen) > 2 and len(keys) > len(seen) and find_grid(chosen.names, keys):
        raise _unexplained_grid(chosen)
    # Scores that no name explains may as well be regression members, on whole-numbered targets.
    if len(seen) > 2:
        are_explained = bool(kind) or name_the_labels or labels.are_text or classes is None
    else:
        are_explained = name_both_labels
    if (are_explained or chosen.options.classes.size == len(keys)) and not _all_rise(chosen):
        return True
    raise _classes_or_members(chosen)


def _all_rise(chosen: Chosen) -> bool:
    """Say whether every column moves one way with the labels, as members do and classes cannot."""
    targets = chosen.sample.targets
    if targets is None:
        return False
    rises = np.array(
        [rise(chosen.sample.column(key), targets) for key in chosen.keys[:_MOST_PAIRED]]
    )
    return bool((rises > CLEAR).all() or (rises < -CLEAR).all())


def _check_no_pairs(chosen: Chosen) -> None:
    """Refuse binary members of which two sum to 1, since those are one member's two classes."""
    if len(chosen.keys) > _MOST_PAIRED or chosen.options.keys:
        return
    for pair in combinations(chosen.keys, 2):
        totals = chosen.sample.block(pair).sum(axis=1)
        if (abs(totals - 1) <= SUM_TOLERANCE).all() and chosen.sample.column(pair[0]).std() > 0.02:
            others = [key for key in chosen.keys if key not in pair]
            raise chosen.error(
                f"the columns {some(pair)} sum to 1, so they are one member's classes. If "
                f"{some(others)} are no predictions, pass {naming('ignore_key', others)}. "
                "Otherwise name each member's column of class 1 with key= (--key).",
                "ambiguous_predictions",
                keys=pair,
            )


def _unexplained_grid(chosen: Chosen) -> InputError:
    return chosen.error(
        f"the names {some(chosen.keys)} seem to pair members with classes, but do not spell the "
        f"labels. Say which part is which with {_TEMPLATE}. If each column is a class, pass "
        f"{option('classes', len(chosen.keys))}.",
        "classes_or_members",
    )


def _classes_or_members(chosen: Chosen) -> InputError:
    keys, seen = chosen.keys, chosen.labels.seen
    n_labels = 0 if seen is None else len(seen)
    members = f"If they are members, pass {option('member_axis', 1)}."
    if n_labels > 2 and not chosen.options.kind:
        members = f"If they are regression members, pass {option('kind', 'means')}."
    classes = f"If they are one member's classes, pass {option('classes', len(keys))}."
    some_only = f"If only some of them are, name those with key= (--key), or give {_TEMPLATE}."
    # Two members move together, and two classes move apart.
    if _all_rise(chosen) or (len(keys) == 2 and rise(*map(chosen.sample.column, keys)) > 0):
        choices = [members, classes]
    elif n_labels == len(keys) or (n_labels > 2 and numbers_in(keys) is not None):
        choices = [classes, members]
    else:
        # With more columns than labels, classes= may well make classes of what are none.
        sets = class_sets(keys, chosen.sample, chosen.options)
        sets = [one for one in sets if n_labels > 2 or says_classes(one)]
        if others := [key for key in keys if sets and not any(key in one for one in sets)]:
            some_only = f"If the classes are {some(sets[0])}, pass {naming('ignore_key', others)}."
        elif len(sets) > 1:
            templates = [as_template(one, "class") for one in sets]
            some_only = f"If the classes are {some(sets[0])}, pass {naming('key', templates)}."
        choices = [some_only, members]
        if numbers_in(keys) is not None or classes_of(chosen).classes is None:
            choices = [members, classes]
    return chosen.error(
        f"each of the columns {some(chosen.names)} may be a class or a member. {' '.join(choices)}",
        "classes_or_members",
    )
