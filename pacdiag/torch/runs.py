"""What training returns, and how a stored run is opened."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from torch import nn

from pacdiag._errors import InputError
from pacdiag._results import Result, from_plain
from pacdiag._words import count
from pacdiag.bounds.certificate import Certificate
from pacdiag.torch import methods
from pacdiag.torch.engine import checkpoints, randomness
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import copied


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
    diagnostics : dict
        What the method reports, such as VI's ``kl`` or HMC's ``r_hat``.
    certificate : Certificate or None
        For VI trained on the PAC-Bayes bound.
    """

    members: Ensemble
    history: tuple[Epoch, ...]
    method: str
    task: str
    diagnostics: dict[str, float]
    certificate: Certificate | None

    def __repr__(self) -> str:
        sizes = f"{count(len(self.members), 'member')} after {count(len(self.history), 'epoch')}"
        return f"<Run of {self.method!r}: {sizes}>"


def load_run(folder: str | os.PathLike[str], factory: Callable[[], nn.Module]) -> Run:
    """Open the last checkpoint of ``fit(..., out=folder)`` on the CPU.

    A run whose members are drawn at the end must be finished.
    A checkpoint holds no code, so the factory that made the networks is needed again.
    """
    path = Path(folder)
    if not (data := checkpoints.contents(path)):
        raise InputError(f"{path}: there is no {checkpoints.NAME} here.")
    state = checkpoints.parse(data, path)
    settings, method = state["settings"], _method_of(state["settings"])
    if method._stepper and not state.get("outcome"):
        raise InputError(f"{path}: this {method.name} run is not finished. Call fit again.")
    ensemble = Ensemble(factory, method._networks(settings["members"]), seed=settings["seed"])
    return finished_run(ensemble, settings, restore(ensemble, state, path), state.get("outcome"))


def _method_of(settings: dict[str, Any]) -> Method:
    kind = methods._BY_NAME[settings["method"]]
    made: Method = kind(**{f.name: settings[f.name] for f in fields(kind) if f.name in settings})
    return made


def finished_run(
    trained: Ensemble,
    settings: dict[str, Any],
    history: list[Epoch],
    outcome: dict[str, Any] | None,
) -> Run:
    members, diagnostics, certificate = trained, {}, None
    if outcome is not None:
        pairs = zip(outcome["origins"], outcome["members"], strict=True)
        drawn = [copied(trained[origin], weights) for origin, weights in pairs]
        for m, member in enumerate(drawn):
            _method_of(settings)._dress(
                member, randomness.derived(settings["seed"], randomness.DRAWS, 1, m)
            )
        members, diagnostics = Ensemble._of(drawn), dict(outcome["diagnostics"])
        certificate = from_plain(Certificate | None, outcome["certificate"], "certificate")
    return Run(
        members.eval(),
        tuple(history),
        settings["method"],
        settings["task"],
        diagnostics,
        certificate,
    )


def restore(ensemble: Ensemble, state: dict[str, Any], folder: Path) -> list[Epoch]:
    """Load a checkpoint's weights, and return its history."""
    try:
        ensemble.load_state_dict(state["weights"])
    except RuntimeError as error:
        detail = " ".join(str(error).split())
        raise InputError(f"{folder}: it holds another architecture. {detail:.300}") from None
    return list(from_plain(tuple[Epoch, ...], state["history"], "history"))
