"""``Scores``: the small table that every measure and bound is a function of."""

import dataclasses
import os
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pacdiag._errors import InputError, Unavailable
from pacdiag._types import Array, Floats, read_only
from pacdiag._words import count, some
from pacdiag.numerics.grouping import Grouping
from pacdiag.passes.backends.stores import pass_in_place, store_of
from pacdiag.passes.class_pass import class_pass
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.weights import read_weights
from pacdiag.scoring import saving
from pacdiag.scoring.notes import joined_notes

_DESCRIPTIONS = {
    "log_likelihoods": "log-likelihoods",
    "means": "regression means",
    "votes": "hard votes",
    "class_scores": "logits or probabilities",
}
_NEEDS = {
    "log_likelihoods": "likelihoods (logits, probabilities, log-likelihoods, or means with scales)",
    "predicted": "predicted classes (logits, probabilities or votes)",
    "confidence": "class scores (logits or probabilities)",
    "means": "regression means",
}
OUT_OF_BAG_ONLY = (
    "With out_of_bag=, no example is new to every member, so only the majority-vote bounds apply."
)
_SHARED = {
    "kind": "kind",
    "names": "their members",
    "n_classes": "the number of classes",
    "class_names": "the names of the classes",
    "weights": "weights",
    "prior": "prior",
}
_SPOT_CHECKS = 32
#: Two passes agree this well even if one ran on a GPU or another machine, in float32.
_SPOT_TOLERANCE = 1e-5
_GROUPINGS: "weakref.WeakKeyDictionary[Scores, Grouping]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores:
    """What `score` keeps of the predictions: an immutable table with no class axis.

    A column is None where the input does not provide it.

    Attributes
    ----------
    kind : {"class_scores", "log_likelihoods", "means", "votes"}
        What was scored.
    names, n_members, n_examples, n_classes, class_names
        ``n_classes`` is None where it is unknown; it is never inferred from the labels.
    weights, prior : ndarray, [members]
        The ensemble's weights, and the prior that bounds measure them against.
    labels : ndarray, [examples]
        Class indices or regression targets.
    out_of_bag : ndarray, [members, examples]
        True where a member never trained on the example; None if all examples are held out.
    groups : ndarray, [examples]
        The id of the independent unit that each row belongs to, as given.
    log_likelihoods, predicted, confidence, entropy, means, scales : ndarray, [members, examples]
        Each member's log-likelihood of the label, top class, its probability and the entropy in
        nats; for regression, the predictive means and standard deviations.
    mixture_predicted, mixture_confidence, mixture_entropy, mixture_brier : ndarray, [examples]
        The same for the mixture at ``weights``, with its term of the Brier score.
    notes, warnings : tuple of str
        What was inferred about the input, and what looks wrong with it.
    """

    kind: str
    names: tuple[str, ...]
    n_examples: int
    n_classes: int | None
    weights: Floats
    prior: Floats
    class_names: tuple[str, ...] | None = None
    labels: Array | None = None
    out_of_bag: Array | None = None
    groups: Array | None = None
    log_likelihoods: Floats | None = None
    predicted: Array | None = None
    confidence: Floats | None = None
    entropy: Floats | None = None
    means: Floats | None = None
    scales: Floats | None = None
    mixture_predicted: Array | None = None
    mixture_confidence: Floats | None = None
    mixture_entropy: Floats | None = None
    mixture_brier: Floats | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    _predictions: Predictions | None = None
    _rows: Array | None = None  # which of their examples these are, if not all

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))

    @property
    def n_members(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        sizes = f"{count(self.n_members, 'member')} on {count(self.n_examples, 'example')}"
        return f"<Scores of {sizes}, from {_DESCRIPTIONS[self.kind]}>"

    def with_weights(self, weights: Any) -> "Scores":
        """Return the same members' scores at other weights.

        For class scores this reads the predictions again, to form the new mixture. Functions that
        need only likelihoods or votes take ``weights=`` and cost no pass.
        """
        rho = weights_for(self, weights)
        if np.array_equal(rho, self.weights):
            return self
        if self.kind != "class_scores":
            return dataclasses.replace(self, weights=rho)
        columns, _ = pass_in_place(source(self, "The mixture at new weights"), rho, self._rows)
        mixture = {name: v for name, v in vars(columns).items() if name.startswith("mixture_")}
        return dataclasses.replace(self, weights=rho, **mixture)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table to exactly this path, which is replaced only once all is written.

        The file is a versioned .npz archive without pickles. `Scores.load` and
        ``pacdiag diagnose`` read it.
        """
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        saving.write(Path(path).expanduser(), public)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Scores":
        """Read and validate a table written by `save`.

        It has no link to the predictions, so what needs another pass refuses.
        """
        return Scores(**saving.read(Path(path).expanduser()))

    @staticmethod
    def concatenate(tables: Sequence["Scores"]) -> "Scores":
        """Join the scores of the same members, weights and prior on disjoint examples.

        Rows with the same id in ``groups`` form one group, whichever tables they are in. The
        result keeps no link to the predictions, so what needs another pass refuses.
        """
        tables = [require_scores(table) for table in tables]
        if not tables:
            raise InputError("There are no scores to concatenate.")
        for index, table in enumerate(tables):
            check_joinable(tables[0], table, f"Scores 0 and {index}")
        tables = _in_one_numbering(tables)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(table, name) for table in tables], axis=-1)
            for name, value in vars(tables[0]).items()
            if isinstance(value, np.ndarray) and name not in (*_SHARED, "_rows")
        }
        n = sum(table.n_examples for table in tables)
        return dataclasses.replace(
            tables[0],
            n_examples=n,
            notes=joined_notes((note for table in tables for note in table.notes), n),
            warnings=joined_notes((text for table in tables for text in table.warnings), n),
            _predictions=None,
            _rows=None,
            **columns,
        )


def check_joinable(first: Scores, other: Scores, pair: str) -> None:
    """Refuse tables that are not of one ensemble on one task. ``pair`` names the two."""

    def refuse(what: str, found: Iterable[object]) -> NoReturn:
        raise InputError(
            f"{pair} differ in {what} ({' against '.join(map(str, found))}), and cannot be "
            "joined. All parts need the same members, classes and inputs, in the same order."
        )

    both = first, other
    for name, what in _SHARED.items():
        values = [getattr(table, name) for table in both]
        if name == "class_names" and all(map(_has_sorted_names, both)):
            continue
        if not np.array_equal(*values):
            refuse(what, (some(np.atleast_1d(value).tolist()) for value in values))
    for name in vars(first):
        absent = [getattr(table, name) is None for table in both]
        if absent[0] != absent[1] and not name.startswith("_"):
            refuse(name, ("none" if flag else "given" for flag in absent))
    if first.groups is not None and other.groups is not None:
        types = ["text" if g.dtype.kind == "U" else "numbers" for g in (first.groups, other.groups)]
        if types[0] != types[1]:
            refuse("the ids of the groups", types)


def _has_sorted_names(scores: Scores) -> bool:
    """Say whether these are votes numbered as they are by default: by the names seen, sorted."""
    names = scores.class_names
    return scores.kind == "votes" and names is not None and list(names) == sorted(names)


def _in_one_numbering(tables: list[Scores]) -> list[Scores]:
    """Renumber named votes and labels, since each table knows only the names that it has seen."""
    if len({table.class_names for table in tables}) == 1:
        return tables
    names = sorted({name for table in tables for name in table.class_names or ()})
    if len(names) > (size := tables[0].n_classes or len(names)):
        raise InputError(
            f"Together, the parts name {len(names):,} classes ({some(names)}), but classes gives "
            f"{size:,}. Give every part the same classes=[...] (--classes)."
        )

    def renumbered(table: Scores) -> Scores:
        numbers = np.searchsorted(names, table.class_names or ()).astype(np.int32)
        return dataclasses.replace(
            table,
            class_names=tuple(names),
            predicted=numbers[table.predicted],
            labels=None if table.labels is None else numbers[table.labels],
        )

    return [renumbered(table) for table in tables]


def require_scores(scores: object) -> Scores:
    if not isinstance(scores, Scores):
        raise InputError(
            f"Expected the result of pacdiag.score(...); got {type(scores).__name__}. "
            "Score the predictions first."
        )
    return scores


def weights_for(scores: Scores, weights: Any) -> Floats:
    """Validate a ``weights=`` argument, which defaults to the table's own weights."""
    return scores.weights if weights is None else read_weights(weights, scores.names)


def grouping_of(scores: Scores) -> Grouping:
    """Return the table's independent units: its examples or, with ``groups=``, its groups."""
    if scores.groups is not None and scores.out_of_bag is not None:
        raise Unavailable(
            "groups= and out_of_bag= cannot be combined: a row is not new to a member that "
            "trained on another row of its group."
        )
    if scores not in _GROUPINGS:
        _GROUPINGS[scores] = Grouping(scores.n_examples, scores.groups)
    return _GROUPINGS[scores]


def subset(scores: Scores, rows: Array) -> Scores:
    """Return the table of some of the examples."""
    columns: dict[str, Any] = {
        name: value.take(rows, axis=-1)
        for name, value in vars(scores).items()
        if isinstance(value, np.ndarray) and name not in _SHARED
    }
    return dataclasses.replace(scores, n_examples=len(rows), **{"_rows": rows, **columns})


def column(scores: Scores, name: str, purpose: str, *, out_of_bag: bool = False) -> Array:
    """Return a column, or refuse with the reason why this input has none.

    Only a caller that honours the ``out_of_bag`` mask may read a table that has one.
    """
    if scores.out_of_bag is not None and not out_of_bag:
        raise Unavailable(OUT_OF_BAG_ONLY)
    value: Array | None = getattr(scores, name)
    if value is not None:
        return value
    has_likelihoods = scores.confidence is not None or scores.scales is not None
    if name == "labels" or (name == "log_likelihoods" and has_likelihoods):
        raise Unavailable(f"{purpose} needs labels: pass labels= (--labels).")
    held = _DESCRIPTIONS[scores.kind]
    if scores.kind == "means" and scores.scales is None:
        held += " without scales"
    raise Unavailable(f"{purpose} needs {_NEEDS[name]}; the input is {held}.")


def source(scores: Scores, purpose: str) -> Predictions:
    """Return the class scores behind a table, for another pass.

    They are views of the caller's arrays, so some rows are scored again to catch a buffer that
    has been reused since.
    """
    column(scores, "confidence", purpose)
    if scores._predictions is None:
        raise Unavailable(f"{purpose} needs the class scores, which this table no longer has.")
    if store := store_of(scores._predictions):
        store.forget()
    rows = np.unique(np.linspace(0, scores.n_examples - 1, _SPOT_CHECKS).astype(np.intp))
    examples = rows if scores._rows is None else scores._rows[rows]
    again, _ = class_pass(scores._predictions, scores.weights, examples)
    for name in ("log_likelihoods", "entropy"):
        now, then = getattr(again, name), getattr(scores, name)
        if then is not None and not np.allclose(
            now, then[:, rows], _SPOT_TOLERANCE, _SPOT_TOLERANCE
        ):
            raise InputError(
                "The predictions have changed since they were scored. Score them again."
            )
    return scores._predictions
