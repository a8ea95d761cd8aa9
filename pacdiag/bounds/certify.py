"""``certify``: check what is asked for, and pass it to the bound that answers it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from pacdiag._errors import InputError, Unavailable, check_choice, check_fraction
from pacdiag._types import Floats
from pacdiag.bounds import direct, log_loss, posterior, vote
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.request import Request
from pacdiag.bounds.voters import Voters
from pacdiag.numerics.mixing import SMOOTHING
from pacdiag.scoring.scores import OUT_OF_BAG_ONLY, Scores, require_scores, weights_for

INEQUALITIES = ("bernstein", "kl")
_TUNING = {"split": direct.split, "cross": direct.cross, "occam": direct.occam}
_BOUNDS = {
    "log": (*log_loss.DRAWS, "split", "cross", "posterior"),
    "zero_one": ("direct", *_TUNING, *vote.BOUNDS, "posterior"),
}
_PRIOR_FIXED = "The prior was chosen without them."


def certify(
    scores: Scores,
    loss: str | None = None,
    *,
    bound: str | Sequence[str] | None = None,
    predictor: str | None = None,
    inequality: str | None = None,
    delta: float = 0.05,
    weights: Any = None,
    weights_fixed: bool = False,
    smoothing: float = SMOOTHING,
    unlabelled: Scores | None = None,
    kl: float | None = None,
    draws: int | None = None,
) -> Certificate:
    """Bound the ensemble's error rate or log loss on new data, with probability ``1 - delta``.

    The examples must be i.i.d. and, except for ``posterior``, must have played no part in training
    or choosing the members or the prior. The log loss is unbounded, so what is certified is the
    smoothed mixture ``(1 - s) q + s / K``, whose loss is at most ``ln(K / s)``.

    ==========================================  ========  =========================================
    bound                                       loss      for
    ==========================================  ========  =========================================
    direct                                      both      weights fixed in advance; the tightest
    split, cross                                both      weights that it tunes on part of the data
    occam                                       zero_one  simple weights that it tunes on all of it
    first_order                                 both      any weights, even tuned on these examples
    second_order                                log       the same, with credit for diversity
    lambda, tandem, disagreement, c1, c2, ctd,  zero_one  any weights, and out-of-bag examples
    cctnd, ccpbb, ccpbub, ccpbskl
    posterior                                   both      a posterior's draws, on training data
    ==========================================  ========  =========================================

    Parameters
    ----------
    scores : Scores
    loss : {"log", "zero_one"}, optional
        By default the log loss, unless a predictor is named, or the input or the bound allows only
        the error rate.
    bound : str or list of str, optional
        Given several, each gets an equal share of ``delta`` and the least is returned. The default
        depends on no value in the data, and covers the given weights: ``direct`` where it is
        valid, and otherwise ``second_order`` for the log loss, or for the error the better of
        ``first_order`` and ``ccpbskl`` (``cctnd`` for the average).
    predictor : {"vote", "average"}, optional
        For the error: the weighted vote, with ties to the lowest class, or the top class of the
        averaged probabilities. By default the vote if a majority-vote bound is named or there are
        no class scores. Of those bounds, ``first_order``, ``lambda``, ``tandem`` and ``cctnd`` can
        cover the average.
    inequality : {"bernstein", "kl"}, optional
        For the log loss. The first, the default, uses the variance and is usually tighter.
    delta : float
    weights : [members] or dict, optional
        By default, those of ``scores``.
    weights_fixed : bool
        Your word that weights other than the prior were chosen without these examples.
    smoothing : float
        The s above, chosen in advance.
    unlabelled : Scores, optional
        For ``disagreement`` with two classes: the members' scores on other examples.
    kl : float, optional
        For ``posterior``: its KL divergence from a prior that did not see these examples.
    draws : int, optional
        For ``posterior``: the number of independent draws, if not one a member. It is members
        times examples if every example had a fresh one; one shared by a batch counts once.

    Returns
    -------
    Certificate
        Deploy its ``weights``: ``split``, ``cross`` and ``occam`` choose their own.

    Examples
    --------
    >>> import pacdiag
    >>> flips = [1, 1, 1, 0, 0] * 2000
    >>> scores = pacdiag.score(probs=[[0.9] * 10_000, [0.3] * 10_000], labels=flips)
    >>> certificate = pacdiag.certify(scores)
    >>> certificate.bound, round(certificate.empirical, 3), round(certificate.value, 3)
    ('direct', 0.673, 0.689)
    >>> certificate = pacdiag.certify(scores, loss="zero_one")
    >>> certificate.predictor, certificate.empirical, round(certificate.value, 3)
    ('average', 0.4, 0.408)
    """
    rho = weights_for(require_scores(scores), weights)
    fixed = are_fixed(scores, rho, weights_fixed)
    if bound is None and kl is not None:
        bound = "posterior"
    names: list[Any] = (
        list(bound) if isinstance(bound, list | tuple) else [] if bound is None else [bound]
    )
    if loss is None:
        errors_only = scores.kind == "votes" or scores.out_of_bag is not None
        errors_only |= predictor in ("vote", "average") or any(
            name not in _BOUNDS["log"] for name in names
        )
        loss = "zero_one" if errors_only else "log"
    check_choice("loss", loss, _BOUNDS)
    for name in names:
        check_choice(f"For loss={loss!r}, bound", name, _BOUNDS[loss])
    names = list(dict.fromkeys(names))
    predictor = _predictor(scores, loss, names, predictor)
    names = names or _default(scores, loss, predictor, fixed)

    for option, value, allowed, usage in (
        ("unlabelled", unlabelled, "disagreement" in names, "bound='disagreement'"),
        ("kl", kl, "posterior" in names, "bound='posterior'"),
        ("draws", draws, "posterior" in names, "bound='posterior'"),
        ("weights", weights, not set(names) <= set(_TUNING), "bounds that do not tune their own"),
    ):
        if value is not None and not allowed:
            raise InputError(f"{option}= goes with {usage}, and not with {', '.join(names)}.")
    if inequality is not None:
        check_choice("inequality", inequality, INEQUALITIES)
    delta, smoothing = check_fraction("delta", delta), check_fraction("smoothing", smoothing)
    if scores.out_of_bag is not None and (loss == "log" or not set(names) <= set(vote.BOUNDS)):
        raise Unavailable(OUT_OF_BAG_ONLY)

    request = Request(
        scores, loss, predictor, rho, delta / len(names), inequality or INEQUALITIES[0], smoothing
    )
    if names == ["posterior"]:
        found = [posterior.certificate(request, kl, draws)]
    else:
        found = certificates(request, names, fixed, unlabelled)
    for each in found:
        if inequality not in (None, each.inequality):
            raise InputError(f"This {each.bound} bound has no form by the {inequality} inequality.")
    least = min(found, key=lambda each: each.value)
    return dataclasses.replace(least, delta=delta, among=tuple(names))


def are_fixed(scores: Scores, weights: Floats, weights_fixed: bool) -> bool:
    """Say whether the weights count as chosen without these examples."""
    if not isinstance(weights_fixed, bool | np.bool_):
        raise InputError(f"weights_fixed must be True or False; got {weights_fixed!r}.")
    return bool(weights_fixed) or np.allclose(weights, scores.prior, rtol=1e-12, atol=0)


def _predictor(scores: Scores, loss: str, names: Sequence[str], given: str | None) -> str:
    choices = ["average"]
    if "posterior" in names:
        choices = ["gibbs"]
        if len(names) > 1:
            raise InputError("The posterior's certificate rests on other data than the others.")
    elif loss == "zero_one":
        votes = scores.kind == "votes" or any(name in vote.BOUNDS for name in names)
        choices = ["vote", "average"] if votes else ["average", "vote"]
    check_choice("Here, predictor", given := given or choices[0], choices)
    return given


def _default(scores: Scores, loss: str, predictor: str, fixed: bool) -> list[str]:
    if loss == "log":
        return ["direct" if fixed else "second_order"]
    if fixed and scores.out_of_bag is None and scores.predicted is not None:
        return ["direct"]
    return ["first_order", "ccpbskl" if predictor == "vote" else "cctnd"]


def certificates(
    request: Request, names: Sequence[str], fixed: bool, unlabelled: Scores | None = None
) -> list[Certificate]:
    """Return each named bound at the request's delta, reading the pairs of voters once."""
    if request.scores.kind == "means":
        raise Unavailable("A certificate needs a bounded loss, which regression does not have.")
    found, voters = [], None
    for name in names:
        if name == "direct" and not fixed:
            raise Unavailable(
                "The direct certificate needs weights fixed in advance, and weights other than the "
                "prior count as tuned. If they were chosen without these examples, pass "
                "weights_fixed=True (--weights-fixed)."
            )
        if name == "direct" or name in _TUNING:
            found.append(_TUNING.get(name, direct.fixed)(request))
        elif request.loss == "log":
            found.append(log_loss.certificate(request, name, name, _PRIOR_FIXED))
        else:
            voters = voters or Voters(request.scores, request.predictor)
            own, assumed = voters, [_PRIOR_FIXED]
            if unlabelled is not None and name == "disagreement":
                own = voters.pooled(request.scores, unlabelled)
                assumed.append(
                    f"The same holds of {unlabelled.n_examples:,} other, unlabelled ones."
                )
            found.append(_vote_certificate(request, name, own, assumed))
    return found


def _vote_certificate(
    request: Request, name: str, voters: Voters, assumed: list[str]
) -> Certificate:
    bound, moments = vote.bound_for(name, request.predictor), voters.moments(request.weights)
    return request.answer(
        name,
        bound.value(moments, request.delta),
        bound.empirical(moments),
        *assumed,
        inequality=bound.inequality,
        kl=moments.kl,
        n_examples=min(moments.n_single, moments.n_pair) if bound.needs_pairs else moments.n_single,
    )
