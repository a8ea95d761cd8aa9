"""Columns that go with a prediction and are none: interval ends, errors, ranks and diagnostics.

A name alone settles nothing, since ``resnet_se`` and ``lr_high`` may be models. A column is left
out if its name and its values both say that it is a companion. If only the values do, the table is
refused.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import and_

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.roles.advice import naming
from pacdiag.files.roles.evidence import (
    CLEAR,
    TELLING_ROWS,
    Sample,
    never_cross,
    rise,
    standard_ranks,
)
from pacdiag.files.roles.templates import words_of

_WORDS = re.compile(
    r"lo|hi|low|high|lower|upper|lwr|upr|[lu](b|cl|ci|pl)|ci|pi|hdi|hpd|min|max|interval|width"
    r"|q|quantile|percentile|std|stds|stddev|stdev|sd|sigma|scale|se|sem|stderr|mcse|var|variance"
    r"|uncertainty|res|resid|residuals?|err|error|diff|loss|rank|ranking|decile|fold|weight"
    r"|entropy|margin|confidence|conf|leverage|cooksd|level"
)
_AVERAGES = {"mean", "avg", "average", "median", "ens", "ensemble", "blend", "combined"}
#: Quantile regressions that were fitted one by one cross now and then.
_ONE_SIDED = 0.9
#: Beyond this many columns, they are not compared in pairs. So many are draws or seeds.
_MOST_COLUMNS = 200


def without_companions(keys: Sequence[str], sample: Sample) -> list[str]:
    """Return the columns that are predictions, in their order. All must hold numbers."""
    if len(keys) > _MOST_COLUMNS or any(sample.table.columns[key].is_text for key in keys):
        return list(keys)
    shared = reduce(and_, (Counter(words_of(key)) for key in keys))
    own_words = {key: Counter(words_of(key)) - shared for key in keys}
    suspects = [key for key in keys if any(map(_WORDS.fullmatch, own_words[key])) or "%" in key]
    plain = [key for key in keys if key not in suspects]
    companions = set()
    for key in suspects:
        bases = [other for other in keys if _extends(key, other)]
        is_bare = all(_WORDS.fullmatch(word) or word.isdecimal() for word in own_words[key])
        if _accompanies(key, bases or plain, sample, is_named=bool(bases) or is_bare):
            companions.add(key)
    # A forecast that comes with quantiles often has its median among them.
    forecasts = [key for key in plain if any(_extends(other, key) for other in companions)]
    for key in keys:
        if any(words_of(key) == (*words_of(forecast), "median") for forecast in forecasts):
            companions.add(key)
    return without_averages({key: [key] for key in keys if key not in companions}, sample)


def without_averages(members: Mapping[str, Sequence[str]], sample: Sample) -> list[str]:
    """Return the members' names, but for those that are the ensemble itself, by name and values."""
    named = [name for name in members if _AVERAGES & set(words_of(name))]
    rest = [name for name in members if name not in named]
    if not named or not 1 < len(rest) <= _MOST_COLUMNS or len(sample.rows) < TELLING_ROWS:
        return list(members)
    others = np.column_stack([sample.block(members[name]).ravel() for name in rest])
    averages = [name for name in named if _is_average(sample.block(members[name]).ravel(), others)]
    return [name for name in members if name not in averages]


def _is_average(values: Array, others: Array) -> bool:
    """Say whether the values are the median or a weighted mean of other columns, up to rounding."""
    if not (np.isfinite(values).all() and np.isfinite(others).all()):
        return False
    fits = [others.mean(axis=1), np.median(others, axis=1)]
    if len(others) > 2 * others.shape[1]:  # with fewer rows, any column has such weights
        fits.append(others @ np.linalg.lstsq(others, values, rcond=None)[0])
    tolerance = 0.02 * others.std(axis=1).mean()
    return any(abs(values - fit).mean() < tolerance for fit in fits)


def _extends(key: str, base: str) -> bool:
    """Say whether a name has all the words of another, and more: ``ets-lo-90`` beside ``ets``."""
    return Counter(words_of(base)) < Counter(words_of(key))


def _accompanies(key: str, others: Sequence[str], sample: Sample, is_named: bool) -> bool:
    """Say whether a column is another's bound, rank or residual, or else predicts nothing."""
    values, targets = sample.column(key), sample.targets
    for other in map(sample.column, others):
        is_related = is_named or rise(values, other) > CLEAR
        if is_related and never_cross(values, other, _ONE_SIDED):
            return True
        if is_named and np.array_equal(standard_ranks(values), standard_ranks(other)):
            return True
        if targets is not None and np.allclose(abs(values), abs(targets - other), atol=1e-4):
            return True
    if others and np.ptp(values) == 0 and "level" in words_of(key):
        return True
    if not (is_named and others):
        return False
    rises = [rise(values, sample.column(other)) for other in others]
    if targets is None:
        return max(rises) < CLEAR
    # Of two classes, a member may score the other one, and so fall where the rest rise.
    return min(abs(rise(values, targets)), max(map(abs, rises))) < CLEAR


def check_no_bounds(keys: Sequence[str], sample: Sample) -> None:
    """Refuse members among which the values show the end of an interval that no word explains."""
    if 1 < len(keys) <= _MOST_COLUMNS and (bounds := _bounds(keys, sample)):
        problem = f"{some(bounds)} never cross another column, as the ends of an interval do"
        raise _doubtful(sample, bounds, problem)


def check_no_strays(keys: Sequence[str], sample: Sample) -> None:
    """Refuse columns that were taken for want of a name, if some look like features."""
    if 1 < len(keys) <= _MOST_COLUMNS and (strays := _strays(keys, sample)):
        problem = f"{some(strays)} do not follow the labels as the other columns do"
        raise _doubtful(sample, strays, problem)


def check_all_vote(keys: Sequence[str], sample: Sample) -> None:
    """Refuse columns of whole numbers, if some look like folds or counts beside real votes."""
    targets, seen = sample.labels.values, sample.labels.seen
    if sample.targets is None or targets is None or seen is None or sample.labels.are_text:
        return
    targets, doubted, has_votes = targets[sample.rows], [], False
    for key in keys[:_MOST_COLUMNS]:
        values = sample.column(key)
        by_chance = np.mean(values[:, None] == targets[:_MOST_COLUMNS])
        spread = math.sqrt(max(by_chance * (1 - by_chance), 0.01) / min(len(values), _MOST_COLUMNS))
        if np.mean(values == targets) > by_chance + CLEAR * spread:
            has_votes = True
        elif np.isin(values, seen).mean() < _ONE_SIDED or {"fold", "split", "cv"} & {
            *words_of(key)
        }:
            doubted.append(key)
    if has_votes and doubted:
        raise _doubtful(sample, doubted, f"{some(doubted)} do not look like votes for the labels")


def _bounds(keys: Sequence[str], sample: Sample) -> list[str]:
    """Return the columns that stay on one side of the column after which they are named."""
    bounds = []
    groups: dict[tuple[str, ...], list[str]] = {}
    for key in keys:
        bases = (sample.column(other) for other in keys if _extends(key, other))
        if any(never_cross(sample.column(key), base) for base in bases):
            bounds.append(key)
        stem = tuple(w for w in words_of(key) if not (w.isdecimal() or _WORDS.fullmatch(w)))
        groups.setdefault(stem, []).append(key)
    # Quantiles such as `p10, p50, p90` have no column to be named after, so the middle one serves.
    for group in groups.values():
        ordered = sorted(group, key=lambda key: float(np.median(sample.column(key))))
        pairs = pairwise(map(sample.column, ordered))
        if not _count_up(group) and all(never_cross(*pair, _ONE_SIDED) for pair in pairs):
            middle = ordered[len(group) // 2] if len(group) % 2 else None
            bounds += [key for key in group if key != middle]
    return [key for key in keys if key in bounds]


def _count_up(keys: Sequence[str]) -> bool:
    """Say whether the names are numbered one by one, as seeds are and quantiles are not."""
    numbers = sorted(int("0" + re.sub(r"[^0-9]", "", key)[-15:]) for key in keys)
    are_fractions = any(re.search(r"0\.[0-9]", key) for key in keys)
    return not are_fractions and all(b - a == 1 for a, b in pairwise(numbers))


def _strays(keys: Sequence[str], sample: Sample) -> list[str]:
    """Return the columns that are unrelated to the labels, and on a scale of their own.

    A column whose values are spread as a good member's are may be a member with its rows out of
    order, and a constant may be a baseline. Those are read, and the report warns of them.
    """
    if (targets := sample.targets) is None:
        return []
    columns = {key: sample.column(key) for key in keys}
    if not all(np.isfinite(values).all() for values in columns.values()):
        return []
    rises = {key: abs(rise(values, targets)) for key, values in columns.items()}
    if np.isin(targets, (0, 1)).all():  # probabilities do not stand beside numbers such as ages
        within = {key for key, values in columns.items() if 0 <= values.min() <= values.max() <= 1}
        if within and (far := [key for key in keys if key not in within and rises[key] < CLEAR]):
            return far
    good = [columns[key] for key in keys if rises[key] > CLEAR]
    return [
        key
        for key, values in columns.items()
        if good
        and rises[key] < min(CLEAR, max(rises.values()) / 2)
        and values.std() > 0
        and np.mean((values - targets) ** 2) > 1.2 * targets.var()
        and not any(_are_spread_alike(values, other) for other in good)
    ]


def _are_spread_alike(values: Array, other: Array) -> bool:
    tolerance = other.std() * (0.1 + CLEAR / math.sqrt(len(values)))
    return bool(abs(np.sort(values) - np.sort(other)).mean() < tolerance)


def check_none_passed_over(keys: Sequence[str], others: Sequence[str], sample: Sample) -> None:
    """Refuse columns that were chosen by name and predict nothing, beside others that predict."""
    targets = sample.targets
    if targets is None or not others or len(keys) + len(others) > _MOST_COLUMNS:
        return
    if any(abs(rise(sample.column(key), targets)) > CLEAR for key in keys):
        return
    with np.errstate(all="ignore"):
        errors = {key: np.mean((sample.column(key) - targets) ** 2) for key in others}
    better = [key for key in others if errors[key] < targets.var()]
    if better := [key for key in better if rise(sample.column(key), targets) > 1.5 * CLEAR]:
        better = without_companions(better, sample)
        raise InputError(
            f"{sample.table}: the values in {some(keys)} do not follow the labels, and "
            f"{some(better)} do. If those are the predictions, pass {naming('key', better)}. "
            "Otherwise name all the predictions with key= (--key).",
            code="doubtful_members",
            file=str(sample.table.path),
            keys=tuple(keys),
        )


def _doubtful(sample: Sample, doubted: Sequence[str], problem: str) -> InputError:
    return InputError(
        f"{sample.table}: the values in {problem}. If they are no predictions, pass "
        f"{naming('ignore_key', doubted)}. Otherwise name all the predictions with key= (--key).",
        code="doubtful_members",
        file=str(sample.table.path),
        keys=tuple(doubted),
    )
