"""Labels of which only some count, in a form that keeps a step's shapes fixed.

Every loss is a mean over positions of something that is 0 where all members' terms are 0. So a
step sets the ignored terms to 0, takes that mean over all positions, and rescales it.
"""

from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from pacdiag.torch.engine.inputs import each


class Masked(NamedTuple):
    """One batch's labels. In a loss, each field starts with an axis of 1 or of the members."""

    values: Tensor  # with 0 in place of an ignored label
    counts: Tensor  # False where a label is ignored
    scale: Tensor  # from a mean over all positions to a mean over those that count


Labels: TypeAlias = Tensor | Masked


def for_all(labels: Labels) -> Labels:
    """Give one batch's labels a first axis of 1, which stands for all the members."""
    return each(lambda tensor: tensor[None], labels)


def values_of(labels: Labels) -> Tensor:
    return labels if isinstance(labels, Tensor) else labels.values


def cleared(values: Tensor, labels: Labels) -> Tensor:
    """Set the members' outputs or terms to 0 at the ignored positions, even if they are NaN."""
    if isinstance(labels, Tensor):
        return values
    counts = labels.counts.reshape(len(labels.counts), -1, 1)
    by_position = values.reshape(len(values), counts.shape[1], -1)
    return torch.where(counts, by_position, 0).view(values.shape)


def rescaled(means: Tensor, labels: Labels) -> Tensor:
    """Correct means of cleared values: one for each member, or one of a batch that all share."""
    if isinstance(labels, Tensor):
        return means
    return means * labels.scale.squeeze(0)
