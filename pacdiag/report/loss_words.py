"""How tables and axes name a loss. All of it comes from the `Loss` itself."""

from pacdiag.losses.registry import LOSSES


def ensemble_label(loss_name: str) -> str:
    """Name the ensemble's loss. A vote is named too, since readers expect the average."""
    loss = LOSSES[loss_name]
    return f"{loss.label} of the vote" if loss.predictor == "vote" else loss.label


def with_unit(quantity: str, loss_name: str) -> str:
    """Add the loss's unit, if it has one, as in "Jensen gap (nats)"."""
    unit = LOSSES[loss_name].unit
    return quantity if unit is None else f"{quantity} ({unit})"


def axis_label(loss_name: str) -> str:
    """Name the ensemble's loss with its unit, as in "log loss (nats)"."""
    return with_unit(ensemble_label(loss_name), loss_name)
