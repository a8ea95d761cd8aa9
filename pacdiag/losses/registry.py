"""The losses by name, and the one place that chooses the default."""

from collections.abc import Mapping
from typing import TypeVar

from pacdiag._errors import check_choice
from pacdiag.losses.base import Loss
from pacdiag.losses.convex import ConvexLoss
from pacdiag.losses.log import LogLoss
from pacdiag.losses.squared import SquaredLoss
from pacdiag.losses.zero_one import ZeroOneLoss
from pacdiag.scoring.scores import Scores, require_scores

_L = TypeVar("_L", bound=Loss)

#: In order of preference, where the user names none.
LOSSES: dict[str, type[Loss]] = {
    LogLoss.name: LogLoss,
    ZeroOneLoss.name: ZeroOneLoss,
    SquaredLoss.name: SquaredLoss,
}


def convex_losses() -> dict[str, type[ConvexLoss]]:
    return {name: loss for name, loss in LOSSES.items() if issubclass(loss, ConvexLoss)}


def choose_loss(name: str | None, choices: Mapping[str, type[_L]], *tables: Scores) -> type[_L]:
    """Validate ``loss=``. The default is the first of the choices that suits all the tables.

    If none suits them it is the very first, which will then say what the input lacks.
    """
    for scores in tables:
        require_scores(scores)
    if name is not None:
        check_choice("loss", name, choices)
        return choices[name]
    for loss in choices.values():
        if all(loss.suits(scores) for scores in tables):
            return loss
    return next(iter(choices.values()))
