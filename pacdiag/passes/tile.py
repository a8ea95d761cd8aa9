"""The arithmetic on one tile of class scores.

Arrays here are [classes, rows]. With few classes they are copied so that rows are contiguous,
because NumPy reduces a short contiguous axis slowly; with many they are transposed views.
Exponentials and logarithms of single scores keep the input's precision (float32 at least).
Every sum, and the label's log-likelihood, is float64.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from pacdiag._types import Array, Floats, read_only
from pacdiag.numerics.tiling import Progress, map_tiles
from pacdiag.passes.backends.compiled import is_single, kernels_for
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.values import ROUNDING, SUM_TOLERANCE, refuse_class_scores

_FEW_CLASSES = 48
#: Listed rows are read as one slice, and picked from that, if it is at most this much longer.
_MOST_SKIPPED = 8

_T = TypeVar("_T")


class Scored(NamedTuple):
    """Some members on a tile; each array is [members, rows]."""

    members: slice
    predicted: Array
    confidence: Floats
    entropy: Floats
    log_likelihoods: Floats  # of class 0, if there are no labels
    drift: float  # the largest distance from 1 of a sum of probabilities


def map_class_tiles(
    work: Callable[["Tile", slice], _T],
    predictions: Predictions,
    examples: Array | None = None,
    copies: int = 1,
) -> list[_T]:
    """Call ``work(tile, rows)`` over all examples, or over positions in a list of them.

    Work that holds many ``copies`` of a tile gets smaller ones.
    """
    assert predictions.n_classes is not None
    own = threading.local()  # fresh memory for every tile would cost a page fault every 4 kB
    n = predictions.n_examples if examples is None else len(examples)
    progress = Progress(n)

    def run(rows: slice) -> _T:
        tile = Tile(predictions, rows if examples is None else examples[rows], vars(own))
        result = work(tile, rows)
        progress.advance(tile.size)
        return result

    with closing(progress):
        return map_tiles(run, n, predictions.n_classes * max(copies, 1))


class Tile:
    """Some rows of the predictions, with work space that all members reuse."""

    def __init__(
        self, predictions: Predictions, rows: slice | Array, memory: dict[str, Array]
    ) -> None:
        assert predictions.n_classes is not None
        self.predictions, self.rows = predictions, rows
        self.size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        self.n_classes = predictions.n_classes
        self._few = self.n_classes <= _FEW_CLASSES
        self._order: Literal["C", "F"] = "C" if self._few else "F"
        self._memory = memory
        self._window, self._picks = _window(rows) if self._few else (rows, None)
        self._row_starts = np.arange(self.size) * (1 if self._few else self.n_classes)
        self._kernels = kernels_for(predictions)
        self._labels = np.zeros(self.size, np.intp)
        if predictions.labels is not None:
            self._labels[:] = predictions.labels[rows]
        #: Where each row's label is in ``flat(scores)``.
        self.at_label = self._row_starts + self._labels * (self.size if self._few else 1)

    def buffer(self, name: str, dtype: Any = np.float64) -> Array:
        key, shape = f"{name} {np.dtype(dtype).char}", (self.n_classes, self.size)
        if key not in self._memory or self._memory[key].shape != shape:
            self._memory[key] = np.empty(shape, dtype, self._order)
        return self._memory[key]

    def flat(self, scores: Array) -> Array:
        return scores.ravel(self._order)

    def block(self, m: int) -> Array:
        """Return member m's rows as they are stored: [rows, classes], or [rows] if binary."""
        block = self.predictions.members[m][self._window]
        return block if self._picks is None else block.take(self._picks, axis=0)

    def read(self, m: int) -> Array:
        """Return member m's scores as floats. They may be the caller's memory: do not write."""
        block = self.block(m)
        if block.ndim == 1:
            block = self._two_columns(m, block.astype(np.float64)).T
        dtype = np.float32 if is_single(block) else np.float64
        if not self._few and block.dtype == dtype and block.flags.c_contiguous:
            return block.T
        scores = self.buffer("scores", dtype)
        np.copyto(scores, block.T)
        return scores

    def compiles(self, m: int) -> bool:
        """Whether the kernels take member m: they are in use, and it is read as float32."""
        member = self.predictions.members[m]
        return self._kernels is not None and member.ndim == 2 and is_single(member)

    def compiled_moments(self, block: Array, b: float, sums: Floats) -> float:
        """Run `kernels.moments_wide`, or its twin, on logits [rows, classes]."""
        assert self._kernels is not None
        kernel = self._kernels.moments_narrow if self._few else self._kernels.moments_wide
        return float(kernel(_packed(block), self._labels, np.float32(b), sums))

    def probabilities(self, m: int) -> Floats:
        """Return member m's probabilities in a new array. They must have been checked before."""
        mass = self.read(m).astype(np.float64)
        if self.predictions.kinds[m] == "logits":
            mass = np.exp(mass - mass.max(axis=0))
        return np.asarray(mass / mass.sum(axis=0))

    def _two_columns(self, m: int, positive: Floats) -> Floats:
        if self.predictions.kinds[m] == "logits":
            return np.minimum(0, [-positive, positive])
        if not (positive.min() >= 0 and positive.max() <= 1 + ROUNDING):
            self._refuse(m)
        return np.array([np.maximum(1 - positive, 0), positive])

    def top(self, scores: Array, tolerance: float = 0.0) -> tuple[Array, Array]:
        """Return each row's first highest class, and its score (NaN if the row has one)."""
        if not self._few and not tolerance:
            predicted = scores.T.argmax(axis=1)
            return predicted, self.flat(scores).take(self._row_starts + predicted)
        peak = scores.max(axis=0)
        least = peak - tolerance if tolerance else peak
        reached = np.greater_equal(scores, least, out=self.buffer("reached", bool))
        if not self._few:
            return reached.T.argmax(axis=1), peak
        ranks = reached.view(np.uint8)
        ranks *= np.arange(self.n_classes, 0, -1, dtype=np.uint8)[:, None]
        return self.n_classes - ranks.max(axis=0), peak

    def score(self, weights: Floats) -> Iterator[Scored]:
        """Score and check every member, leaving their mixture in ``buffer("mixture")``.

        Each NumPy call hands the interpreter lock to another thread, which costs more than a short
        call itself. So what is done once a row is done for a group of members together.
        """
        self.buffer("mixture").fill(0)
        for start in range(0, len(weights), self.n_classes):
            group = range(start, min(start + self.n_classes, len(weights)))
            predicted = np.empty((len(group), self.size), np.int32)
            sums = np.empty((len(group), 4, self.size))
            for slot, m in enumerate(group):
                compiled = self.predictions.kinds[m] == "logits" and self.compiles(m)
                add = self._add_compiled if compiled else self._add
                add(m, float(weights[m]), predicted[slot], sums[slot])
            yield self._finish(group, predicted, *sums.swapaxes(0, 1))

    def _add(self, m: int, weight: float, predicted: Array, sums: Floats) -> None:
        """Add member m to the mixture, and fill in the four ``sums`` that `_finish` takes."""
        scores, mixture, mass = self.read(m), self.buffer("mixture"), self.buffer("mass")
        predicted[:], peak = self.top(scores)
        sums[0], sums[1] = peak, self.flat(scores).take(self.at_label)
        class_sum(self._mass_log_mass(m, scores, peak), out=sums[2])
        total = class_sum(mass, out=sums[3])
        if weight > 0:
            mixture += np.multiply(mass, weight / total, out=mass)

    def _add_compiled(self, m: int, weight: float, predicted: Array, sums: Floats) -> None:
        assert self._kernels is not None
        block, mixture = _packed(self.block(m)), self.buffer("mixture")
        if self._few:
            self._kernels.score_narrow(block, self._labels, weight, mixture, predicted, sums)
        else:
            self._kernels.score_wide(block, self._labels, weight, mixture.T, predicted, sums)

    def _mass_log_mass(self, m: int, scores: Array, peak: Array) -> Array:
        """Put unnormalised probabilities x in ``buffer("mass")``, and return x ln x."""
        logs = self.buffer("logs", scores.dtype)
        if self.predictions.kinds[m] == "logits":
            np.subtract(scores, peak, out=logs)
            scores = np.exp(logs, out=self.buffer("exps", scores.dtype))
        else:
            np.log(np.add(scores, np.finfo(scores.dtype).tiny, out=logs), out=logs)
        np.copyto(self.buffer("mass"), scores)
        logs *= scores
        return logs

    def _finish(
        self,
        group: range,
        predicted: Array,
        peak: Floats,
        label: Floats,
        mass_log_mass: Floats,
        total: Floats,
    ) -> Scored:
        members = slice(group.start, group.stop)
        probs = np.array(self.predictions.kinds[members])[:, None] == "probs"
        np.subtract(label, peak, out=label, where=~probs)
        drift = np.zeros(len(group))
        if probs.any():
            np.log(label, out=label, where=probs)
            drift = np.abs(total - 1).max(axis=1) * probs[:, 0]

        # A NaN, an infinite logit and a negative probability all end as NaN in these.
        suspect = np.isnan(mass_log_mass.max(axis=1) + label.max(axis=1).clip(0))
        for slot in np.flatnonzero(suspect | (drift > SUM_TOLERANCE)):
            m = group[slot]
            if probs[slot, 0] or np.isnan(total[slot]).any():
                self._refuse(m)
            scores = self.read(m)  # valid after all: 0 * -inf, from a class that is ruled out
            terms = self._mass_log_mass(m, scores, scores.max(axis=0))
            class_sum(np.nan_to_num(terms, copy=False), out=mass_log_mass[slot])

        log_total = np.log(total)
        np.copyto(peak, 1, where=~probs)
        peak /= total
        label -= log_total
        mass_log_mass /= total
        log_total -= mass_log_mass
        entropy, label = np.maximum(log_total, 0, out=log_total), np.minimum(label, 0, out=label)
        return Scored(members, predicted, peak, entropy, label, float(drift.max()))

    def _refuse(self, m: int) -> NoReturn:
        given = self.predictions
        examples = np.arange(given.n_examples)[self.rows]
        refuse_class_scores(self.block(m), given.kinds[m], given.names[m], examples)


def _window(rows: slice | Array) -> tuple[slice | Array, Array | None]:
    """Split an index in two, since ``take`` picks short rows much faster than indexing does."""
    if isinstance(rows, slice):
        return rows, None
    start, stop = int(rows.min()), int(rows.max()) + 1
    if stop - start > _MOST_SKIPPED * len(rows):
        return rows, None
    return slice(start, stop), rows - start


def _packed(block: Array) -> Array:
    """Give the kernels one type of array, since each other would be compiled anew."""
    return read_only(np.require(block, np.float32, ("C", "A", "E")))


def class_sum(values: Array, out: Floats | None = None) -> Floats:
    return np.asarray(np.einsum("ki->i", values, dtype=np.float64, out=out))
