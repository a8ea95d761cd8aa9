"""A report as plain text, for a reader who has not read the papers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pacdiag._results import Interval
from pacdiag._words import count, number
from pacdiag.measures.decomposition import Decomposition
from pacdiag.numerics.mixing import SMOOTHING
from pacdiag.report import guarantee_text, verdict
from pacdiag.report.layout import bullets, paragraph, table

if TYPE_CHECKING:
    from pacdiag.report.report import Report

_MOST_ROWS = 20
LOSSES = {"log": "log loss", "squared": "squared error", "zero_one": "error rate"}


def main_decomposition(report: Report) -> Decomposition | None:
    parts = report.decomposition
    return parts.log_loss or parts.squared_loss or parts.zero_one_loss


def render(report: Report) -> str:
    if main := main_decomposition(report):
        sections = [
            _heading(report, main),
            _regime(report),
            _against_best(report, main),
            _why(report, main),
            guarantee_text.section(report),
            _members(report, main),
            _calibration(report),
            bullets("Notes", (*report.notes, *_omissions(report))),
        ]
    else:
        sections = [*_out_of_bag(report), bullets("Notes", report.notes)]
    sections.append(bullets("Warnings", report.warnings))
    return "\n\n".join(text for section in sections if (text := "\n".join(section)))


def member_name(report: Report, m: int) -> str:
    name = report.names[m]
    return f"member {name}" if name.isdecimal() else name


def _row(label: str, value: float | None, interval: Interval | None) -> list[str]:
    return [label, number(value), str(interval or "")]


def sizes(report: Report) -> str:
    parts = [count(len(report.names), "member"), count(report.n_examples, "example")]
    if report.n_groups:
        parts[-1] += f" in {count(report.n_groups, 'group')} that count equally"
    if report.n_classes:
        parts.append(count(report.n_classes, "class"))
    return ", ".join(parts)


def _heading(report: Report, main: Decomposition) -> Iterator[str]:
    unit = " in nats" if main.loss == "log" else ""
    yield f"Ensemble of {sizes(report)}"
    yield (
        f"Losses are {LOSSES[main.loss]}{unit}; lower is better. "
        f"[a, b] is an approximate {100 * main.confidence_level:.10g}% interval."
    )
    if report.warnings:
        yield f"Read the {count(len(report.warnings), 'warning')} at the end first."


def _regime(report: Report) -> Iterator[str]:
    yield f"1. {verdict.title(report.regime)}"
    for sentence in regime_sentences(report):
        yield from paragraph(sentence)


def regime_sentences(report: Report) -> Iterator[str]:
    if (regime := report.regime) is None:
        yield report.unavailable["regime"]
        return
    yield verdict.meaning(regime, member_name(report, regime.best_member))
    yield verdict.strength(regime, "groups" if report.n_groups else "examples")
    if report.calibrated_regime:
        yield verdict.after_calibration(regime, report.calibrated_regime)
    else:
        yield report.unavailable["calibrated_regime"]
    if regime.smoothed:
        yield (
            "Every member's loss is infinite, so this test, the gains and the fitted weights are "
            f"for smoothed members: {1 - SMOOTHING:g} p + {SMOOTHING:g}/{report.n_classes}."
        )


def _gain(
    report: Report, main: Decomposition
) -> tuple[int, float, float, float | None, Interval | None]:
    """Return the best member, its loss, the ensemble's, and the gain with its interval."""
    if (regime := report.regime) and regime.smoothed:
        return (
            regime.best_member,
            regime.best_loss,
            regime.best_loss - regime.gain,
            regime.gain,
            None,
        )
    best, interval = main.best_member, main.gain_interval if report.weights_fixed else None
    return best, main.member_losses[best], main.ensemble_loss, main.gain, interval


def outcome(report: Report, main: Decomposition) -> str:
    if len(report.names) == 1:
        return "With one member, the ensemble is its best member"
    _, best_loss, _, gain, interval = _gain(report, main)
    if gain is None:
        verb = "cannot be compared with"
    elif abs(gain) <= 1e-12 * abs(best_loss) < math.inf:
        verb = "equals"
    elif interval and interval.low <= 0 <= interval.high:
        verb = "is within noise of"
    else:
        verb = "beats" if gain > 0 else "loses to"
    where = " on these examples" * (verb in ("beats", "loses to") and not interval)
    weights = "equal" if np.ptp(report.weights) == 0 else "the given"
    return f"With {weights} weights, the ensemble {verb} its best member{where}"


def _against_best(report: Report, main: Decomposition) -> Iterator[str]:
    yield f"2. {outcome(report, main)}"
    if len(report.names) == 1:
        return
    regime, (best, best_loss, ensemble, gain, interval) = report.regime, _gain(report, main)
    yield from table(
        [
            ["  best member", number(best_loss), member_name(report, best)],
            _row("- ensemble", ensemble, None),
            _row("= gain", gain, interval),
        ],
        "<><",
    )
    if not report.weights_fixed:
        yield from paragraph(
            "These weights count as tuned on these examples, so the ensemble's figures are "
            "optimistic, here and below."
        )
    if regime is None:
        return
    if regime.optimal_weights.max() == 1 or regime.optimal_gain <= 1e-12 * abs(best_loss):
        yield from paragraph(f"No weights do better here than {member_name(report, best)} alone.")
        return
    shown = ", ".join(f"{weight:.3f}" for weight in regime.optimal_weights)
    sentences = [
        f"The optimal weights ({shown if len(report.names) <= 6 else 'see section 5'}) gain",
        f"{number(regime.optimal_gain)} on these examples, to which they were fitted.",
    ]
    if (expected := regime.cross_validated_gain) is not None:
        sentences += [
            f"On new data, expect a gain of {number(expected)}",
            str(regime.cross_validated_gain_interval or ""),
            "over the member that looks best (cross-validated).",
        ]
        if expected > 1.05 * regime.optimal_gain:
            sentences.append("That is more because which member looks best varies with the sample.")
    yield from paragraph(*sentences)


def _why(report: Report, main: Decomposition) -> Iterator[str]:
    yield "3. Why"
    gap = "- saved by voting" if main.loss == "zero_one" else "- saved by mixing (Jensen gap)"
    yield from table(
        [
            _row("  average member (Gibbs loss)", main.gibbs_loss, main.gibbs_loss_interval),
            _row(gap, main.jensen_gap, main.jensen_gap_interval),
            _row("= ensemble", main.ensemble_loss, main.ensemble_loss_interval),
        ],
        "<><",
    )
    if len(report.names) == 1:
        return
    sentences = []
    behind = main.gibbs_loss - float(main.member_losses[main.best_member])
    if math.isfinite(behind):
        sentences.append(
            f"The average member is {number(max(behind, 0))} behind the best, so the ensemble "
            "wins only if it saves more than that."
        )
    if main.loss == "zero_one":
        sentences.append(f"The diversity of the members' errors is {number(main.diversity)}.")
    elif main.loss == "squared":
        sentences.append("All of the gap is diversity: the variance of the members' predictions.")
    else:
        tight, saved = main.tight_diversity or 0.0, main.jensen_gap or 0.0
        share = f", or {tight / saved:.0%}," if 0 < saved < math.inf else ""
        sentences.append(
            "Diversity, the spread in what members give the true label, explains "
            f"{number(tight)}{share} of the gap (tight form; the plain form is "
            f"{number(main.diversity)})."
        )
    corollary = "Corollary 5 of Ortega et al."
    if main.corollary_5:
        sentences.append(f"That alone is enough to win on these examples ({corollary} holds).")
    else:
        sentences.append(f"That alone does not show a win ({corollary} is silent).")
    yield from paragraph(*sentences)


def _out_of_bag(report: Report) -> list[Iterator[str]]:
    errors = [error for error in report.out_of_bag_errors or () if error is not None]
    lines = [
        f"Ensemble of {sizes(report)}, scored out of bag",
        *paragraph(report.unavailable["regime"]),
    ]
    if errors:
        lines += paragraph(
            f"A member's error rate is {np.mean(errors):.2%} on average, from {min(errors):.2%} to "
            f"{max(errors):.2%}."
        )
    return [iter(lines), guarantee_text.section(report, "Guarantees")]


def _members(report: Report, main: Decomposition) -> Iterator[str]:
    fitted, losses = report.fitted_weights, main.member_losses
    smoothed = fitted.optimal is not None and fitted.optimal.smoothed

    def cell(value: float) -> str:
        """Only squared errors come in units that can make a tiny value matter."""
        return number(value) if main.loss == "squared" or abs(value) > 1 else f"{value:.4f}"

    columns = [("", "loss", [cell(loss) for loss in losses])]
    if fitted.optimal or losses.min() < math.inf:
        excess = fitted.optimal.excess_losses if fitted.optimal else losses - losses.min()
        columns.append(("smoothed" * smoothed, "vs best", [f"+{cell(e)}" for e in excess]))
    if errors := report.decomposition.zero_one_loss:
        columns.append(("", "accuracy", [f"{1 - e:.2%}" for e in errors.member_losses]))
    columns.append(("weights:", "given", [f"{w:.3f}" for w in report.weights]))
    for label, result in (
        ("optimal", fitted.optimal),
        ("2nd-ord", fitted.second_order),
        ("Bayes", fitted.bayes),
    ):
        if result:
            columns.append(("", label, [f"{w:.3f}" for w in result.weights]))

    shown = np.arange(len(losses))
    if len(shown) > _MOST_ROWS:
        favour = fitted.optimal.weights.copy() if fitted.optimal else np.zeros(len(shown))
        favour[main.best_member] = 1
        shown = np.sort(np.lexsort((losses, -favour))[:_MOST_ROWS])
    yield "5. Members"
    rows = [["", *(top for top, _, _ in columns)], ["member", *(head for _, head, _ in columns)]]
    rows += [[report.names[m], *(cells[m] for _, _, cells in columns)] for m in shown]
    yield from table(rows, "<" + ">" * len(columns))
    if len(shown) < len(losses):
        yield from paragraph(
            f"{len(losses) - len(shown):,} more members, of less optimal weight or higher loss, "
            "are in the JSON."
        )


def _calibration(report: Report) -> Iterator[str]:
    lines = []
    parts = report.decomposition
    if quality := report.calibration:
        lines += paragraph(
            f"Averaged probabilities: accuracy {quality.accuracy:.2%} at a mean confidence of "
            f"{quality.mean_confidence:.2%}; Brier score {number(quality.brier_score)}; "
            f"calibration error (top-label ECE, {quality.bins} bins) {number(quality.ece)}."
        )
    if (vote := parts.zero_one_loss) and report.disagreement is not None:
        lines += paragraph(
            f"Majority vote: accuracy {1 - vote.ensemble_loss:.2%}, with {vote.tied_share:.2%} of "
            "votes tied and given to the lowest class. Two members disagree on "
            f"{report.disagreement:.2%} of examples, on average."
        )
    if (squared := parts.squared_loss) and parts.log_loss:
        lines += paragraph(
            f"Squared error of the weighted mean: {number(squared.ensemble_loss)} = average member "
            f"{number(squared.gibbs_loss)} - diversity {number(squared.diversity)}. The best "
            f"member has {number(squared.member_losses.min())}."
        )
    if split := report.uncertainty:
        lines += paragraph(
            f"Uncertainty ({split.measure}): {number(split.total)} = {number(split.aleatoric)} "
            f"within members (aleatoric) + {number(split.epistemic)} between them (epistemic)."
        )
    if lines:
        yield "Accuracy and calibration" if quality else "Other measures"
        yield from lines


def _omissions(report: Report) -> list[str]:
    """Give the reasons for what a reader may miss, unless a section has given them."""
    paths = ["calibration", "uncertainty", "fitted_weights.bayes"]
    if report.decomposition.zero_one_loss:
        paths.append("disagreement")
    return [report.unavailable[path] for path in paths if path in report.unavailable]
