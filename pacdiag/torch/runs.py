"""What training returns, and how a stored run is opened."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from pacdiag._errors import InputError
from pacdiag._results import from_plain
from pacdiag._storage import written_atomically
from pacdiag._versions import StoredFormat
from pacdiag._words import count
from pacdiag.bounds.certificate import Certificate
from pacdiag.torch.engine import checkpoints, randomness
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.history import Epoch
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import copied
from pacdiag.torch.engine.resuming import restore
from pacdiag.torch.methods.by_name import stored_method

HISTORY_FORMAT = StoredFormat("history")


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
    data = checkpoints.contents(path)
    if not data:
        raise InputError(
            f"{path}: there is no {checkpoints.NAME} here.", code="no_checkpoint", file=str(path)
        )
    state = checkpoints.parse(data, path)
    settings, outcome = state["settings"], state.get("outcome")
    method = stored_method(settings)
    if method._draws_members and not outcome:
        raise InputError(
            f"{path}: this {method.name} run is not finished. Call fit again.",
            code="unfinished_run",
            file=str(path),
            method=method.name,
        )
    ensemble = Ensemble(factory, method._networks(settings["members"]), seed=settings["seed"])
    return finished_run(ensemble, method, settings, restore(ensemble, state, path), outcome)


def finished_run(
    trained: Ensemble,
    method: Method,
    settings: Mapping[str, Any],
    history: Sequence[Epoch],
    outcome: Mapping[str, Any] | None,
) -> Run:
    """Return the run whose members are the outcome's or, without one, the trained networks."""
    members, diagnostics, certificate = trained, {}, None
    if outcome is not None:
        pairs = zip(outcome["origins"], outcome["members"], strict=True)
        drawn = [copied(trained[origin], weights) for origin, weights in pairs]
        for m, member in enumerate(drawn):
            method._dress(member, randomness.derived(settings["seed"], randomness.DRAWS, 1, m))
        members, diagnostics = Ensemble._of(drawn), dict(outcome["diagnostics"])
        certificate = from_plain(Certificate | None, outcome["certificate"], "certificate")
    return Run(
        members=members.eval(),
        history=tuple(history),
        method=method.name,
        task=settings["task"],
        diagnostics=diagnostics,
        certificate=certificate,
    )


def write_history(run: Run, path: Path) -> None:
    """Write all of a run but its members, as strict JSON."""
    stored = {
        "format_version": HISTORY_FORMAT.version,
        "epochs": [epoch.to_dict() for epoch in run.history],
        "diagnostics": {
            name: value if math.isfinite(value) else str(value)
            for name, value in run.diagnostics.items()
        },
        "certificate": run.certificate.to_dict() if run.certificate else None,
    }
    with written_atomically(path) as stream:
        stream.write(json.dumps(stored, indent=2).encode())
