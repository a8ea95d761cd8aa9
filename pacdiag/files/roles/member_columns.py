"""Tables in which each member has a single column: what that column is, and of which class."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pacdiag._types import CLASS_SCORES, Kind
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.cells import folded
from pacdiag.files.roles.advice import option
from pacdiag.files.roles.class_names import named_class, two_classes
from pacdiag.files.roles.named_columns import Cell
from pacdiag.files.roles.prediction_columns import Chosen
from pacdiag.files.roles.spelling import is_negated_likelihood
from pacdiag.files.roles.templates import numbers_in, varying_parts, words_of
from pacdiag.predictions.values import are_whole

_SCALE_WORDS = {"scale", "scales", "stddev", "std", "stds", "sd", "sigma"}
_POINT_WORDS = {"mean", "means", "mu", "pred", "preds", "prediction", "predictions", "predicted"}
_LOG_PROBABILITY = re.compile(r"(^|[_.])(log_?(p|probs?|proba|probabilit(y|ies))|ll)($|[_.0-9[])")


class BinaryClasses(NamedTuple):
    """Two classes, and the columns that score the first of them. The others score the second."""

    classes: list[Any] | None = None
    of_first: frozenset[str] = frozenset()


def single_kind(chosen: Chosen) -> Kind | None:
    """Return the kind of the members. A lone log-probability is a likelihood, and is no logit."""
    if chosen.options.kind or not chosen.are_numbers:
        return chosen.kind
    if all(map(is_negated_likelihood, chosen.keys)):
        return "log_likelihoods"
    if not are_log_probabilities(chosen):
        return chosen.kind
    if two_classes(chosen.options, chosen.labels):
        raise chosen.error(
            f"{chosen.keys[0]!r} may be the log-probability of each row's label, or of class 1. If "
            f"it is the first, pass {option('kind', 'log_likelihoods')}. If it is the second, save "
            "the probability itself.",
            "ambiguous_kind",
        )
    return "log_likelihoods"


def are_log_probabilities(chosen: Chosen) -> bool:
    are_named = all(_LOG_PROBABILITY.search(folded(key)) for key in chosen.keys)
    return are_named and bool((chosen.sample.block(chosen.keys) <= 0).all())


def negated_keys(chosen: Chosen, kind: Kind | None) -> frozenset[str]:
    """Return the columns of log-likelihoods that were saved with a minus sign, as losses are."""
    if kind != "log_likelihoods":
        return frozenset()
    named = (key for key in chosen.keys if is_negated_likelihood(key) or "loss" in words_of(key))
    return frozenset(key for key in named if not (chosen.sample.column(key) <= 0).all())


def scale_keys(chosen: Chosen) -> tuple[str, ...]:
    """Return each member's column of standard deviations, such as ``a_std`` for ``a_mean``."""
    if len(chosen.keys) == 1:
        usual = [key for key in chosen.other_keys if usual_names.plain(key) in usual_names.SCALES]
        if usual:
            return tuple(usual)
    by_words = {
        _member_words(key): key for key in chosen.other_keys if _SCALE_WORDS & set(words_of(key))
    }
    return tuple(by_words[words] for words in map(_member_words, chosen.keys) if words in by_words)


def _member_words(key: str) -> tuple[str, ...]:
    common = _SCALE_WORDS | _POINT_WORDS | {"y", "hat", "yhat", "oof"}
    return tuple(word for word in words_of(key) if word not in common)


def binary_classes(chosen: Chosen, cells: Mapping[str, Cell]) -> BinaryClasses:
    """Find the class that each column names, as ``prob_ham`` and ``rf_prob_0`` do.

    ``cells`` says which parts of the names are members and classes, if ``key=`` does.
    """
    classes, keys = two_classes(chosen.options, chosen.labels), chosen.keys
    if classes is None or chosen.kind not in (*CLASS_SCORES, None) or not chosen.are_numbers:
        return BinaryClasses()
    if chosen.are_list_entries or all(are_whole(chosen.table.columns[k].values) for k in keys):
        return BinaryClasses()
    if not cells and len(keys) > 1 and numbers_in(keys) is not None:
        # The numbers in `prob_0, prob_1, prob_2` count the members.
        cells = {
            key: Cell(key, part, "") for key, part in zip(keys, varying_parts(keys), strict=True)
        }
    indices = {}
    for key, name in zip(keys, chosen.names if len(keys) == 1 else keys, strict=True):
        cell = cells.get(key, Cell(key, "", ""))
        words = words_of(" member ".join(key.rsplit(cell.member, 1)) if cell.member else key)
        # In `prob-1`, the hyphen may be a minus sign or a separator.
        trusted = cell.name or ("" if cell.member or re.search(r"[a-z]-[0-9]", key) else name)
        indices[key] = named_class(key, trusted, words, classes, chosen.sample, chosen.options)
    named = [index for index in indices.values() if index is not None]
    # Where only some members have a class in their names, as `model_a` may, that is by chance.
    if not named or (len(named) < len(keys) and chosen.labels.are_text):
        return BinaryClasses()
    first = [key for key, index in indices.items() if index == 0]
    if len(first) == len(chosen.keys) and not chosen.options.classes.values:
        return BinaryClasses(classes[::-1])
    return BinaryClasses(classes, frozenset(first))
