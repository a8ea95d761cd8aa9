"""What a network's outputs mean: classes, regression means, or Gaussians."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pacdiag._errors import InputError, check_choice
from pacdiag._types import Kind
from pacdiag.predictions.labels import read_labels
from pacdiag.torch import losses


class Task(NamedTuple):
    """``terms(outputs, labels)`` gives log-likelihoods or, if ``squared``, residuals."""

    name: str
    kind: Kind
    terms: Callable[[Tensor, Tensor], Tensor]
    squared: bool = False

    def member_losses(self, terms: Tensor) -> Tensor:
        rows = terms.flatten(1)
        return rows.square().mean(1) if self.squared else -rows.mean(1)


def gaussian_parts(outputs: Tensor) -> tuple[Tensor, Tensor]:
    if outputs.shape[-1] != 2:
        raise InputError(
            "For task='gaussian' a network returns two columns, the mean and the log of the "
            f"standard deviation; got {outputs.shape[-1]}."
        )
    means, log_scales = losses.widened(outputs).unbind(-1)
    return means, log_scales


def _gaussian(outputs: Tensor, labels: Tensor) -> Tensor:
    means, log_scales = gaussian_parts(outputs)
    return losses.gaussian_log_likelihoods(losses.residuals(means, labels), log_scales)


_TASKS = (
    Task("classification", "logits", losses.class_log_likelihoods),
    Task("regression", "means", losses.residuals, squared=True),
    Task("gaussian", "means", _gaussian),
)


def task_named(name: str) -> Task:
    by_name = {task.name: task for task in _TASKS}
    check_choice("task", name, by_name)
    return by_name[name]


def checked_labels(labels: Tensor, task: Task, output: torch.Size) -> Tensor:
    """Validate labels before a step can meet them, since a GPU reports a bad index by crashing.

    ``output`` is the shape of a network's output for one example.
    """
    n_classes = max(2, output[-1]) if output else 2
    if task.kind == "logits" and labels.shape[1:] == output == (n_classes,):
        labels = torch.from_numpy(read_labels(labels)).to(labels.device)  # one-hot rows
    bad, problem = ~labels.isfinite(), "is not finite."
    if task.kind == "logits":
        if labels.is_floating_point() and not bad.any():
            bad = labels != labels.floor()
            problem = "is not a class. For regression, pass task='regression' or 'gaussian'."
        if not bad.any():
            bad = (labels.long() < 0) | (labels.long() >= n_classes)
            problem = f"is out of range: the networks have {n_classes} classes, from 0."
    if bad.any():
        raise InputError(f"The label {labels[bad][0].item():g} {problem}")
    return labels.long() if task.kind == "logits" else labels
