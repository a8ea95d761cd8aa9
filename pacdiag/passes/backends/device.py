"""The scoring pass on torch tensors, on their own device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacdiag._types import Array
from pacdiag.numerics.mixing import TIE
from pacdiag.passes.backends.outlines import filled
from pacdiag.passes.class_pass import class_pass
from pacdiag.passes.columns import ClassColumns
from pacdiag.passes.pool import Pool
from pacdiag.passes.store import Store
from pacdiag.predictions.arrays import arrays_in, as_array
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.values import ROUNDING, SUM_TOLERANCE

#: Values in a tile, over all members. The work space is about five float64 copies of it.
TILE_SIZE = 1 << 23


def from_tensors(
    value: Any, member_axis: int, outline: Predictions, kept: Array | None
) -> Predictions:
    """Put tensors behind their validated outline. ``kept`` lists the rows that count."""
    tensors = [tensor.detach() for tensor in arrays_in(value)]
    if isinstance(value, Tensor):
        tensors = list(tensors[0].unbind(int(member_axis)))
    row_shapes = [member.shape[1:] for member in outline.members]
    dtypes = [np.float64 if t.dtype == torch.float64 else np.float32 for t in tensors]
    return filled(outline, Tensors(tensors, row_shapes, kept), dtypes)


class Tensors(Store):
    """One tensor per member. Leading axes, such as batch and time, count as one axis of rows."""

    def __init__(
        self, tensors: Sequence[Tensor], row_shapes: Sequence[tuple[int, ...]], kept: Array | None
    ) -> None:
        self._tensors = [
            tensor.squeeze(-1) if not row and tensor.ndim > 1 else tensor
            for tensor, row in zip(tensors, row_shapes, strict=True)
        ]
        self._leading = tuple(self._tensors[0].shape[: self._tensors[0].ndim - len(row_shapes[0])])
        self._kept = kept
        self._device = tensors[0].device
        self._wide = widest_float(self._device)

    def _index(self, rows: Array) -> tuple[Tensor, ...]:
        # Reshaping would copy a whole tensor that is not contiguous, such as logits[:, :-1].
        axes = np.unravel_index(rows if self._kept is None else self._kept[rows], self._leading)
        return tuple(torch.tensor(axis, device=self._device) for axis in axes)

    def fetch(self, m: int, rows: Array) -> Array:
        block = self._tensors[m][self._index(rows)]
        return as_array(block if block.dtype == torch.float64 else block.float(), "A tensor")

    def score(self, predictions: Predictions, pool: Pool, out: ClassColumns) -> list[float]:
        assert predictions.n_classes is not None
        n, labels = predictions.n_examples, predictions.labels
        step = max(1, TILE_SIZE // (len(pool.weights) * predictions.n_classes))
        rho = torch.tensor(pool.weights, dtype=self._wide, device=self._device)
        are_logits = predictions.kinds[0] == "logits"
        drifts = []
        for start in range(0, n, step):
            rows = np.arange(start, min(start + step, n))
            index = self._index(rows)
            scores = torch.stack(
                [_wide_rows(t[index], self._wide, are_logits) for t in self._tensors]
            )
            probs, logs, valid, drift = _normalised(scores, are_logits)
            if not valid:  # the pass on the host finds the fault, and has the words for it
                class_pass(predictions, pool, rows)
            drifts.append(drift)
            truth = None if labels is None else torch.tensor(labels[rows], device=self._device)
            for name, tensor in _columns(scores, probs, logs, rho, truth).items():
                getattr(out, name)[..., start : start + step] = tensor.cpu().numpy()
        return drifts


def widest_float(device: torch.device) -> torch.dtype:
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):  # Apple's GPUs
        return torch.float32
    return torch.float64


def _wide_rows(block: Tensor, wide: torch.dtype, are_logits: bool) -> Tensor:
    """Return [rows, classes], making two classes of a binary score."""
    block = block.to(wide)
    if block.ndim == 2:
        return block
    if are_logits:
        return torch.stack([-block, block], dim=1).clamp(max=0)
    # A probability above 1 gets a negative complement, for which the row is then refused.
    complement = torch.where(block > 1 + ROUNDING, -1, (1 - block).clamp(min=0))
    return torch.stack([complement, block], dim=1)


def _normalised(scores: Tensor, are_logits: bool) -> tuple[Tensor, Tensor, bool, float]:
    """Return probabilities, their logs, whether the scores are valid, and their sums' drift."""
    if are_logits:
        peak = scores.amax(dim=-1, keepdim=True)  # NaN, if the row has one
        logs = scores - peak
        mass = logs.exp()
        total = mass.sum(dim=-1, keepdim=True)
        valid, drift = bool(peak.isfinite().all()), 0.0
    else:
        mass, logs, total = scores, scores.log(), scores.sum(dim=-1, keepdim=True)
        drift = float((total - 1).abs().max())
        valid = drift <= SUM_TOLERANCE and bool(scores.min() >= 0)
    return mass / total, logs.sub_(total.log()), valid, drift


def _columns(
    scores: Tensor, probs: Tensor, logs: Tensor, weights: Tensor, labels: Tensor | None
) -> dict[str, Tensor]:
    """Reduce [members, rows, classes] to the columns of the table."""
    # Not a matrix product, whose precision autocast and TF32 would lower.
    mixture = (weights[:, None, None] * probs).sum(dim=0)
    peak = mixture.amax(dim=-1, keepdim=True)
    leading = mixture >= peak - max(TIE, torch.finfo(peak.dtype).eps)
    columns = {
        "predicted": scores.argmax(dim=-1),  # the first of equals
        "confidence": probs.amax(dim=-1),
        "entropy": _entropy(probs),
        "mixture_predicted": leading.to(torch.uint8).argmax(dim=-1),
        "mixture_confidence": peak[:, 0].clamp(max=1),
        "mixture_entropy": _entropy(mixture),
    }
    if labels is not None:
        rows = torch.arange(len(labels), device=labels.device)
        columns["log_likelihoods"] = logs[:, rows, labels].clamp(max=0)
        mixture[rows, labels] -= 1
        columns["mixture_brier"] = mixture.square().sum(dim=-1)
    return columns


def _entropy(probs: Tensor) -> Tensor:
    return torch.xlogy(probs, probs).sum(dim=-1).neg().clamp(min=0)
