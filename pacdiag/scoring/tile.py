"""The arithmetic on one tile of class scores, a member at a time.

Arrays here are [classes, rows]. With few classes they are copied so that rows are contiguous,
because NumPy reduces a short contiguous axis slowly; with many they are transposed views.
Exponentials and logarithms of single scores keep the input's precision (float32 at least).
Every sum, and the label's log-likelihood, is float64.
"""

from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from pacdiag._types import Array, Floats
from pacdiag.inputs.predictions import Predictions
from pacdiag.inputs.values import ROUNDING, SUM_TOLERANCE, refuse_class_scores

_FEW_CLASSES = 48
#: Mixed probabilities or vote shares closer than this are tied, whatever the order of summing.
TIE = 1e-12


class Distribution(NamedTuple):
    """One member on a tile. Its probabilities are ``mass / total``."""

    mass: Floats
    total: Floats
    predicted: Array
    confidence: Floats
    entropy: Floats
    log_likelihood: Floats | None


class Tile:
    """Some rows of the predictions, with work space that all members reuse."""

    def __init__(self, predictions: Predictions, rows: slice | Array) -> None:
        assert predictions.classes.size is not None
        self.predictions, self.rows = predictions, rows
        self.size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        self.n_classes = predictions.classes.size
        self.labels = None if predictions.labels is None else predictions.labels[rows]
        self.columns = np.arange(self.size)
        self._few = self.n_classes <= _FEW_CLASSES
        self._buffers: dict[tuple[str, Any], Array] = {}

    def buffer(self, name: str, dtype: Any = np.float64) -> Array:
        key = (name, np.dtype(dtype))
        if key not in self._buffers:
            order: Literal["C", "F"] = "C" if self._few else "F"
            self._buffers[key] = np.empty((self.n_classes, self.size), dtype, order)
        return self._buffers[key]

    def read(self, m: int) -> Array:
        """Return member m's scores as floats. They may be the caller's memory: do not write."""
        block = self.predictions.members[m][self.rows]
        if block.ndim == 1:
            return self._two_columns(m, block.astype(np.float64))
        dtype = np.float32 if block.dtype.kind == "f" and block.itemsize <= 4 else np.float64
        if not self._few and block.dtype == dtype and block.flags.c_contiguous:
            return block.T
        scores = self.buffer("scores", dtype)
        np.copyto(scores, block.T)
        return scores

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
            return predicted, scores[predicted, self.columns]
        peak = scores.max(axis=0)
        reached = np.greater_equal(scores, peak - tolerance, out=self.buffer("reached", bool))
        if not self._few:
            return reached.T.argmax(axis=1), peak
        countdown = np.arange(self.n_classes, 0, -1, dtype=np.uint8)[:, None]
        ranks = reached.view(np.uint8)
        ranks *= countdown
        return self.n_classes - ranks.max(axis=0), peak

    def at_label(self, scores: Array) -> Floats:
        if scores.flags.c_contiguous:
            index = self.labels * np.intp(self.size) + self.columns  # type: ignore[operator]
            return scores.ravel().take(index).astype(np.float64)
        return scores[self.labels, self.columns].astype(np.float64)

    def distribution(self, m: int) -> Distribution:
        """Score member m. The result's ``mass`` is overwritten by the next call."""
        scores = self.read(m)
        predicted, peak = self.top(scores)
        mass, work = self.buffer("mass"), self.buffer("work", scores.dtype)
        label_term = None
        if self.predictions.kinds[m] == "logits":
            if not np.isfinite(peak).all():
                self._refuse(m)
            exps = self.buffer("exps", scores.dtype)
            np.subtract(scores, peak, out=work)
            np.copyto(mass, np.exp(work, out=exps))
            total = class_sum(mass)
            work *= exps
            top_mass: Any = 1.0
            if self.labels is not None:
                label_term = self.at_label(scores) - peak
        else:
            np.copyto(mass, scores)
            total = class_sum(mass)
            if not (scores.min() >= 0 and np.abs(total - 1).max() <= SUM_TOLERANCE):
                self._refuse(m)
            np.add(scores, np.finfo(scores.dtype).tiny, out=work)
            np.log(work, out=work)
            work *= scores
            top_mass = peak
            if self.labels is not None:
                label_term = np.log(self.at_label(scores))

        mass_log_mass = class_sum(work)
        if np.isnan(mass_log_mass).any():  # 0 * -inf, from a class that is ruled out
            mass_log_mass = class_sum(np.nan_to_num(work, copy=False))
        log_total = np.log(total)
        entropy = np.maximum(log_total - mass_log_mass / total, 0)
        log_likelihood = None if label_term is None else np.minimum(label_term - log_total, 0)
        return Distribution(mass, total, predicted, top_mass / total, entropy, log_likelihood)

    def _refuse(self, m: int) -> NoReturn:
        given = self.predictions
        examples = np.arange(given.n_examples)[self.rows]
        refuse_class_scores(given.members[m][self.rows], given.kinds[m], given.names[m], examples)


class Mixture:
    """The weighted sum of members' probabilities on a tile."""

    def __init__(self, tile: Tile) -> None:
        self.probs = tile.buffer("mixture")
        self.probs.fill(0)

    def add(self, member: Distribution, weight: float) -> None:
        """Add a member, using up its ``mass``."""
        if weight > 0:
            self.probs += np.multiply(member.mass, weight / member.total, out=member.mass)


def class_sum(values: Array) -> Floats:
    return np.asarray(np.einsum("ki->i", values, dtype=np.float64))
