"""What training returns, and how a stored run is opened."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from pacdiag._errors import InputError
from pacdiag._results import Result, from_plain
from pacdiag._words import count
from pacdiag.torch import checkpoints
from pacdiag.torch.ensemble import Ensemble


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


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The result of `fit`. Pass it to `predict`.

    Attributes
    ----------
    members : Ensemble
        In evaluation mode.
    history : tuple of Epoch
    method, task : str
    """

    members: Ensemble
    history: tuple[Epoch, ...]
    method: str
    task: str

    def __repr__(self) -> str:
        sizes = f"{count(len(self.members), 'member')} after {count(len(self.history), 'epoch')}"
        return f"<Run of {self.method!r}: {sizes}>"


def load_run(folder: str | os.PathLike[str], factory: Callable[[], nn.Module]) -> Run:
    """Open the last checkpoint of ``fit(..., out=folder)`` on the CPU, finished or not.

    A checkpoint holds no code, so the factory that made the networks is needed again.
    """
    path = Path(folder)
    if not (data := checkpoints.contents(path)):
        raise InputError(f"{path}: there is no {checkpoints.NAME} here.")
    state = checkpoints.parse(data, path)
    settings = state["settings"]
    ensemble = Ensemble(factory, settings["members"], seed=settings["seed"])
    history = restore(ensemble, state, path)
    return Run(ensemble.eval(), tuple(history), settings["method"], settings["task"])


def restore(ensemble: Ensemble, state: dict[str, Any], folder: Path) -> list[Epoch]:
    """Load a checkpoint's weights, and return its history."""
    try:
        ensemble.load_state_dict(state["weights"])
    except RuntimeError as error:
        detail = " ".join(str(error).split())
        raise InputError(f"{folder}: it holds another architecture. {detail:.300}") from None
    return list(from_plain(tuple[Epoch, ...], state["history"], "history"))
