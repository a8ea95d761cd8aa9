"""``Epoch``: what the loop records as it goes."""

from dataclasses import dataclass

from pacdiag._results import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Epoch(Result):
    """One row of a run's history. Losses are log losses, or squared errors for plain regression.

    Attributes
    ----------
    epoch, steps : int
        Its number, from 1, and how many steps it took.
    train_loss : float
        The members' own losses, without any diversity term, averaged over the epoch's steps.
    learning_rate : float
        Of the first parameter group, at the epoch's start.
    validation_loss, jensen_gap, diversity, tight_diversity : float or None
        Of the ensemble on the validation data, as in `pacdiag.decompose`.
    seconds : float
    """

    epoch: int
    steps: int
    train_loss: float
    learning_rate: float
    validation_loss: float | None
    jensen_gap: float | None
    diversity: float | None
    tight_diversity: float | None
    seconds: float
