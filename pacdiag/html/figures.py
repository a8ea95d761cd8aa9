"""The figures of the HTML report, each with a sentence on what it shows for this ensemble."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from pacdiag import plots
from pacdiag._errors import Unavailable
from pacdiag._words import count, number
from pacdiag.bounds.certificate import claim, confidence_words
from pacdiag.measures import confidence, diversity, gap, members
from pacdiag.measures.embedding import embed
from pacdiag.measures.temperature_scaling import temperature_scaling
from pacdiag.plots.inputs import scores_of
from pacdiag.report.findings import main_decomposition, member_name
from pacdiag.report.report import Report
from pacdiag.report.text import outcome
from pacdiag.scoring.scores import Scores

#: A figure, and the sentence below it.
Captioned = tuple[Axes, str]


def _require_mixing(report: Report) -> None:
    if len(report.names) < 2:
        raise Unavailable(
            "The figures about mixing need two members; there is one.", code="too_few_members"
        )


def _scores_of_several(report: Report) -> Scores:
    _require_mixing(report)
    return scores_of(report)


def _against_best(report: Report) -> Captioned:
    ax, main = plots.ensemble_vs_best(report), main_decomposition(report)
    assert main is not None
    sentence = f"{outcome(report, main)}."
    if report.regime and report.regime.optimal_gain > 0:
        sentence += (
            f" The optimal weights gain {number(report.regime.optimal_gain)} over that member, on "
            "the examples that they were fitted to."
        )
    return ax, sentence


def _corollary(report: Report) -> Captioned:
    _require_mixing(report)
    ax, main = plots.corollary_5(report), main_decomposition(report)
    assert main is not None
    if main.corollary_5:
        return ax, "Yes: on these examples, diversity alone is enough to beat the best member."
    return ax, (
        "No: as weighted, the diversity does not exceed the average member's distance from the "
        "best. That alone shows neither a win nor a loss."
    )


def _chain(report: Report) -> Captioned:
    ax, parts = plots.chain(report), report.decomposition.log_loss
    assert parts is not None
    sentence = "The average member's loss is infinite."
    if math.isfinite(parts.gibbs_loss):
        sentence = f"Mixing saves {number(parts.jensen_gap)} nats on the average member's loss."
    if first := next((c for c in report.certificates if c.loss == parts.loss), None):
        sentence += f" With probability at least {confidence_words(first.delta)}, {claim(first)}."
    return ax, sentence


def _weights(report: Report) -> Captioned:
    ax, optimal = plots.weights(report), report.fitted_weights.optimal
    assert optimal is not None
    top, used = int(optimal.weights.argmax()), int((optimal.weights >= 0.01).sum())
    return ax, (
        f"The best mixture gives {count(used, 'member')} a weight of 1% or more; the heaviest is "
        f"{member_name(report, top)}, at {optimal.weights[top]:.0%}."
    )


def _collapse(report: Report) -> Captioned:
    _require_mixing(report)
    ax, bayes = plots.bayes_collapse(report), report.fitted_weights.bayes
    assert bayes is not None
    top = int(bayes.weights.argmax())
    return ax, (
        f"Bayesian model averaging ends with {bayes.weights[top]:.1%} of its weight on "
        f"{member_name(report, top)}. It looks for the best member, not the best mixture."
    )


def _leave_one_out(report: Report) -> Captioned:
    result = members.leave_one_out(_scores_of_several(report))
    if np.isnan(result.costs).any():
        raise Unavailable(
            "Leaving members out needs a finite loss, and weight on two of them.",
            code="nothing_to_plot",
        )
    top = int(result.costs.argmax())
    harmful = np.flatnonzero(result.intervals[:, 1] < 0).tolist()
    sentence = "No one member is missed."
    if result.costs[top] > 0:
        cost = number(result.costs[top])
        sentence = f"Without {member_name(report, top)} the loss rises most, by {cost}."
    if harmful:
        which = member_name(report, harmful[0]) if len(harmful) == 1 else f"any of {len(harmful)}"
        sentence += f" The ensemble is better off without {which}."
    return plots.leave_one_out(result), sentence


def _size(report: Report) -> Captioned:
    scores = _scores_of_several(report)
    curve = members.size_curve(scores)
    ax = plots.size_curve(curve)
    one, everyone = number(curve.mean[0]), number(curve.mean[-1])
    sentence = f"At equal weights, the loss is {one} for an average member and {everyone} for all."
    with suppress(Unavailable):
        kept = members.prune(scores)
        if len(kept.members) < len(report.names):
            names = ", ".join(member_name(report, m) for m in kept.members)
            which = names if len(kept.members) < 4 else count(len(kept.members), "member")
            sentence += (
                f" A subset chosen on half the examples ({which}) has {number(kept.subset_loss)} "
                f"on the other half, where the ensemble as weighted has "
                f"{number(kept.ensemble_loss)}."
            )
    return ax, sentence


def _pairs(report: Report) -> Captioned:
    scores = _scores_of_several(report)
    result = diversity.diversity(
        scores, "error_correlation" if scores.kind == "means" else "disagreement"
    )
    if result.mean is None:
        raise Unavailable("Residuals that do not vary have no correlation.", code="nothing_to_plot")
    if scores.kind == "means":
        sentence = (
            f"Two members' residuals have a correlation of {number(result.mean)}, on average."
        )
    else:
        sentence = (
            f"Two members predict different classes on {result.mean:.1%} of examples, on average."
        )
    return plots.diversity(result), sentence


def _normalised_diversity(report: Report) -> Captioned:
    result = diversity.normalised_diversity(_scores_of_several(report))
    others = np.delete(result.diversities, result.base)
    if np.isnan(others).any():
        raise Unavailable(
            "Normalised diversity is undefined for members that never err.", code="nothing_to_plot"
        )
    return plots.normalised_diversity(result), (
        f"The others disagree with the most accurate, {member_name(report, result.base)}, on "
        f"{np.median(others):.2f} examples for each that they get wrong (median). The "
        "nearer a member is to the dashed curve, the more its errors are its own."
    )


def _embedding(report: Report) -> Captioned:
    if len(report.names) < 3:
        raise Unavailable("A map of the members needs three of them.", code="too_few_members")
    result = embed(_scores_of_several(report))
    assert result.explained is not None
    return plots.embed(result), (
        "Members that predict alike are close. This plane holds "
        f"{result.explained.sum():.0%} of their variance."
    )


def _gap(report: Report) -> Captioned:
    result = gap.gap_sources(_scores_of_several(report))
    if not result.example_gaps[0] > 1e-12:
        raise Unavailable("There is no Jensen gap to break down.", code="nothing_to_plot")
    rows = ", ".join(map(str, result.examples[:3]))
    sentence = f"The largest gaps are in rows {rows}, counting from 0"
    if result.largest_share is not None:
        sentence += f"; the top {len(result.examples)} hold {result.largest_share:.1%} of the total"
    if not result.classes or not np.isfinite(result.class_gaps).any():
        return plots.largest_gaps(result), f"{sentence}."
    top = int(np.nanargmax(result.class_gaps))
    return plots.gap_by_class(result), (
        f"Mixing saves most on the class {result.classes[top]}: "
        f"{number(result.class_gaps[top])} nats. {sentence}."
    )


def _reliability(report: Report) -> Captioned:
    scores, quality = scores_of(report), report.calibration
    ax = plots.reliability(scores)
    assert quality is not None
    sentence = (
        f"The ensemble is right {quality.accuracy:.1%} of the time, at a mean confidence of "
        f"{quality.mean_confidence:.1%}. Points above the line are underconfident."
    )
    with suppress(Unavailable):
        scaled = temperature_scaling(scores)
        if math.isfinite(scaled.loss_before):
            sentence += (
                f" A temperature of {scaled.temperatures[0]:.2f}, fitted on half the examples, "
                f"takes the ECE on the rest from {scaled.ece_before:.3f} "
                f"to {scaled.ece_after:.3f}."
            )
    return ax, sentence


def _coverage(report: Report) -> Captioned:
    result = confidence.coverage(scores_of(report))
    half = np.searchsorted(result.coverage, 0.5)
    return plots.coverage(result), (
        f"On the {result.coverage[half]:.0%} of examples where it is most confident, its accuracy "
        f"is {result.accuracy[half]:.1%}, against {result.accuracy[-1]:.1%} on all."
    )


#: By title, in the order of the page. One that the input cannot support raises `InputError`.
FIGURES: dict[str, Callable[[Report], Captioned]] = {
    "Does it beat its best member?": _against_best,
    "Does diversity alone show a win?": _corollary,
    "From its loss to its guarantees": _chain,
    "Which weights are best?": _weights,
    "What would Bayes do?": _collapse,
    "Which members matter?": _leave_one_out,
    "How many are needed?": _size,
    "How do the members differ?": _pairs,
    "Is that more than being wrong?": _normalised_diversity,
    "A map of the members": _embedding,
    "Where does mixing help?": _gap,
    "Can its confidence be trusted?": _reliability,
    "What if it may abstain?": _coverage,
}
