"""The one training loop, with its history, progress and checkpoints."""

import dataclasses
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torch.utils._pytree import tree_map_only
from tqdm import tqdm

from pacdiag._errors import InputError
from pacdiag._storage import make_folder
from pacdiag._words import number
from pacdiag.measures.decomposition import Decomposition
from pacdiag.torch.engine import checkpoints, distributed, randomness
from pacdiag.torch.engine.stepping import Stepper
from pacdiag.torch.runs import Epoch, restore

#: Reading the losses waits for the device, so it is done only this often.
_STEPS_BETWEEN_LOOKS = 100
_Validate = Callable[[], Decomposition] | None


class TrainingDiverged(FloatingPointError):
    """A member's loss or weights stopped being finite. The last good checkpoint is untouched."""


@dataclasses.dataclass
class Loop:
    """The epochs of one run. Each reseeds, so a checkpoint needs no random state."""

    stepper: Stepper
    scheduler: LRScheduler | None
    world: distributed.World
    settings: dict[str, Any]
    folder: Path | None
    history: list[Epoch] = dataclasses.field(default_factory=list)
    #: The members' weights and the diagnostics, once a method that draws them has finished.
    outcome: dict[str, Any] | None = None

    def start(self, overwrite: bool) -> None:
        """Take up the folder's checkpoint, if there is one."""
        if self.folder is None:
            return
        data = b""
        if self.world.rank == 0:
            make_folder(self.folder)
            data = b"" if overwrite else checkpoints.contents(self.folder)
        if not (data := self.world.from_first(data)):
            return
        state = checkpoints.parse(data, self.folder)
        for key, value in self.settings.items():
            if state["settings"].get(key, value) != value:
                raise self._other_run(key, state["settings"][key], value)
        self.history = restore(self.stepper.ensemble, state, self.folder)

        self.outcome = state.get("outcome")
        self.stepper.extra.load_state_dict(state.get("extra", {}))
        self.stepper.state = tree_map_only(
            Tensor, lambda t: t.to(self.world.device), state.get("method", {})
        )

        # Replaying the schedule works for any scheduler, even one whose state holds functions.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")
            for epoch in self.history:
                for _ in range(epoch.steps):
                    self._after_step()
                self._after_epoch(epoch)
        groups = self.stepper.optimizer.param_groups
        stored = state["optimizer"]["param_groups"]
        if float(stored[0]["lr"]) != self._rate():
            raise self._other_run("the learning rate reached", stored[0]["lr"], self._rate())
        # The groups are as they were; only the choice of kernels may differ on this device.
        kept = [{**own, "params": old["params"]} for own, old in zip(groups, stored, strict=True)]
        self.stepper.optimizer.load_state_dict({**state["optimizer"], "param_groups": kept})
        for parameter, values in self.stepper.optimizer.state.items():
            for key, value in values.items():  # fused kernels need the parameter's own layout
                if isinstance(value, Tensor) and value.ndim and value.shape == parameter.shape:
                    values[key] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
        if state["scaler"]:
            self.stepper.scaler.load_state_dict(state["scaler"])

    def _other_run(self, key: str, stored: object, given: object) -> InputError:
        return InputError(
            f"{self.folder} holds another run: {key} is {stored!r:.80} there and {given!r:.80} "
            "here. Use another folder, or pass overwrite=True (--overwrite) to replace it."
        )

    def _rate(self) -> float:
        return float(self.stepper.optimizer.param_groups[0]["lr"])

    def _after_step(self) -> None:
        if self.scheduler is not None and not isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step()

    def _after_epoch(self, epoch: Epoch) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(epoch.validation_loss or 0.0)

    def train(self, validate: _Validate, progress: bool) -> None:
        epochs, steps = self.settings["epochs"], self.stepper.steps
        if len(self.history) == epochs:
            return
        done = sum(epoch.steps for epoch in self.history)
        hidden = None if progress else True  # None: unless on a terminal
        with tqdm(total=epochs * steps, initial=done, unit="step", disable=hidden) as bar:
            for index in range(len(self.history), epochs):
                seed = randomness.derived(
                    self.settings["seed"], randomness.NOISE, index, self.world.rank
                )
                with randomness.seeded(seed, self.world.device):
                    epoch = self._epoch(index, validate, bar)
                self._after_epoch(epoch)
                self.history.append(epoch)
                if epoch.epoch == epochs:
                    self._finish()
                self._save()
                summary = f"epoch {epoch.epoch}/{epochs}, loss {number(epoch.train_loss)}"
                if validate:
                    summary += f", validation {number(epoch.validation_loss)}"
                bar.set_description(summary, refresh=False)
                if progress and bar.disable:
                    print(summary, file=sys.stderr, flush=True)

    def _epoch(self, index: int, validate: _Validate, bar: "tqdm[Any]") -> Epoch:
        start, rate, ensemble = time.perf_counter(), self._rate(), self.stepper.ensemble
        first = step = sum(epoch.steps for epoch in self.history)
        total, unread = 0.0, []
        for step, losses in enumerate(self.stepper.epoch(index), first + 1):
            unread.append(losses)
            self._after_step()
            self.stepper.after_step(step)
            bar.update()
            if len(unread) == _STEPS_BETWEEN_LOOKS:
                total, unread = total + self._look_at(unread, step), []
        total += self._look_at(unread, step) if unread else 0.0
        self.world.average_buffers(ensemble)
        for m, member in enumerate(ensemble):
            finite = [parameter.isfinite().all() for parameter in member.parameters()]
            if not torch.stack(finite).all():
                raise self._diverged(f"Member {m}'s weights are not finite after step {step:,}")

        self.stepper.after_epoch(index + 1)
        parts = validate() if validate else None
        return Epoch(
            epoch=index + 1,
            steps=step - first,
            train_loss=total / (step - first),
            learning_rate=rate,
            validation_loss=parts.ensemble_loss if parts else None,
            jensen_gap=parts.jensen_gap if parts else None,
            diversity=parts.diversity if parts else None,
            tight_diversity=parts.tight_diversity if parts else None,
            seconds=time.perf_counter() - start,
        )

    def _look_at(self, unread: Sequence[Tensor], last_step: int) -> float:
        """Return the sum of some steps' mean losses, if all are finite."""
        losses = self.world.add_up(torch.stack(list(unread))).cpu().double()
        for row, m in (~losses.isfinite()).nonzero()[:1].tolist():
            step = last_step - len(unread) + row + 1
            raise self._diverged(f"Member {m}'s loss is {losses[row, m]:g} at step {step:,}")
        return float(losses.mean(1).sum())

    def _diverged(self, what: str) -> TrainingDiverged:
        done = len(self.history)
        kept = f" {self.folder} keeps epoch {done}." if self.folder and done else ""
        return TrainingDiverged(
            f"{what}, in epoch {done + 1}.{kept} Look for NaN in the data, or try a lower rate."
        )

    def _finish(self) -> None:
        stepper = self.stepper
        stepper.ensemble.zero_grad()
        with randomness.seeded(
            randomness.derived(self.settings["seed"], randomness.DRAWS), self.world.device
        ):
            members = stepper.finish()
        if members is not None:
            stepper.state = {}  # the members are all that is still needed of it
            self.outcome = {
                "members": [member.state_dict() for member in members],
                "origins": stepper.origins[: len(members)],
                "diagnostics": stepper.diagnostics,
                "certificate": stepper.certificate and stepper.certificate.to_dict(),
            }

    def _save(self) -> None:
        if self.folder is not None and self.world.rank == 0:
            state = {
                "settings": self.settings,
                "history": [epoch.to_dict() for epoch in self.history],
                "weights": self.stepper.ensemble.state_dict(),
                "optimizer": self.stepper.optimizer.state_dict(),
                "scaler": self.stepper.scaler.state_dict(),
                "extra": self.stepper.extra.state_dict(),
                "method": self.stepper.state,
                "outcome": self.outcome,
            }
            checkpoints.write(self.folder, state)
