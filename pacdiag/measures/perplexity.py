"""Perplexity, for inputs whose rows are tokens."""

from dataclasses import dataclass

import numpy as np

from pacdiag._notes import with_code
from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag.losses.log import LogLoss
from pacdiag.predictions.values import ROUNDING
from pacdiag.scoring.scores import Scores, grouping_of, is_bayesian


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Perplexity(Result):
    """``exp`` of the mean log loss per token, on these tokens.

    Every token counts equally, as is usual for perplexity. In the rest of a report every group
    does, so this is not ``exp`` of the loss there, unless all groups have one length.

    Attributes
    ----------
    ensemble : float
        Of the members' probabilities, mixed token by token.
    best, best_member : float, int
        The lowest of ``members``, and its index. It need not be the member of least loss per group.
    members : ndarray
    n_tokens : int
    tokens_assumed : bool
        True if the input was log-likelihoods in groups, which does not say that rows are tokens.
    """

    ensemble: float
    best: float
    best_member: int
    members: Floats
    n_tokens: int
    tokens_assumed: bool


def perplexity(scores: Scores) -> Perplexity | None:
    """Return the perplexities, or None unless the rows are, or may well be, tokens."""
    table = scores.log_likelihoods
    if table is None or scores.out_of_bag is not None:
        return None
    are_tokens = bool(with_code(scores.notes, "tokens_as_examples"))
    if not (are_tokens or _may_be_tokens(scores)):
        return None
    if scores.kind == "log_likelihoods" and table.max() > ROUNDING:  # these are densities
        return None
    ensemble_losses = LogLoss.of(scores, "Perplexity").ensemble_losses(scores.weights)
    with np.errstate(over="ignore"):
        member_losses = -table.mean(axis=1)
        ensemble, members = np.exp(ensemble_losses.mean()), np.exp(member_losses)
    best = int(member_losses.argmin())
    return Perplexity(
        ensemble=ensemble,
        best=members[best],
        best_member=best,
        members=members,
        n_tokens=scores.n_examples,
        tokens_assumed=not are_tokens,
    )


def _may_be_tokens(scores: Scores) -> bool:
    """Class scores show their tokens by their shape. Bare log-likelihoods have only the groups."""
    is_bare = scores.kind == "log_likelihoods" and not is_bayesian(scores)
    return is_bare and grouping_of(scores).grouped
