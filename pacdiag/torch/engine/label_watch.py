"""Checking labels that are already on a GPU, without waiting for it at each batch."""

import torch
from torch import Tensor

from pacdiag.torch.engine.tasks import Task, checked_labels


class LabelWatch:
    """Lets batches through at once, and raises for a bad label when `check` is called.

    Meanwhile a bad class is replaced by class 0, since a GPU reports a bad index by crashing. So
    `check` must come before any result of those batches is kept. ``output_shape`` is that of a
    network's output for one example.
    """

    def __init__(self, task: Task, output_shape: torch.Size) -> None:
        self._task, self._output_shape = task, output_shape
        self._n_classes = max(2, output_shape[-1]) if output_shape else 2
        #: From each batch since the last check: its first bad label or, if it has none, a good one.
        self._suspects: list[Tensor] = []

    def admitted(self, labels: Tensor) -> Tensor:
        """Return what `checked_labels` would for good labels, and read nothing from the device."""
        task = self._task
        if not task.classifies:
            ignored = task.ignores(labels)
            self._note(labels.flatten(), (labels.isfinite() | ignored).flatten())
            return task.marked(labels, ignored)
        if labels.shape[1:] == self._output_shape == (self._n_classes,):  # one-hot rows
            is_one = labels == 1
            self._note(labels, (is_one | (labels == 0)).all(1) & (is_one.sum(1) == 1))
            indices = is_one.byte().argmax(1)
            return task.marked(indices, task.ignores(indices))
        indices, ignored = labels.long(), task.ignores(labels)
        good = (indices == labels) & (indices >= 0) & (indices < self._n_classes)
        self._note(labels.flatten(), (good | ignored).flatten())
        return task.marked(indices.where(good, 0), ignored)

    def check(self) -> None:
        """Wait for the device, and raise `InputError` if a label since the last check was bad."""
        suspects, self._suspects = self._suspects, []
        if suspects:
            checked_labels(torch.cat(suspects).cpu(), self._task, self._output_shape)

    def _note(self, labels: Tensor, good: Tensor) -> None:
        self._suspects.append(labels.index_select(0, good.byte().argmin(0, keepdim=True)))
