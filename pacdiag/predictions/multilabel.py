"""Multi-label predictions are one binary task per label."""

from collections.abc import Iterator

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag.predictions.assemble import assemble
from pacdiag.predictions.predictions import Predictions


def binary_tasks(predictions: Predictions) -> Iterator[tuple[str, Predictions]]:
    """Yield the name of each label, and the predictions of whether it applies."""
    assert predictions.labels is not None
    masks = predictions.out_of_bag
    for j, labels in enumerate(predictions.labels.T):
        name = str(predictions.classes.values[j] if predictions.classes.values else j)
        if (labels < 0).all():
            raise InputError(
                f"Label {name!r} is ignored in every example. Remove that column.",
                code="all_ignored",
                label=name,
            )
        yield (
            name,
            assemble(
                predictions.names,
                predictions.kinds,
                [np.ascontiguousarray(member[:, j]) for member in predictions.members],
                labels,
                None,
                2,
                out_of_bag=None if masks is None else list(masks),
                groups=predictions.groups,
                ignore_label=-1,
            ),
        )


def as_one_task(predictions: Predictions, *, with_labels: bool = True) -> Predictions:
    """Return one binary row for each label of each example. An example's rows form a group."""
    assert predictions.labels is not None
    n_examples, n_labels = predictions.labels.shape
    groups = np.arange(n_examples) if predictions.groups is None else predictions.groups
    masks = predictions.out_of_bag
    note = Note("labels_as_rows", "Took each label of each example as a binary row.")
    return assemble(
        predictions.names,
        predictions.kinds,
        [np.ravel(member) for member in predictions.members],
        np.ravel(predictions.labels) if with_labels else None,
        None,
        2,
        [*predictions.notes, note],
        out_of_bag=None if masks is None else list(masks.repeat(n_labels, axis=1)),
        groups=groups.repeat(n_labels),
        ignore_label=-1 if with_labels else None,
    )
