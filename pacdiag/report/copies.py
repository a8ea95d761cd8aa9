"""Rows and members that are exact copies of others, and a member that is their average.

Independent rows tie too, wherever the scores are coarse or the inputs take few values. So equal
rows count as copies only if they show a pattern that independent draws would not. Only the table
of scores is read, and the working memory is a few numbers per row.
"""

from collections.abc import Iterable

import numpy as np
import scipy

from pacdiag._types import Array
from pacdiag.predictions.values import are_whole
from pacdiag.scoring.scores import Scores

#: Fewer copies than this share of the rows hardly move an interval.
_LEAST_SHARE = 0.01
_LEAST_COPIES = 3
_LEAST_IN_ORDER = 8
_LEAST_DISTINCT = 12
_LEAST_DISTINCT_FOR_LABELS = 30
#: More than the inputs that eight binary features allow.
_LEAST_VARIED = 300
_LEAST_REPEATED = 20
#: Below this, in nats, rounding alone makes probabilities tie.
_LEAST_ENTROPY = 1e-3
_LEAST_TARGETS = 50
_LABEL_TEST_LEVEL = 0.02
#: Larger ensembles tend to be draws, which a sampler repeats whenever it rejects a step.
_MOST_MEMBERS = 50
_ROWS_FOR_AVERAGE = 2000
#: A saved average is this much nearer to the mean than any other member is, even once rounded.
_NEARER = 100
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def n_copied_rows(scores: Scores) -> int:
    """Return how many rows repeat an earlier one, or 0 if that may be so by nature.

    With groups it is 0, since the user has then said which rows are independent.
    """
    if scores.groups is not None:
        return 0
    tables = [scores.entropy, scores.predicted, scores.means]
    if scores.kind == "log_likelihoods":
        tables = [scores.log_likelihoods]
    predictions = _row_hashes(column for table in tables if table is not None for column in table)
    rows = predictions if scores.labels is None else _row_hashes([predictions, scores.labels])
    ordered = np.sort(rows)
    n_copies = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if n_copies < max(_LEAST_COPIES, _LEAST_SHARE * scores.n_examples):
        return 0

    _, first, codes, sizes = np.unique(
        rows[~_are_sure_and_right(scores)],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    if len(sizes) >= _LEAST_DISTINCT and (times := int(np.gcd.reduce(sizes))) > 1:
        return scores.n_examples - scores.n_examples // times  # further ties may be natural
    if _recur_in_order(first[codes]) or _labels_recur_too(scores, predictions, rows):
        return n_copies
    return 0


def n_passes(scores: Scores) -> int:
    """Return how often a regression lists each example, as repeated cross-validation does.

    The predictions then differ, but each of many targets occurs a multiple of that many times.
    """
    if scores.means is None or scores.labels is None or scores.groups is not None:
        return 1
    targets, sizes = np.unique(scores.labels, return_counts=True)
    if len(targets) < _LEAST_TARGETS or are_whole(targets):  # a set may be balanced by age
        return 1
    return int(np.gcd.reduce(sizes))


def _row_hashes(columns: Iterable[Array]) -> Array:
    """Return 64 bits for each row, which are equal where all its numbers are."""
    hashes: Array = np.zeros(1, np.uint64)
    for column in columns:
        bits = column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        hashes = hashes ^ bits
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)  # a round number varies only in its high bits
    return hashes


def _are_sure_and_right(scores: Scores) -> Array:
    """Mark the rows that every member gets perfectly right. Any number of them may tie."""
    perfect = np.ones(scores.n_examples, bool)
    for m in range(scores.n_members):
        if scores.means is not None:
            perfect &= scores.means[m] == scores.labels
        elif scores.log_likelihoods is not None:
            perfect &= scores.log_likelihoods[m] == 0
        elif scores.predicted is not None:
            perfect &= scores.predicted[m] == scores.labels
    return perfect


def _recur_in_order(originals: Array) -> bool:
    """Say whether most repeats follow each other as their originals do, as in an appended file.

    ``originals`` is the position at which each row first occurs. Of independent rows that repeat,
    at most a quarter are expected to do so.
    """
    is_repeat = originals < np.arange(len(originals))
    n_following = np.count_nonzero(is_repeat[1:] & (np.diff(originals) == 1))
    return bool(n_following >= max(_LEAST_IN_ORDER, 0.6 * np.count_nonzero(is_repeat)))


def _labels_recur_too(scores: Scores, predictions: Array, rows: Array) -> bool:
    """Say whether equal predictions come with equal labels too often to be independent.

    Copies never differ in their labels. Independent examples that tie do, and if the predicted
    label is the likeliest, at least twice as often as they share a wrong one. Where there are few
    mistakes to judge by, it is enough that many rows differ and no tie has two labels.
    """
    if scores.labels is None or scores.kind == "votes":  # votes do not say what is likeliest
        return False
    _, first, sizes = np.unique(rows, return_index=True, return_counts=True)
    if len(first) < _LEAST_DISTINCT_FOR_LABELS:
        return False
    _, tie, n_labels = np.unique(predictions[first], return_inverse=True, return_counts=True)
    recurs_alone = (sizes > 1) & (n_labels[tie] == 1)
    n_alone = np.count_nonzero(recurs_alone & _mistakes(scores, first))
    n_mixed = np.count_nonzero(n_labels > 1)
    if not n_mixed and _are_too_varied_to_tie(scores, first, sizes):
        return True
    if n_alone < 4 * n_mixed:  # the margin is for members whose label is not the likeliest
        return False
    return bool(scipy.special.bdtrc(n_alone - 1, n_alone + n_mixed, 1 / 3) < _LABEL_TEST_LEVEL)


def _are_too_varied_to_tie(scores: Scores, distinct: Array, sizes: Array) -> bool:
    """Say whether many rows repeat, though one member alone tells hundreds of rows apart."""
    if scores.entropy is None:
        return False
    are_unsure = scores.entropy.max(axis=0)[distinct] > _LEAST_ENTROPY
    rows = distinct[are_unsure]
    if len(rows) < _LEAST_VARIED or np.count_nonzero(sizes[are_unsure] > 1) < _LEAST_REPEATED:
        return False
    return any(len(np.unique(entropy[rows])) > 0.99 * len(rows) for entropy in scores.entropy)


def _mistakes(scores: Scores, rows: Array) -> Array:
    """Mark the rows that the most accurate member gets wrong and, for classes, the mixture too.

    A regression is wrong if another of the targets is nearer to its prediction. The commonest
    target does not count, since a mean is not meant to hit it, as where most claims are 0.
    """
    assert scores.labels is not None
    labels = scores.labels[rows]
    if scores.means is None:
        assert scores.predicted is not None
        assert scores.mixture_predicted is not None
        of_best = min((votes[rows] != labels for votes in scores.predicted), key=np.count_nonzero)
        return np.asarray(of_best & (scores.mixture_predicted[rows] != labels))
    best = min((means[rows] for means in scores.means), key=lambda m: np.mean((m - labels) ** 2))
    targets, sizes = np.unique(labels, return_counts=True)
    nearest = targets[np.searchsorted((targets[1:] + targets[:-1]) / 2, best)]
    return np.asarray((nearest != labels) & (labels != targets[sizes.argmax()]))


def copied_members(scores: Scores) -> list[tuple[str, str]]:
    """Return each member that repeats an earlier one, after that one.

    Votes and other coarse scores are passed over, since different models may agree in them.
    """
    table = scores.means if scores.log_likelihoods is None else scores.log_likelihoods
    if table is None or scores.n_members > _MOST_MEMBERS:
        return []
    pairs = []
    for m, column in enumerate(table):
        # The first entries settle nearly every pair.
        alike = np.flatnonzero((table[:m, :8] == column[:8]).all(axis=1))
        twin = next((k for k in alike if np.array_equal(table[k], column)), None)
        if twin is not None and len(np.unique(column)) >= max(_LEAST_DISTINCT, len(column) / 2):
            pairs.append((scores.names[twin], scores.names[m]))
    return pairs


def average_member(scores: Scores) -> str | None:
    """Name the member that equals the plain average of the others, as a saved ensemble does."""
    table = scores.means if scores.means is not None else scores.log_likelihoods
    if table is None or scores.out_of_bag is not None:
        return None
    if not 3 <= scores.n_members <= _MOST_MEMBERS or scores.n_examples < _LEAST_REPEATED:
        return None
    values = table[:, :: max(1, scores.n_examples // _ROWS_FOR_AVERAGE)]
    if scores.means is None:  # probabilities are averaged, and a shift keeps densities finite
        values = np.exp(values - max(0, values.max()))
    distances = abs(values - values.mean(axis=0)).mean(axis=1)
    nearest, second = np.argsort(distances)[:2]
    return scores.names[nearest] if _NEARER * distances[nearest] < distances[second] else None
