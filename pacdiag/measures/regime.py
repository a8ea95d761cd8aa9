"""Model averaging or model combination: does any mixture beat every member?"""

import math
from dataclasses import dataclass

import numpy as np

from pacdiag._errors import Unavailable, check_fraction, check_positive
from pacdiag._results import Interval, Result
from pacdiag._types import Floats
from pacdiag.losses.choice import choose_loss, comparable, residuals
from pacdiag.measures import evidence
from pacdiag.measures.estimates import estimates, mean, standard_error, upper_quantile
from pacdiag.measures.gains import Log, Problem, Squared, held_out_gains, optimum
from pacdiag.numerics import solvers
from pacdiag.numerics.grouping import Grouping
from pacdiag.passes.temperature import fit_temperatures, tempered
from pacdiag.scoring.scores import Scores, column, grouping_of, source

#: A fifth of these fit the temperatures, which leaves the 300 that a `bma` verdict needs.
_LEAST_FOR_CALIBRATION = 375
_MOST_FOR_TEMPERATURES = 2000
#: In simulations the test more often than not detects a gain once n * gain reaches this.
_DETECTABLE = 16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regime(Result):
    """The result of `regime_test`. Gains are falls in loss from the best member's.

    Attributes
    ----------
    verdict : {"combination", "bma", "inconclusive"}
        ``combination`` is wrong with probability at most ``alpha``. ``bma`` is only an estimate
        that no mixture gains more than the tolerance, and assumes no rare, large loss went unseen.
    p_value, log_e_value : float
        ``p_value = min(1, 1 / E)``, which underflows to 0 beyond ln E = 745. The squared loss has
        no e-value.
    asymptotic : bool
        False if the p-value is valid at every n, as it is for the log loss.
    best_member, best_loss : int, float
    gain : float
        Of the ensemble as weighted. It can be negative, and plays no part in the verdict.
    optimal_weights, optimal_gain, optimality_gap
        The best mixture on these examples, its (optimistic) gain, and the solver's accuracy.
    optimal_gain_upper : float or None
        An asymptotic upper limit on any mixture's true gain; None with one example.
    cross_validated_gain : float or None
        The gain to expect on new data: five folds, with the weights and the best member chosen on
        the other four. Its interval ignores the dependence between folds.
    examples_needed : int or None
        If inconclusive, roughly how many examples in all would settle it, where that is known.
        With ``groups=``, this and ``n_examples`` count groups.
    tolerance : float
        As given: in nats, or for the squared loss a share of ``best_loss``.
    smoothed : bool
        True if every member's loss was infinite, so that ``0.999 p + 0.001 / K`` was tested.
    temperatures, surviving_share
        Calibrated test only: each member's temperature, and the optimal gain as a share of the
        uncalibrated one on the same examples (None if that was 0).
    """

    verdict: str
    loss: str
    p_value: float
    log_e_value: float | None
    asymptotic: bool
    best_member: int
    best_loss: float
    gain: float
    optimal_weights: Floats
    optimal_gain: float
    optimal_gain_upper: float | None
    optimality_gap: float
    cross_validated_gain: float | None
    cross_validated_gain_interval: Interval | None
    examples_needed: int | None
    n_examples: int
    alpha: float
    tolerance: float
    smoothed: bool
    temperatures: Floats | None
    surviving_share: float | None


def regime_test(
    scores: Scores,
    *,
    alpha: float = 0.05,
    tolerance: float = 0.01,
    loss: str | None = None,
    calibrated: bool = False,
) -> Regime:
    """Test whether some mixture of the members has a lower true loss than each of them.

    If so, the regime is model *combination*. If one member is as good as any mixture, the best
    that can be done is to find it, which is what *Bayesian model averaging* does. The verdict is
    about the members, and does not depend on their weights.

    For the log loss the test is an e-value, valid at every n for i.i.d. examples that played no
    part in training or choosing the members. For the squared loss it is asymptotic.

    Parameters
    ----------
    scores : Scores
        Of at least two members.
    alpha : float
        The highest accepted probability of a false ``combination``.
    tolerance : float
        The gain that counts as none: in nats, or as a share of the best squared loss.
    loss : {"log", "squared"}, optional
        By default the log loss, or the squared loss for means without scales.
    calibrated : bool
        Mixing overconfident members helps even if one knows all that the others do. If True, fit
        each member's temperature on a fifth of the examples (2,000 at most), and test on the rest
        whether a mixture beats every member at every temperature. Needs class scores and 375
        examples.

    Returns
    -------
    Regime

    Examples
    --------
    A coin with 60% heads, and two models that say 90% and 30%:

    >>> import pacdiag
    >>> flips = [1, 1, 1, 0, 0] * 40
    >>> scores = pacdiag.score(probs=[[0.9] * 200, [0.3] * 200], labels=flips)
    >>> result = pacdiag.regime_test(scores)
    >>> result.verdict, result.optimal_weights.round(3)
    ('combination', array([0.5, 0.5]))
    """
    loss = choose_loss(scores, loss, ("log", "squared"))
    alpha, tolerance = check_fraction("alpha", alpha), check_positive("tolerance", tolerance)
    if calibrated:
        return _calibrated(scores, loss, alpha, tolerance)

    purpose, grouping = "The regime test", grouping_of(scores)
    if loss == "squared":
        errors = residuals(scores, purpose)
        _require_two(scores, purpose)
        p_value = evidence.squared_p_value(errors, grouping)
        return _judge(Squared(errors, grouping), scores.weights, alpha, tolerance, p_value=p_value)
    table = column(scores, "log_likelihoods", purpose)
    _require_two(scores, purpose)
    table, smoothed = comparable(table, scores.n_classes, purpose)
    log_e = evidence.log_e_value(table, scores.prior, grouping)
    return _judge(
        Log(table, grouping), scores.weights, alpha, tolerance, log_e=log_e, smoothed=smoothed
    )


def _require_two(scores: Scores, purpose: str) -> None:
    if scores.n_members < 2:
        raise Unavailable(f"{purpose} needs at least two members; there is one.")


def _calibrated(scores: Scores, loss: str, alpha: float, tolerance: float) -> Regime:
    purpose, n = "The calibrated test", scores.n_examples
    predictions = source(scores, purpose)
    raw = column(scores, "log_likelihoods", purpose)
    _require_two(scores, purpose)
    if loss != "log":
        raise Unavailable(f"{purpose} is for the log loss only.")
    if grouping_of(scores).grouped:
        raise Unavailable(f"{purpose} has no valid form for groups of dependent rows.")
    if n < _LEAST_FOR_CALIBRATION:
        raise Unavailable(f"{purpose} needs {_LEAST_FOR_CALIBRATION} examples; it has {n}.")

    order = np.random.default_rng(0).permutation(n)
    fitted, tested = map(np.sort, np.split(order, [min(n // 5, _MOST_FOR_TEMPERATURES)]))
    temperatures = fit_temperatures(predictions, fitted)
    table, highest = tempered(predictions, tested, temperatures)
    # Mixing also repairs the error in the fitted temperatures. Comparing with the best member at
    # its best temperature on the tested rows keeps that from counting as evidence.
    grouping = Grouping(len(tested))
    log_e = evidence.log_e_value(table, scores.prior, grouping) + table.sum(axis=1).max() - highest

    before = Log(comparable(raw.take(tested, axis=1), scores.n_classes, purpose)[0], grouping)
    return _judge(
        Log(table, grouping),
        scores.weights,
        alpha,
        tolerance,
        log_e=log_e,
        temperatures=temperatures,
        uncalibrated_gain=float(optimum(before).gains.mean()),
    )


def _judge(
    problem: Problem,
    weights: Floats,
    alpha: float,
    tolerance: float,
    *,
    log_e: float | None = None,
    p_value: float = 1.0,
    smoothed: bool = False,
    temperatures: Floats | None = None,
    uncalibrated_gain: float = 0.0,
) -> Regime:
    """Give the verdict, from an e-value or else a p-value, and the gains that go with it."""
    grouping = problem.grouping
    n_members, n = len(problem.losses), grouping.count
    best, optimal_weights, gap, gains = optimum(problem)
    best_loss, optimal_gain = (
        float(grouping.mean(problem.losses[best])),
        max(float(gains.mean()), 0.0),
    )
    held_out = estimates(
        grouping, 1 - alpha, cross_validated_gain=held_out_gains(problem, optimal_weights)
    )
    if log_e is not None:
        p_value = math.exp(-max(log_e, 0))

    # The upper limit is optimal_gain + noise / sqrt(n) + unseen / n.
    unit = best_loss if problem.name == "squared" else 1.0
    unseen = unit * math.log(1 / alpha)
    upper = noise = None
    if (error := standard_error(gains)) is not None:
        noise = upper_quantile(alpha / n_members) * error * math.sqrt(n)
        upper = optimal_gain + noise / math.sqrt(n) + unseen / n

    needed = None
    if n > 1 and p_value <= alpha:
        verdict = "combination"
    elif upper is not None and upper <= unit * tolerance:
        verdict = "bma"
    else:
        verdict = "inconclusive"
        sizes = []
        if 0 < (expected := held_out["cross_validated_gain"] or 0.0) < math.inf:
            sizes.append(_DETECTABLE * unit / expected)
        if noise is not None and (room := unit * tolerance - optimal_gain) > 0:
            sizes.append(((noise + math.sqrt(noise**2 + 4 * room * unseen)) / (2 * room)) ** 2)
        if sizes and min(sizes) < 1e15:
            needed = max(math.ceil(min(sizes)), n + 1)

    return Regime(
        verdict=verdict,
        loss=problem.name,
        p_value=p_value,
        log_e_value=log_e,
        asymptotic=log_e is None,
        best_member=best,
        best_loss=best_loss,
        gain=mean(grouping.means(problem.losses[best] - problem.mixed(weights, None))) or 0.0,
        optimal_weights=optimal_weights,
        optimal_gain=optimal_gain,
        optimal_gain_upper=upper,
        optimality_gap=gap,
        examples_needed=needed,
        n_examples=n,
        alpha=alpha,
        tolerance=tolerance,
        smoothed=smoothed,
        temperatures=temperatures,
        surviving_share=(
            optimal_gain / uncalibrated_gain if uncalibrated_gain > solvers.TOLERANCE else None
        ),
        **held_out,
    )
