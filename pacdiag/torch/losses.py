"""The second-order training losses: pure functions, for any training loop."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pacdiag._errors import InputError, check_choice, check_not_negative
from pacdiag.torch.engine.likelihoods import (
    class_log_likelihoods,
    gaussian_log_likelihoods,
    residuals,
    widened,
)
from pacdiag.torch.engine.tasks import CLASSIFICATION, GAUSSIAN, REGRESSION, Task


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
        raise InputError(
            "Pass exactly one of logits, log_likelihoods and means.", code="not_one_kind"
        )
    if scales is not None and means is None:
        raise InputError("scales go with means=.", code="bad_option", option="scales")

    if means is None:
        chosen = _loss_named(loss, CLASSIFICATION)
        if logits is None:
            terms = widened(_by_member(log_likelihoods, "log_likelihoods"))
        else:
            terms = class_log_likelihoods(_by_member(logits, "logits"), _shared(labels))
    else:
        chosen = _loss_named(loss, REGRESSION if scales is None else GAUSSIAN)
        terms = residuals(_by_member(means, "means"), _shared(labels))
        if scales is not None and not chosen.takes_residuals:
            terms = gaussian_log_likelihoods(terms, _log_scales(scales, terms))
    return chosen.value(terms, tight, weight)


def _loss_named(name: str | None, task: Task) -> "TrainingLoss":
    """Return the loss of this name, or the first that suits the task."""
    suited = {key: loss for key, loss in LOSSES.items() if task in loss.tasks}
    name = name or next(iter(suited))
    check_choice("loss", name, suited)
    return suited[name]


def _by_member(values: object, what: str) -> Tensor:
    if not isinstance(values, Tensor):
        raise InputError(
            f"{what} must be one tensor: torch.stack the members' outputs.",
            code="not_a_tensor",
            option=what,
        )
    if values.ndim < 2 or values.numel() == 0:
        raise InputError(
            f"{what} has shape {tuple(values.shape)}; it starts [members, batch].",
            code="bad_output_shape",
            option=what,
            shape=tuple(values.shape),
        )
    return values


def _shared(labels: object) -> Tensor:
    """Return the labels with a first axis of 1, which stands for all the members."""
    if not isinstance(labels, Tensor):
        raise InputError(
            f"labels must be a tensor; got {type(labels).__name__}.",
            code="not_a_tensor",
            option="labels",
        )
    return labels[None]


def _log_scales(scales: Tensor | float, errors: Tensor) -> Tensor:
    log_scales = torch.as_tensor(scales, dtype=errors.dtype, device=errors.device).log()
    if log_scales.ndim == 0:
        return log_scales
    if log_scales.numel() != errors.numel():
        raise InputError(
            "scales must be one number, or shaped like the means.",
            code="bad_option",
            option="scales",
        )
    return log_scales.reshape_as(errors)


class TrainingLoss(NamedTuple):
    """One kind of second-order loss, of [members, batch] log-likelihoods or residuals."""

    tasks: tuple[Task, ...]
    #: From the terms, ``tight`` and the diversity weight to what `second_order_loss` returns.
    value: Callable[[Tensor, bool, float], Tensor]
    takes_residuals: bool = False
    #: If there is one, a cheaper function with the gradient that `for_step` needs.
    shortcut: Callable[[Tensor, bool, float], Tensor] | None = None

    def for_step(self, terms: Tensor, tight: bool, weight: float) -> Tensor:
        """Return a number with the gradient of the loss times the number of members."""
        if self.shortcut is not None:
            return self.shortcut(terms, tight, weight)
        return len(terms) * self.value(terms, tight, weight)


def _squared_loss(errors: Tensor, tight: bool, weight: float) -> Tensor:
    return (1 - weight) * errors.square().mean() + weight * errors.mean(0).square().mean()


def _tandem_loss(log_likelihoods: Tensor, tight: bool, weight: float) -> Tensor:
    wrong = -log_likelihoods.expm1().mean(0)
    return (wrong - weight * wrong * (1 - wrong)).mean()


def _log_loss(log_likelihoods: Tensor, tight: bool, weight: float) -> Tensor:
    if weight == 0:
        return -log_likelihoods.mean()
    finite = log_likelihoods.clamp(min=torch.finfo(log_likelihoods.dtype).min)
    fixed = finite.detach()
    ratios, spread, scaled = _spreads(fixed, tight)
    # finite - fixed is 0, with the gradient of ln p. It spares autograd the way back through r.
    diversity = scaled * torch.addcmul(spread, ratios, finite - fixed, value=2)
    return -torch.add(log_likelihoods, diversity, alpha=weight).mean()


def _reweighted_cross_entropy(log_likelihoods: Tensor, tight: bool, weight: float) -> Tensor:
    if weight == 0:
        return -log_likelihoods.flatten(1).mean(1).sum()
    ratios, _, scaled = _spreads(log_likelihoods.detach(), tight)
    emphasis = torch.ones_like(ratios).addcmul_(scaled, ratios, value=2 * weight)
    return (log_likelihoods * emphasis).sum() * (-len(ratios) / ratios.numel())


SQUARED = TrainingLoss((REGRESSION, GAUSSIAN), _squared_loss, takes_residuals=True)
#: A task's default is the first loss here that suits it.
LOSSES = {
    "log": TrainingLoss((CLASSIFICATION, GAUSSIAN), _log_loss, shortcut=_reweighted_cross_entropy),
    "squared": SQUARED,
    "zero_one": TrainingLoss((CLASSIFICATION,), _tandem_loss),
}
LIKELIHOOD_LOSSES = {name: loss for name, loss in LOSSES.items() if not loss.takes_residuals}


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
