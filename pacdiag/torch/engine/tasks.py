"""What a network's outputs mean: classes, regression means, or Gaussians."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pacdiag._errors import InputError, check_choice
from pacdiag._types import Kind
from pacdiag.predictions.labels import read_labels
from pacdiag.torch.engine.likelihoods import (
    class_log_likelihoods,
    gaussian_log_likelihoods,
    gaussian_parts,
    residuals,
)


class Task(NamedTuple):
    """``terms(outputs, labels)`` gives log-likelihoods or, if ``squared``, residuals."""

    name: str
    kind: Kind
    terms: Callable[[Tensor, Tensor], Tensor]
    squared: bool = False

    @property
    def classifies(self) -> bool:
        return self.kind == "logits"

    def member_losses(self, terms: Tensor) -> Tensor:
        rows = terms.flatten(1)
        return rows.square().mean(1) if self.squared else -rows.mean(1)


def _gaussian_terms(outputs: Tensor, labels: Tensor) -> Tensor:
    means, log_scales = gaussian_parts(outputs)
    return gaussian_log_likelihoods(residuals(means, labels), log_scales)


CLASSIFICATION = Task("classification", "logits", class_log_likelihoods)
REGRESSION = Task("regression", "means", residuals, squared=True)
GAUSSIAN = Task("gaussian", "means", _gaussian_terms)
_BY_NAME = {task.name: task for task in (CLASSIFICATION, REGRESSION, GAUSSIAN)}


def task_named(name: str) -> Task:
    check_choice("task", name, _BY_NAME)
    return _BY_NAME[name]


def checked_labels(labels: Tensor, task: Task, output_shape: torch.Size) -> Tensor:
    """Return the labels as a step takes them, or raise `InputError` for the first bad one.

    They are checked before a step can meet them, since a GPU reports a bad index by crashing.
    ``output_shape`` is that of a network's output for one example.
    """
    n_classes = max(2, output_shape[-1]) if output_shape else 2
    if task.classifies and labels.shape[1:] == output_shape == (n_classes,):
        labels = torch.from_numpy(read_labels(labels)).to(labels.device)  # one-hot rows
    _refuse_any(~labels.isfinite(), labels, "is not finite.")
    if not task.classifies:
        return labels
    if labels.is_floating_point():
        problem = "is not a class. For regression, pass task='regression' or 'gaussian'."
        _refuse_any(labels != labels.floor(), labels, problem)
    indices = labels.long()
    problem = f"is out of range: the networks have {n_classes} classes, from 0."
    _refuse_any((indices < 0) | (indices >= n_classes), labels, problem)
    return indices


def _refuse_any(bad: Tensor, labels: Tensor, problem: str) -> None:
    if bad.any():  # the labels may be a shuffled batch, so the error names no row
        label = labels[bad][0].item()
        raise InputError(f"The label {label:g} {problem}", code="bad_label", label=label)
