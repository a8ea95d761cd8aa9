"""``Certificate``: a guarantee, with all that is needed to quote it."""

import decimal
import textwrap
from dataclasses import dataclass

from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag._words import number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(Result):
    """The result of `certify`.

    Under ``assumptions``, with probability at least ``1 - delta`` over the draw of the examples,
    the predictor's expected loss on new data is at most ``value``.

    Attributes
    ----------
    value : float
    loss, bound, inequality, delta
        What was asked for.
    predictor, weights, smoothing
        What is certified: ``"average"`` is the mixture at these weights, after the smoothing
        ``(1 - s) p + s / K``.
    empirical, kl, slack : float
        The sample mean of the bounded variable; the KL(weights, prior) that is paid for, which is
        0 for a direct certificate; and ``value - empirical``.
    vacuous : bool
        True if the value is the largest possible loss, and so says nothing.
    """

    value: float
    loss: str
    bound: str
    inequality: str
    delta: float
    predictor: str
    weights: Floats
    smoothing: float
    empirical: float
    kl: float
    slack: float
    vacuous: bool
    n_examples: int
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        sentences = [
            f"With probability at least {confidence_words(self.delta)}, the log loss on new data "
            f"of the weighted average of probabilities, smoothed by {self.smoothing:g}, is at most "
            f"{rounded_up(self.value)} nats.",
            "That is vacuous: it is the largest possible loss." * self.vacuous,
            f"Bound: {self.bound}, by the {self.inequality} inequality, on {self.n_examples:,} "
            f"examples (empirical {number(self.empirical)}, KL {number(self.kl)}, slack "
            f"{number(self.slack)}).",
            " ".join(["Assumptions:", *self.assumptions]),
        ]
        return "\n".join(textwrap.fill(sentence, 88) for sentence in sentences if sentence)


def rounded_up(value: float) -> str:
    """Show a bound with four decimals, such that what is shown is still a bound."""
    return str(decimal.Decimal(value).quantize(decimal.Decimal("0.0001"), decimal.ROUND_CEILING))


def confidence_words(delta: float) -> str:
    return f"{100 * (1 - delta):.10g}%" if delta >= 1e-6 else f"1 - {delta:g}"
