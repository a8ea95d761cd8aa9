"""What the best mixture gains over the best member, on the sample and on held-out folds."""

import numpy as np

from pacdiag._types import Floats
from pacdiag.losses.convex import ConvexLoss
from pacdiag.numerics.solvers import warn_unless_converged

_FOLDS = 5


def gains_at(loss: ConvexLoss, weights: Floats) -> Floats:
    """Return the best member's loss minus the mixture's, on each independent unit."""
    return loss.grouping.means(loss.member_losses(loss.best_member) - loss.ensemble_losses(weights))


def held_out_gains(loss: ConvexLoss) -> Floats | None:
    """Return each row's gain, with the weights and the best member chosen on the other folds.

    It is None if there are fewer independent units than folds.
    """
    grouping = loss.grouping
    if grouping.count < _FOLDS:
        return None
    unit_folds = grouping.folds(_FOLDS)
    folds = grouping.on_rows(unit_folds)
    fold_losses = np.array(
        [
            np.bincount(unit_folds, grouping.means(loss.member_losses(m)))
            for m in range(loss.n_members)
        ]
    )
    gains = np.empty(len(folds))
    for fold, (weights, gap) in enumerate(loss.best_weights_without(folds)):
        warn_unless_converged(gap)
        held = folds == fold
        best = int(np.delete(fold_losses, fold, axis=1).sum(axis=1).argmin())
        member, mixture = loss.member_losses(best)[held], loss.ensemble_losses(weights, held)
        with np.errstate(invalid="ignore"):  # two infinite losses are a draw
            gains[held] = np.where(member == mixture, 0, member - mixture)
    return gains
