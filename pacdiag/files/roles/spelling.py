"""What the names of columns say: their family, such as ``prob_*``, and the class of each."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pacdiag._types import Kind
from pacdiag.files.formats import cells
from pacdiag.files.formats.cells import folded
from pacdiag.predictions.values import are_whole

#: Words that mark a column of predictions, as in ``prob_cat``, ``p0`` or ``resnet_pred``, in order
#: of preference, each with the kind that it implies.
FAMILIES: tuple[tuple[Kind | None, str], ...] = (
    ("logits", r"logits?|log[ _]?prob(?:s|a)?"),
    ("probs", r"probabilit(?:y|ies)|probas?|probs?|softmax"),
    ("log_likelihoods", r"log[ _]?lik(?:elihoods?)?"),
    (None, r"p|scores?|outputs?"),
    (None, r"predictions?|predicted|preds?|hat|yhat|oof"),
    ("means", r"means?|mu"),
    (None, r"class"),
    ("votes", r"votes?"),
)
_POLES = {
    **dict.fromkeys(("no", "neg", "negative", "false"), 0),
    **dict.fromkeys(("yes", "pos", "positive", "true"), 1),
}
_NEGATED = re.compile(
    r"(^|[_.])(nll|surprisal|cross_?entropy|neg(ative)?_?log_?(lik(elihood)?|prob)s?)($|[_.])"
)


def family(columns: Sequence[str], word: str) -> dict[str, str]:
    """Map each column that the word marks to the rest of its name. ``word`` is a pattern."""
    for form in _forms(word):
        marked = {match.string: match[1] for match in map(form.fullmatch, columns) if match}
        if len(marked) > 1 or (marked and len(columns) == 1):
            return marked
    return {}


def marked_singly(columns: Iterable[str], word: str) -> list[str]:
    """Return the columns that the word marks, whether or not they make a family."""
    word_first, word_last = _forms(word)
    return [key for key in columns if word_first.fullmatch(key) or word_last.fullmatch(key)]


@cache
def _forms(word: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    before = rf"\W*(?:y[ _.]?)?(?:(?:pred|predicted)[ _.])?(?:{word})"
    word_first = rf"{before}(?:[ _.]class)?(?:[ _.:]+|[ _]?[(\[]|(?=[-0-9]))(?:y ?= ?)?(.+?)[)\]]?"
    word_last = rf"(.+?)[ _.]+(?:{word})"
    return re.compile(word_first, re.IGNORECASE), re.compile(word_last, re.IGNORECASE)


def without_family_word(columns: Sequence[str], words: Sequence[str]) -> dict[str, str]:
    """Map each column to its name without the first of these words that marks them all."""
    for word in words:
        # `pred_final` and `y_pred_final` would both be left as `final`.
        if len(set((marked := family(columns, word)).values())) == len(columns):
            return marked
    return {key: key for key in columns}


def is_negated_likelihood(key: str) -> bool:
    """Recognise ``nll`` and ``token_surprisal``, which are log-likelihoods with a minus sign."""
    return _NEGATED.search(folded(key)) is not None


def polarity(name: object) -> int | None:
    """Return the label that a class such as ``yes`` or ``negative`` has among 0 and 1."""
    return _POLES.get(folded(name))


def class_values(names: Sequence[str], text_classes: Collection[str] = ()) -> list[Any] | None:
    """Read the names of columns as labels are read: ``"1"`` is 1. A headerless table has none.

    Numerals stay text if they are all among ``text_classes``, or if numbers would merge them.
    """
    if all(re.fullmatch(r"column [0-9]+", name) for name in names):
        return None
    numbers = cells.to_numbers(names)
    if numbers is None or not are_whole(numbers) or set(names) <= set(text_classes):
        return list(names)
    if not np.isfinite(numbers).all() or len(np.unique(numbers)) < len(set(names)):
        return list(names)
    return list(numbers.astype(int).tolist())


def spelled(values: Any) -> list[str]:
    """Spell classes or labels so that equal ones compare equal, such as 1.0, True and "1"."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    return [folded(item) if isinstance(item, str) else f"{float(item):.17g}" for item in items]


def are_among(values: Any, others: Any) -> bool:
    """Say whether each class or label is one of the others, however it is spelled."""
    return set(spelled(values)) <= set(spelled(others))


def column_order(classes: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Return where each wanted class is among ``classes``, if both list the same ones."""
    # Exact spellings go first, since "a" and "A" may be two classes.
    return _positions(classes, wanted) or _positions(spelled(classes), spelled(wanted))


def _positions(classes: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    positions = {name: j for j, name in enumerate(classes)}
    if len(classes) == len(wanted) == len(positions) and set(wanted) == set(positions):
        return [positions[name] for name in wanted]
    return None
