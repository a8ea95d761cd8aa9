"""Rows that were never predicted, which still hold the constant that their array was made with.

Members also agree by nature, where they vote, saturate or are clipped. So a shared value counts
only if it predicts nothing, and either occurs nowhere else or fills one end of the rows.
"""

from typing import NamedTuple

import numpy as np

from pacdiag._types import Array
from pacdiag.predictions.unpredicted import spelled
from pacdiag.scoring.scores import Scores

#: How unlikely a block of zeros must be, given how often the other rows are zeros.
_BLOCK_CHANCE = 1e-6
_LEAST_MISTAKES = 3
_LEAST_GAP = 5
#: Log-likelihoods that saturate at 0 leave a trail of values above this.
_NEARLY_CERTAIN = -1e-4


class Placeholders(NamedTuple):
    """``are_all`` says that no other row has this value in every member."""

    rows: Array
    are_all: bool


def find_placeholders(scores: Scores) -> Placeholders | None:
    """Return the rows that seem never to have been predicted, if there are any."""
    unanimous = np.arange(scores.n_examples)
    for m in range(1, scores.n_members):
        rows = slice(None) if m == 1 else unanimous
        unanimous = unanimous[_outputs(scores, m, rows) == _outputs(scores, 0, rows)]
    unanimous = _unsaturated(scores, 0, unanimous)
    if len(unanimous) < 2:
        return None
    return _standing_out(scores, unanimous) or _zeros_at_an_end(scores, unanimous)


def find_gap(scores: Scores) -> tuple[str, Array] | None:
    """Return the first member that left rows at 0 which others predicted, and those rows.

    One member has no others to confirm a constant, so only the zeros of a new array count, and
    only in a member whose other predictions nearly all differ.
    """
    if scores.n_members == 1 or scores.kind == "votes":
        return None
    least = max(_LEAST_GAP, scores.n_examples / 100)
    for m, name in enumerate(scores.names):
        for are_zeros in _kinds_of_zeros(scores, m):
            rows = np.flatnonzero(are_zeros)
            if least <= len(rows) <= scores.n_examples - least and _is_gap(scores, m, rows):
                return name, rows
    return None


def _kinds_of_zeros(scores: Scores, m: int, rows: Array | slice = slice(None)) -> list[Array]:
    """Mark a member's zeros: of class scores, those of logits, and those of P(class 1)."""
    if scores.confidence is None:
        return [_outputs(scores, m, rows) == 0]
    uniform = _are_uniform(scores, m, rows)
    return [uniform, _outputs(scores, m, rows) == 1] if scores.n_classes == 2 else [uniform]


def _is_gap(scores: Scores, m: int, rows: Array) -> bool:
    is_bare = scores.kind == "log_likelihoods"
    if is_bare and np.isneginf(_outputs(scores, m, slice(None))).any():
        return False  # a member that can be certain and wrong may be certain and right
    if not is_bare and (scores.labels is None or not _predict_nothing(scores, m, rows)):
        return False
    is_certain = is_bare or (scores.confidence is not None and scores.confidence[m, rows[0]] == 1)
    if is_certain and not _is_unearned(scores, m, rows):
        return False
    others = _unsaturated(scores, m, np.delete(np.arange(scores.n_examples), rows))
    return len(np.unique(_outputs(scores, m, others))) > max(0.9 * len(others), _LEAST_GAP)


def _is_unearned(scores: Scores, m: int, rows: Array) -> bool:
    """Say whether a member is certain of rows that the others find no easier than the rest."""
    table = scores.log_likelihoods
    assert table is not None
    n_nearly = np.count_nonzero((table[m] > _NEARLY_CERTAIN) & (table[m] < 0))
    if n_nearly > len(rows) / 5:
        return False
    # Of rows like the rest, half lie above the rest's median. This allows two standard errors more.
    by_chance = 0.5 + np.sqrt(1 / len(rows) + 1 / (scores.n_examples - len(rows)))
    are_easier = [
        np.mean(values[rows] > np.median(np.delete(values, rows))) > by_chance
        for values in table
        if np.mean(np.isin(values[rows], (0, -np.inf))) < 0.5  # the others may lack these rows too
    ]
    return bool(are_easier) and not any(are_easier)


def _outputs(scores: Scores, m: int, rows: Array | slice) -> Array:
    """Return one number for each of a member's predictions."""
    if scores.confidence is not None and scores.predicted is not None:
        return np.asarray(scores.predicted[m, rows] + scores.confidence[m, rows])
    tables = scores.means, scores.predicted, scores.log_likelihoods
    return next(table[m, rows] for table in tables if table is not None)


def _standing_out(scores: Scores, unanimous: Array) -> Placeholders | None:
    """Find a value that all members share in many rows, though they seldom tie otherwise."""
    outputs = _outputs(scores, 0, unanimous)
    values, sizes = np.unique(outputs, return_counts=True)
    value = values[sizes.argmax()]
    rows = unanimous[outputs == value]
    n_others = scores.n_examples - len(rows)
    has_witnesses = scores.n_members > 1 and scores.labels is not None
    if len(rows) < (2 if has_witnesses else 5) or not n_others:
        return None
    in_any = np.zeros(scores.n_examples, bool)
    for m in range(scores.n_members):
        in_any |= _outputs(scores, m, slice(None)) == value
    most_ties = min(len(rows) / 5, n_others / 10)
    if np.count_nonzero(in_any) - len(rows) > most_ties or not _predict_nothing(scores, 0, rows):
        return None
    others = np.flatnonzero(~in_any)
    if all(_largest_tie(scores, m, others) > max(most_ties, 1) for m in range(scores.n_members)):
        return None
    return Placeholders(rows, are_all=True)


def _largest_tie(scores: Scores, m: int, rows: Array) -> int:
    outputs = _outputs(scores, m, _unsaturated(scores, m, rows))
    return int(np.unique(outputs, return_counts=True)[1].max(initial=0))


def _unsaturated(scores: Scores, m: int, rows: Array) -> Array:
    """Leave out the rows of certainty, which no constant gives, unless the scores are binary."""
    if scores.confidence is None or scores.n_classes == 2:
        return rows
    return np.asarray(rows[scores.confidence[m, rows] < 1])


def _zeros_at_an_end(scores: Scores, unanimous: Array) -> Placeholders | None:
    """Find the block that a time-series split or an interrupted loop leaves."""
    if scores.labels is None:  # nothing then tells it from a stretch of saturated likelihoods
        return None
    n = scores.n_examples
    for are_zeros in _kinds_of_zeros(scores, 0, unanimous):
        zeros = unanimous[are_zeros]
        places = np.arange(len(zeros))
        for block in zeros[zeros == places], zeros[zeros == places + n - len(zeros)]:
            share_elsewhere = (len(zeros) - len(block) + 1) / (n - len(block) + 1)
            if share_elsewhere ** len(block) < _BLOCK_CHANCE and _predict_nothing(scores, 0, block):
                return Placeholders(block, are_all=len(block) == len(zeros))
    return None


def _are_uniform(scores: Scores, m: int, rows: Array | slice) -> Array:
    assert scores.confidence is not None
    assert scores.n_classes is not None
    return np.asarray(scores.confidence[m, rows] <= (1 + 1e-6) / scores.n_classes)


def _predict_nothing(scores: Scores, m: int, rows: Array) -> bool:
    """Say whether a member's one prediction for these rows is about as poor as on any others."""
    labels = scores.labels
    if labels is None:  # one member's likelihoods may saturate, and nothing else would show it
        return scores.n_members > 1
    if scores.means is not None:
        errors = scores.means[m, rows] - labels[rows]
        if np.mean(errors == 0) >= 0.5:  # as where most claims are 0
            return False
        loss = np.mean(errors**2)
        elsewhere = min(np.delete((means - labels) ** 2, rows).mean() for means in scores.means)
        return bool(loss > min(labels.var() / 2, 4 * elsewhere))
    if scores.confidence is not None and _are_uniform(scores, m, rows[:1]).all():
        return True
    assert scores.predicted is not None
    is_wrong = labels != scores.predicted[m, rows[0]]
    n_wrong = np.count_nonzero(is_wrong[rows])
    return bool(n_wrong >= max(_LEAST_MISTAKES, len(rows) * is_wrong.mean() / 2))


def placeholder_value(scores: Scores, row: int) -> str | None:
    """Return the number that fills a row, as it would be typed; None if the table cannot tell."""
    if scores.kind != "class_scores":
        if scores.kind == "votes" and scores.class_names:
            return None
        return spelled(_outputs(scores, 0, np.array([row]))[0])
    if scores._predictions is None:
        return None
    example = row if scores._rows is None else int(scores._rows[row])
    cells = [np.ravel(member[example : example + 1]) for member in scores._predictions.members]
    values = np.unique(np.concatenate(cells))
    return spelled(values[0]) if len(values) == 1 else None
