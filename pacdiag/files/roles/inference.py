"""What a file's array holds, inferred only where one reading fits."""

from typing import NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.roles.given import KnownLabels
from pacdiag.predictions.values import (
    are_whole,
    mostly_probabilities,
    probability_rows,
    sample_rows,
)


class Where(NamedTuple):
    """A member's name, its file, and how messages name the two."""

    member: str
    file: str
    place: str

    def error(self, problem: str, code: str) -> InputError:
        return InputError(f"{self.place}: {problem}", code=code, member=self.member, file=self.file)


def is_stacked(
    file: ArrayFile, key: str, kind: Kind | None, labels: Array | None, is_alone: bool
) -> bool:
    """Say whether an array's first axis counts members. ``is_alone``: it is all the input."""
    shape, place = file.shape(key), file.place(key)
    n = None if labels is None else len(labels)
    if labels is not None and labels.ndim == 2:  # tokens, or multi-label rows
        if shape[1:3] == labels.shape:
            return True
        if shape[:2] == labels.shape and len(shape) <= 3:
            return False
    if shape[1:] in ((), (1,)):
        return False
    may_have_classes = kind is None or kind in CLASS_SCORES
    if len(shape) == 2 and may_have_classes:
        if shape == (n, n) and is_alone:
            raise InputError(
                f"{place}: shape {shape} may be [examples, classes] or [members, examples]. "
                "If it is the second, pass member_axis=0 (--member-axis 0).",
                code="classes_or_members",
                file=str(file.path),
            )
        return shape[1] == n != shape[0]
    if n is not None and shape[0] == n and shape[1] != n:
        raise InputError(
            f"{place}: shape {shape} starts with the {n:,} examples, so the axes look "
            "swapped. Say which axis holds the members, as in member_axis=1 (--member-axis 1).",
            code="swapped_axes",
            file=str(file.path),
        )
    return True


def check_not_binary_stack(array: Array, labels: Array | None, where: Where) -> None:
    """Refuse one model's many classes, if they may as well be many models' two."""
    if labels is None or labels.ndim > 1 or labels.dtype.kind == "U":
        return
    if array.ndim != 2 or array.shape[1] <= 2:
        return
    if np.isin(labels, (0, 1)).all() and not probability_rows(sample_rows(array)).all():
        raise where.error(
            f"shape {array.shape}, and the labels are only 0 and 1. If each column is a "
            "member, pass member_axis=1 (--member-axis 1); if each is a class, pass "
            f"classes={array.shape[1]} (--classes {array.shape[1]}).",
            "classes_or_members",
        )


def infer_kind(member: Array, known: KnownLabels, where: Where) -> tuple[Kind, str]:
    """Return the kind of one member's numbers and the evidence for it, or refuse."""
    labels, seen = known.values, known.seen
    if member.dtype.kind == "U":
        return "votes", "they are text"
    rows = sample_rows(member)
    if labels is not None and labels.ndim == 2 and labels.shape == member.shape:
        if member.dtype.kind in "biu":
            return "votes", "they are integers"
        if not ((rows < 0) | (rows > 1)).any():
            return "probs", "they lie between 0 and 1"
    if rows.ndim == 2 and rows.shape[1] > 1:
        return _class_scores(rows, where)

    if seen is None:
        raise where.error(
            "one number an example and no labels. Give the labels with labels= (--labels), or "
            "say that these are log-likelihoods with kind= (--kind log_likelihoods).",
            "needs_labels",
        )
    if not are_whole(seen):
        return "means", "the labels are not whole numbers"
    if member.dtype.kind in "biu":
        return "votes", "they are integers"
    if len(seen) <= 2 and not ((rows < 0) | (rows > 1)).any():
        return "probs", "there are two classes and one column between 0 and 1, taken as class 1"
    raise where.error(
        "one number an example may be a regression mean, a binary logit, a vote or a "
        "log-likelihood. Say which with kind= (--kind means, logits, votes or log_likelihoods).",
        "ambiguous_kind",
    )


def _class_scores(rows: Array, where: Where) -> tuple[Kind, str]:
    rows = rows[~np.isnan(rows).any(axis=1)]
    if not are_whole(rows):  # among scores, rows of zeros are those that no fold predicted
        rows = rows[rows.any(axis=1)]
    if not len(rows):
        raise where.error("found NaN in example 0 and in every other one looked at.", "bad_value")
    if mostly_probabilities(rows):
        return "probs", "rows sum to 1"
    outside = ((rows < -0.01) | (rows > 1.01)).any(axis=1)
    if (rows < 0).any() and outside.mean() >= 0.5:
        return "logits", "some are negative"
    sums = rows.sum(axis=1)
    raise where.error(
        f"the values run from {rows.min():.3g} to {rows.max():.3g} and the rows sum to "
        f"between {sums.min():.3g} and {sums.max():.3g}, so they are not probabilities that sum "
        "to 1, and not clearly logits. If they are logits, pass kind= (--kind logits). If each "
        "column is a member, pass member_axis=1 (--member-axis 1). If each column is a label of "
        "its own (multi-label), give labels= (--labels) with as many columns of 0 and 1.",
        "ambiguous_kind",
    )
