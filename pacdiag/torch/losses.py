"""The second-order training losses: pure functions, for any training loop."""

import math

import torch
from torch import Tensor

from pacdiag._errors import InputError, check_choice, check_not_negative


def second_order_loss(
    logits: Tensor | None = None,
    labels: Tensor | None = None,
    *,
    log_likelihoods: Tensor | None = None,
    means: Tensor | None = None,
    scales: Tensor | float | None = None,
    loss: str | None = None,
    tight: bool = True,
    diversity_weight: float = 1.0,
) -> Tensor:
    """Return the members' average loss minus their diversity, on a batch that all of them saw.

    With w the diversity weight, and the terms of `pacdiag.decompose`, it is the batch mean of

    - log loss: ``mean(-ln p) - w h Var(r)`` (Masegosa 2020). r is p divided by the example's
      largest, and h is 1/2 or, if ``tight``, ``h(mean r)``. No gradient flows through the maximum
      or h, so the update is cross-entropy with member m's example i weighted by
      ``1 + 2 w h r_mi (r_mi - mean r_i)``.
    - squared loss: ``mean((f - y)^2) - w Var(f)``. At w = 1 this is the error of the mean, under
      which members can drift apart at no cost; a w below 1 holds them together.
    - 0-1 surrogate: ``g - w g (1 - g)``, with g the members' mean probability of a wrong class.
      At w = 1 this is the tandem loss ``g^2``.

    For w <= 1 the first two never fall below the ensemble's loss on the batch. Above 1 they bound
    nothing. The result is a mean over the members, so each member's gradient is 1/M of what it
    would be alone: multiply by M to keep the meaning of a learning rate and a weight decay.

    Parameters
    ----------
    logits : [members, batch, classes]
        Or [members, batch] for binary log-odds. The batch may have several axes.
    labels : [batch]
        Class indices, or regression targets.
    log_likelihoods : [members, batch]
        In place of logits and labels, for any model.
    means, scales : [members, batch]
        In place of logits, for regression. Scales are Gaussian standard deviations.
    loss : {"log", "squared", "zero_one"}, optional
        By default the log loss, or the squared loss for means without scales.
    tight : bool
        For the log loss.
    diversity_weight : float
        At 0 the members train independently.

    Returns
    -------
    Tensor
        A scalar. Half-precision input is computed and returned in float32.

    Examples
    --------
    >>> import torch
    >>> from pacdiag.torch import second_order_loss
    >>> likelihoods = torch.tensor([[0.8], [0.4]])
    >>> second_order_loss(log_likelihoods=likelihoods.log(), tight=False)
    tensor(0.5385)
    """
    weight = check_not_negative("diversity_weight", diversity_weight)
    if sum(given is not None for given in (logits, log_likelihoods, means)) != 1:
        raise InputError("Pass exactly one of logits, log_likelihoods and means.")
    if scales is not None and means is None:
        raise InputError("scales go with means=.")
    if means is not None:
        choices = ("squared",) if scales is None else ("log", "squared")
        check_choice("loss", loss := loss or choices[0], choices)
        errors = residuals(_members(means, "means"), _labels(labels))
        if scales is None or loss == "squared":
            return squared_objective(errors, weight)
        log_scales = torch.as_tensor(scales, dtype=errors.dtype, device=errors.device).log()
        if log_scales.ndim and log_scales.numel() != errors.numel():
            raise InputError("scales must be one number, or shaped like the means.")
        log_scales = log_scales.reshape_as(errors) if log_scales.ndim else log_scales
        return _log_objective(gaussian_log_likelihoods(errors, log_scales), tight, weight)

    check_choice("loss", loss := loss or "log", ("log", "zero_one"))
    if logits is None:
        table = widened(_members(log_likelihoods, "log_likelihoods"))
    else:
        table = class_log_likelihoods(_members(logits, "logits"), _labels(labels))
    if loss == "log":
        return _log_objective(table, tight, weight)
    wrong = -table.expm1().mean(0)
    return (wrong - weight * wrong * (1 - wrong)).mean()


def _members(values: object, what: str) -> Tensor:
    if not isinstance(values, Tensor):
        raise InputError(f"{what} must be one tensor: torch.stack the members' outputs.")
    if values.ndim < 2 or values.numel() == 0:
        raise InputError(f"{what} has shape {tuple(values.shape)}; it starts [members, batch].")
    return values


def _labels(labels: object) -> Tensor:
    if not isinstance(labels, Tensor):
        raise InputError(f"labels must be a tensor; got {type(labels).__name__}.")
    return labels[None]


def widened(values: Tensor) -> Tensor:
    """Return float32 for half precision, in which neither sums nor exponentials are safe."""
    return values if values.dtype == torch.float64 else values.float()


def _aligned(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Drop last axes of one column. ``labels`` starts with an axis of 1 or of the members."""
    if labels.ndim > 2 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    if outputs.shape[1:] == (*labels.shape[1:], 1):
        outputs = outputs[..., 0]
    return widened(outputs), labels


def _mismatch(outputs: Tensor, labels: Tensor, expected: str) -> InputError:
    return InputError(
        f"The members' outputs have shape {tuple(outputs.shape)}, for labels of shape "
        f"{tuple(labels.shape[1:])}. They must be {expected}."
    )


def class_log_likelihoods(logits: Tensor, labels: Tensor) -> Tensor:
    """Return [members, batch] from logits, and labels of shape [1 or members, batch]."""
    if logits.ndim > 2 and logits.shape[1:] == labels.shape[1:] and logits.shape[-1] > 1:
        raise _mismatch(logits, labels, "class scores, with one index for each label, not one-hot")
    logits, labels = _aligned(logits, labels)
    if logits.shape[1:] == labels.shape[1:]:
        logits = torch.stack([torch.zeros_like(logits), logits], -1)
    if logits.shape[1:-1] != labels.shape[1:]:
        raise _mismatch(logits, labels, "[members, batch, classes], with labels [batch]")
    if labels.is_floating_point():
        raise InputError("Class labels must be integers: convert them with .long().")
    index = labels.long()[..., None].expand(*logits.shape[:-1], 1)
    try:
        return logits.log_softmax(-1).gather(-1, index).squeeze(-1)
    except RuntimeError as error:  # looking at the labels first would stall a GPU
        if "out of bounds" not in str(error):
            raise
        raise InputError(f"Labels must run from 0 to {logits.shape[-1] - 1}: {error}") from None


def residuals(means: Tensor, labels: Tensor) -> Tensor:
    """Return mean minus label, for labels of shape [1 or members, batch]."""
    means, labels = _aligned(means, labels)
    if means.shape[1:] != labels.shape[1:]:
        raise _mismatch(means, labels, "[members, batch], with labels [batch]")
    return means - labels.to(means.dtype)


def gaussian_log_likelihoods(errors: Tensor, log_scales: Tensor) -> Tensor:
    return -((errors / log_scales.exp()).square() + math.log(2 * math.pi)) / 2 - log_scales


def squared_objective(errors: Tensor, weight: float) -> Tensor:
    return (1 - weight) * errors.square().mean() + weight * errors.mean(0).square().mean()


def _log_objective(log_likelihoods: Tensor, tight: bool, weight: float) -> Tensor:
    if weight == 0:
        return -log_likelihoods.mean()
    finite = log_likelihoods.clamp(min=torch.finfo(log_likelihoods.dtype).min)
    fixed = finite.detach()
    ratios, spread, scaled = _spreads(fixed, tight)
    # finite - fixed is 0, with the gradient of ln p. It spares autograd the way back through r.
    diversity = scaled * torch.addcmul(spread, ratios, finite - fixed, value=2)
    return -torch.add(log_likelihoods, diversity, alpha=weight).mean()


def emphasis(log_likelihoods: Tensor, tight: bool, weight: float) -> Tensor:
    """Return the weight of each cross-entropy term: all that an update needs of the log loss."""
    ratios, _, scaled = _spreads(log_likelihoods.detach(), tight)
    return torch.ones_like(ratios).addcmul_(scaled, ratios, value=2 * weight)


def _spreads(log_likelihoods: Tensor, tight: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the ratios r, their distances from the members' mean, and those times h."""
    ratios = (log_likelihoods - log_likelihoods.amax(0)).exp()
    mean = ratios.mean(0)
    spread = ratios - mean
    return ratios, spread, spread * (_h(mean) if tight else 0.5)


def _h(r: Tensor) -> Tensor:
    """Return ln r / (1 - r)^2 + 1 / (r (1 - r)).

    Near r = 1 this cancels, to an error of eps / (1 - r). It only ever multiplies spreads of at
    most M (1 - r), so the loss and its gradient are still good to M eps.
    """
    r = r.clamp(max=1 - torch.finfo(r.dtype).eps)
    u = 1 - r
    return torch.addcdiv(r.reciprocal(), r.log(), u) / u
